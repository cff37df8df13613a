//! A node as one machine of a ground station, and any node's dealings with that station.

use std::net::Ipv4Addr;
use std::time::Instant;

use serde_json::{Value, json};

use super::{ControllerState, Node, Output};
use crate::election::NodeId;
use crate::station::{self, ADDRESS, JOURNAL, Mode, Service, Stand, State, Station};
use crate::wire::peer::proto::station_message::Content;
use crate::wire::peer::proto::{StationLead, StationMessage, StationStanding};
use crate::wire::vrrp::Advert;

/// The service that takes the ground's switches.
const CONTROLLER: &str = "controller";

#[derive(Debug)]
pub struct Ground {
    pub station: Station,
    mirror: Option<u16>,
    /// Whether it leads with no partner, and when it is to count who still answers it.
    is_alone: bool,
    count_at: Option<Instant>,
}

/// Why the pair cannot be switched over.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SwitchoverError {
    #[error("this node is not a station, and reaches none that leads")]
    NoStation,
    #[error("the partner is silent")]
    PartnerSilent,
    #[error("this machine is {} and its partner {}, but one must be active and the other standby", .0.name(), .1.name())]
    NotReady(State, State),
    #[error("only the active machine can step down for a partner that is not a Greylag")]
    NotActive,
}

fn stand_of(partner: u16, wire: StationStanding) -> Option<Stand> {
    Some(Stand {
        state: *State::ALL.get(wire.state as usize)?,
        is_healthy: wire.healthy,
        is_yielding: wire.yielding,
        freshness: wire.freshness,
        priority: wire.priority.try_into().ok()?,
        epoch: wire.epoch,
        audience: wire.audience,
        tiebreak: tiebreak(NodeId(partner)),
    })
}

/// The lower id wins.
pub fn tiebreak(NodeId(id): NodeId) -> u32 {
    (!id).into()
}

impl Ground {
    pub fn new(now: Instant, mut settings: station::Settings) -> Self {
        settings.services.push(CONTROLLER.to_owned());
        Self {
            station: Station::new(now, settings),
            mirror: None,
            is_alone: false,
            count_at: None,
        }
    }

    fn standing(&self) -> StationStanding {
        let stand = self.station.stand();
        StationStanding {
            state: stand.state as u32,
            healthy: stand.is_healthy,
            yielding: stand.is_yielding,
            freshness: stand.freshness,
            priority: stand.priority.into(),
            epoch: stand.epoch,
            audience: stand.audience,
            journal_failed: self.station.condition().has_failed(JOURNAL),
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.station
            .deadline()
            .into_iter()
            .chain(self.count_at)
            .min()
    }

    /// Whether it has let go of the address.
    pub fn has_left(&self) -> bool {
        self.station
            .condition()
            .services
            .get(ADDRESS)
            .is_none_or(|it| *it == Service::Running(Mode::Standby))
    }
}

impl Node {
    pub fn station(&self) -> Option<&Station> {
        self.ground.as_ref().map(|it| &it.station)
    }

    /// Tells the station what a service or a check has found.
    pub fn with_station(&mut self, now: Instant, change: impl FnOnce(&mut Station)) {
        if let Some(ground) = &mut self.ground {
            change(&mut ground.station);
        }
        self.step_soon(now);
    }

    /// Takes an IPv4 packet of VRRP's protocol, unless it is this machine's own.
    pub fn receive_advert(&mut self, now: Instant, own: Ipv4Addr, packet: &[u8]) {
        let heard = match (Advert::decode(packet), &mut self.ground) {
            (Ok((from, advert)), Some(ground)) if from != own => ground
                .station
                .hear_advert(now, from, &advert)
                .map_err(|it| it.to_string()),
            (decoded, _) => decoded.map(drop).map_err(|it| it.to_string()),
        };
        if let Err(reason) = heard {
            self.warn(now, format_args!("ignoring a VRRP advert: {reason}"));
        }
        self.step_soon(now);
    }

    /// Has the pair change places. Yields whether this machine is to lead afterwards.
    pub fn switch_over(&mut self, now: Instant) -> Result<bool, SwitchoverError> {
        let station = self.station().ok_or(SwitchoverError::NoStation)?;
        let (own, partner) = (station.stand().state, station.partner().map(|it| it.state));
        match (own, partner, station.settings.partner) {
            (State::Active, Some(State::Standby), _) | (State::Active, None, None) => {
                self.with_station(now, |it| it.switch_over(now));
            }
            (State::Standby, Some(State::Active), Some(id)) => {
                self.send_to_station(now, NodeId(id), Content::Switchover(true));
            }
            (own, _, None) if !own.leads() => return Err(SwitchoverError::NotActive),
            (_, None, _) => return Err(SwitchoverError::PartnerSilent),
            (own, Some(partner), _) => return Err(SwitchoverError::NotReady(own, partner)),
        }
        Ok(own == State::Standby)
    }

    pub(super) fn report(&mut self, now: Instant, kind: &str, what: &dyn Fn() -> (String, Value)) {
        self.reporter.report(now, &self.cluster, kind, what);
    }

    /// Reports a person's note, and yields its serial. `None` if the fleet has no station.
    pub fn note(&mut self, now: Instant, text: &str) -> Option<i64> {
        let what = || (String::new(), json!({ "text": text }));
        let has_station = self.cluster.directory().has_station();
        has_station.then(|| self.reporter.report(now, &self.cluster, "note", &what))?
    }

    pub fn is_acknowledged(&self, serial: i64) -> bool {
        self.reporter.is_acknowledged(serial)
    }

    pub fn send_to_station(&mut self, now: Instant, to: NodeId, content: Content) {
        let (from, content) = (self.cluster.id().0.into(), Some(content));
        self.cluster
            .send_to_station(now, to, StationMessage { from, content });
        self.step_soon(now);
    }

    pub(super) fn take_station_message(&mut self, now: Instant, message: StationMessage) {
        match (message.content, &mut self.ground) {
            (Some(Content::Acknowledgement(it)), _) => self.reporter.acknowledge(now, it),
            (Some(Content::Switchover(_)), Some(ground)) => ground.station.switch_over(now),
            (Some(content), Some(_)) => self
                .outputs
                .push_back(Output::Journal(NodeId(message.from as u16), content)),
            _ => {}
        }
    }

    pub(super) fn step_ground(&mut self, now: Instant) {
        let (is_claiming, switches) = self.ground_switches();
        let has_failed = matches!(
            self.controller_state(),
            Some(ControllerState::Down | ControllerState::Frozen)
        );
        let Some(ground) = &mut self.ground else {
            return;
        };
        let (station, wire) = (&mut ground.station, self.cluster.partner_standing());
        let (id, state) = (station.settings.partner, station.stand().state);
        // A switch that attaches later is no reason to stop being active.
        station.set_service(
            CONTROLLER,
            match is_claiming && state != State::Active {
                _ if has_failed => Service::Failed("the relayed controller does not answer".into()),
                true => Service::Changing("taking the switches".into()),
                false => Service::Running(state.mode()),
            },
        );
        station.step(now, id.zip(wire).and_then(|(id, wire)| stand_of(id, wire)));

        let mirror = id.filter(|_| wire.is_some_and(|it| !it.journal_failed));
        if std::mem::replace(&mut ground.mirror, mirror) != mirror {
            station.outputs.push_back(station::Output::Mirror(mirror));
        }
        let (stand, outputs) = (station.stand(), std::mem::take(&mut station.outputs));
        self.count_audience(now);
        let lead = stand.state.leads().then_some(StationLead {
            epoch: stand.epoch,
            switches,
        });
        let standing = self.ground.as_ref().map(Ground::standing);
        self.cluster.set_station(now, standing, lead);
        for output in outputs {
            if let station::Output::Changed { from, to, why } = &output {
                let id = self.cluster.id();
                self.report(now, "station", &|| {
                    (
                        id.to_string(),
                        json!({ "state": to, "from": from, "why": why }),
                    )
                });
                if to.leads() && !from.leads() {
                    self.begin_ground_takeover(now);
                }
                self.publish_vitals(now);
                self.review_soon(now);
            }
            self.outputs.push_back(Output::Station(output));
        }
    }

    /// A machine that is left alone asks everyone, so that a split brain ends for the side that the
    /// network was with.
    fn count_audience(&mut self, now: Instant) {
        let Some(ground) = &mut self.ground else {
            return;
        };
        let is_alone = ground.station.stand().state.leads() && ground.station.partner().is_none();
        let was_alone = std::mem::replace(&mut ground.is_alone, is_alone);
        if is_alone && !was_alone {
            ground.count_at = Some(now + self.cluster.timing().timeout());
            self.cluster.ask_neighbours(now);
            for (id, _) in self.switches.attached_ids() {
                self.switches.session(id).echo(now);
            }
        } else if ground.count_at.take_if(|at| now >= *at).is_some() && is_alone {
            let switches = self.switches.attached();
            let answering = switches.filter(|(.., it)| {
                it.session.liveness.silence(now) < self.cluster.timing().patience()
            });
            let audience = answering.count() + self.cluster.profile().links.len();
            ground.station.set_audience(audience as u32);
        }
    }
}
