//! A station whose partner is only a VRRP router.

use std::net::Ipv4Addr;
use std::time::Instant;

use greylag::station::{Output, Settings, State, Station};
use greylag::wire::vrrp::{Advert, AdvertError, GROUP};

use super::ms;

const OTHER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);

fn advert(priority: u8) -> Advert {
    Advert {
        vrid: 51,
        priority,
        interval: ms(100),
        addresses: vec![Ipv4Addr::new(192, 0, 2, 10)],
    }
}

fn in_packet(ttl: u8, payload: &[u8]) -> Vec<u8> {
    let header = [
        0x45,
        0,
        0,
        20 + payload.len() as u8,
        0,
        0,
        0,
        0,
        ttl,
        112,
        0,
        0,
    ];
    [&header[..], &OTHER.octets(), &GROUP.octets(), payload].concat()
}

#[test]
fn an_advert_opens_with_either_checksum_and_only_whole_and_from_this_network() {
    for pseudo_header in [None, Some([OTHER, GROUP])] {
        let bytes = advert(100).encode(pseudo_header);
        assert_eq!(
            Advert::decode(&in_packet(255, &bytes)),
            Ok((OTHER, advert(100)))
        );
        assert_eq!(
            Advert::decode(&in_packet(254, &bytes)),
            Err(AdvertError::Ttl(254))
        );
        for index in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[index] ^= 0x10;
            assert!(Advert::decode(&in_packet(255, &changed)).is_err());
            assert!(Advert::decode(&in_packet(255, &bytes[..index])).is_err());
        }
    }
}

struct Router {
    station: Station,
    now: Instant,
}

impl Router {
    fn new(partner: Option<u16>) -> Self {
        let (services, checks, now) = (Vec::new(), Vec::new(), Instant::now());
        let settings = Settings {
            partner,
            advert: advert(128),
            switches: [].into(),
            services,
            checks,
            freshness: 0,
            tiebreak: OTHER.to_bits() - 1,
        };
        Self {
            station: Station::new(now, settings),
            now,
        }
    }

    fn hear(&mut self, priority: u8) {
        self.station
            .hear_advert(self.now, OTHER, &advert(priority))
            .unwrap();
        self.station.step(self.now, None);
    }

    /// Those of its adverts since this was last asked.
    fn priorities_sent(&mut self) -> Vec<u8> {
        let priority = |output| match output {
            Output::Advert(advert) => Some(advert.priority),
            _ => None,
        };
        let outputs = self.station.outputs.drain(..);
        outputs.filter_map(priority).collect()
    }

    /// Whether it leads after hearing an advert of this priority, and then nothing for a time.
    fn leads_after(&mut self, priority: Option<u8>, time: u64) -> bool {
        match priority {
            Some(priority) => self.hear(priority),
            None => self.station.step(self.now, None),
        }
        self.now += ms(time);
        self.station.step(self.now, None);
        self.station.stand().state.leads()
    }
}

#[test]
fn a_backup_waits_three_intervals_and_its_skew_and_does_not_preempt() {
    let mut router = Router::new(None);
    assert!(!router.leads_after(Some(1), 349));
    assert!(router.leads_after(None, 1));
    assert!(!router.leads_after(Some(200), 0));
    assert!(!router.leads_after(Some(0), 49));
    assert!(router.leads_after(None, 1));
}

#[test]
fn of_two_active_routers_the_higher_priority_and_then_address_stays() {
    for (priority, stays) in [(127, true), (128, false), (129, false)] {
        let mut router = Router::new(None);
        assert!(router.leads_after(None, 1500));
        router.station.outputs.clear();
        assert_eq!(router.leads_after(Some(priority), 0), stays);
        assert_eq!(
            router
                .station
                .outputs
                .contains(&Output::Advert(advert(128))),
            stays
        );
    }
}

#[test]
fn between_two_greylags_an_advert_moves_nothing() {
    let mut router = Router::new(Some(2));
    assert!(router.leads_after(None, 1500));
    assert!(router.leads_after(Some(254), 0));
    assert_eq!(router.station.stand().state, State::Active);
}

#[test]
fn an_active_router_sends_an_advert_each_interval_and_a_goodbye_when_it_stops() {
    let mut router = Router::new(None);
    assert!(router.leads_after(None, 1500));
    assert_eq!(router.priorities_sent(), [128]);
    assert_eq!(router.station.deadline(), Some(router.now + ms(100)));
    assert!(router.leads_after(None, 99));
    assert!(router.priorities_sent().is_empty());
    assert!(router.leads_after(None, 1));
    assert_eq!(router.priorities_sent(), [128]);

    router.station.leave();
    assert!(!router.leads_after(None, 100));
    assert_eq!(router.priorities_sent(), [0]);
}

#[test]
fn a_backup_is_silent_and_wakes_when_the_active_router_is_due_to_be_down() {
    let mut router = Router::new(None);
    assert!(!router.leads_after(Some(200), 0));
    assert_eq!(router.station.deadline(), Some(router.now + ms(350)));
    assert!(!router.station.outputs.contains(&Output::Announce));
    assert!(router.priorities_sent().is_empty());
}

#[test]
fn an_active_router_announces_the_address_after_each_advert_of_a_rival() {
    let mut router = Router::new(None);
    assert!(router.leads_after(None, 1500));
    for _ in 0..2 {
        router.station.outputs.clear();
        assert!(router.leads_after(Some(1), 0));
        assert!(router.station.outputs.contains(&Output::Announce));
    }
}

#[test]
fn an_advert_for_another_router_is_ignored_and_one_for_other_addresses_is_an_error() {
    let mut router = Router::new(None);
    assert!(router.leads_after(None, 1500));
    let mut hear = |vrid| {
        let advert = Advert {
            vrid,
            addresses: vec![Ipv4Addr::new(192, 0, 2, 11)],
            ..advert(254)
        };
        let heard = router.station.hear_advert(router.now, OTHER, &advert);
        heard.map_err(|error| error.to_string())
    };
    assert_eq!(hear(52), Ok(()));
    assert_eq!(
        hear(51).unwrap_err(),
        "it is for [192.0.2.11], and this station's vip is [192.0.2.10]"
    );
    assert!(router.leads_after(None, 0));
}

#[test]
fn the_other_router_shares_neither_this_machines_switchover_nor_its_fault() {
    let mut router = Router::new(None);
    assert!(router.leads_after(None, 1500));
    router.station.switch_over(router.now);
    router.hear(100);
    assert!(!router.station.partner().unwrap().is_yielding);

    router.station.leave();
    assert!(!router.leads_after(None, 0));
    assert!(router.station.partner().unwrap().is_healthy);
}

#[test]
fn a_router_that_has_more_addresses_than_the_vip_is_obeyed() {
    let mut router = Router::new(None);
    assert!(router.leads_after(None, 1500));
    let mut advert = advert(254);
    advert.addresses.insert(0, Ipv4Addr::new(192, 0, 2, 11));
    router
        .station
        .hear_advert(router.now, OTHER, &advert)
        .unwrap();
    assert!(!router.leads_after(None, 0));
}

#[test]
fn a_router_that_starts_listens_for_three_of_its_intervals_and_the_skew() {
    let mut router = Router::new(None);
    let mut settings = router.station.settings.clone();
    settings.advert.interval = ms(1000);
    router.station = Station::new(router.now, settings);
    assert!(!router.leads_after(None, 3500));
    assert!(router.leads_after(None, 500));
}
