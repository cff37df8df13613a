//! Changes one field of a peer message, at any depth, and keeps it well-formed.

use greylag::wire::peer::proto::*;
use prost::Message;
use serde_json::Value;

use super::choices::Choices;

pub trait Vary {
    /// Every number is 1, so that it names a node, a switch or a port that exists.
    fn plain() -> Self
    where
        Self: Sized;

    fn vary(&mut self, choices: &mut Choices);

    fn varied(mut self, choices: &mut Choices) -> Self
    where
        Self: Sized,
    {
        (0..choices.below(5)).for_each(|_| self.vary(choices));
        self
    }
}

macro_rules! values {
    ($($type:ty = $plain:expr, |$choices:ident| $draw:expr;)*) => {$(
        impl Vary for $type {
            fn plain() -> Self {
                $plain
            }

            fn vary(&mut self, $choices: &mut Choices) {
                *self = $draw;
            }
        }
    )*};
}

values! {
    bool = false, |it| it.flag();
    u8 = 1, |it| it.byte();
    i32 = 1, |it| it.number() as i32;
    u32 = 1, |it| it.number() as u32;
    i64 = 1, |it| it.number() as i64;
    u64 = 1, |it| it.number();
    f64 = 1e6, |it| it.of(&[0.0, 1.0, 50.0, -1.0, 5e-324, f64::MAX, f64::MIN, f64::INFINITY, f64::NAN]);
    String = "s1-eth2".into(), |it| it.of(&TEXTS).into();
}

const TEXTS: [&str; 7] = [
    "",
    "s2-eth2",
    "10.0.0.1",
    "10.0.0.2:6654",
    "::1",
    "[::1]:0",
    "éééééééééééééééééééééééééééééééééééé\n",
];

impl<T: Vary> Vary for Option<T> {
    fn plain() -> Self {
        Some(T::plain())
    }

    fn vary(&mut self, choices: &mut Choices) {
        match choices.rarely() {
            true => *self = None,
            false => self.get_or_insert_with(T::plain).vary(choices),
        }
    }
}

impl<T: Vary> Vary for Vec<T> {
    fn plain() -> Self {
        vec![T::plain()]
    }

    fn vary(&mut self, choices: &mut Choices) {
        match choices.below(self.len() + 3).checked_sub(3) {
            Some(index) => self[index].vary(choices),
            None if choices.rarely() => self.clear(),
            None if choices.rarely() => drop(self.pop()),
            None => self.push(T::plain().varied(choices)),
        }
    }
}

/// Every field must be listed, so one that is added to a schema cannot be missed.
macro_rules! messages {
    ($($type:ty: $($field:ident)*;)*) => {$(
        impl Vary for $type {
            fn plain() -> Self {
                Self { $($field: Vary::plain()),* }
            }

            fn vary(&mut self, choices: &mut Choices) {
                let fields = [$(&mut self.$field as &mut dyn Vary),*];
                fields[choices.below(fields.len())].vary(choices);
            }
        }
    )*};
}

messages! {
    Envelope: version from to boot stamp sequence streamed clock body;
    Hail: interval_us;
    Hello: standing notices;
    Ack: standing echo_boot echo_stamp trusted;
    Reign: master term;
    Standing: role reign predecessor beat age_us upstream hops interval_us gone digest profiles_digest station;
    Notice: id kind;
    Rank: node fitness weight;
    Token: initiator best best_capacity members load stack hops;
    Announcement: reign members predecessor decreed covered by_hand;
    Update: records covered;
    Digest: buckets;
    Relay: destination hops_left content;
    Call: from id is_answer parts_left body;
    Heartbeat: standing clock hold_us held reached sender;
    StationStanding: state healthy yielding freshness priority epoch audience journal_failed;
    StationLead: epoch switches;
    StationMessage: from content;
    Entry: node boot serial time_ms kind subject detail row;
    station_message::Reports: entries;
    station_message::Acknowledgement: boot serial;
    station_message::Copy: journal after last entries;
    station_message::Copied: journal last own_journal;
    NodeRecord: capacity links master term predecessor predecessor_term reached held undialled leaving
        heirs switch dial lead address radios in_mesh is_station station dial_tls unable;
    node_record::Link: neighbour delay_us;
    LoadRecord: per_second;
    SwitchRecord: holder ports;
    switch_record::Port: number address edge radio name;
    SightingRecord: address dormant label;
    PlaceRecord: dpid port;
    Errand: frame task;
    errand::Flood: switches;
    errand::Stretch: dpid port deliver hops_left label passed;
    errand::Reroute: dpid src dst hops_left;
}

macro_rules! alternatives {
    ($($type:ty: $($variant:ident)*;)*) => {$(
        impl Vary for $type {
            fn plain() -> Self {
                let [first, ..] = [$(Self::$variant(Vary::plain())),*];
                first
            }

            fn vary(&mut self, choices: &mut Choices) {
                if choices.rarely() {
                    *self = choices.of(&[$(Self::$variant(Vary::plain())),*]);
                }
                match self {
                    $(Self::$variant(it) => it.vary(choices),)*
                }
            }
        }
    )*};
}

alternatives! {
    envelope::Body: Hello Ack Beat Update Digest Relay Hail;
    notice::Kind: Token Announcement;
    relay::Content: Station Handover Payload Call;
    station_message::Content: Acknowledgement Reports Copy Copied Switchover;
    errand::Task: Stretch Flood Reroute;
}

/// One of each kind.
pub fn bodies() -> Vec<envelope::Body> {
    use envelope::Body::*;
    let all = [
        Hello(Vary::plain()),
        Ack(Vary::plain()),
        Beat(Vary::plain()),
    ];
    let rest = [
        Update(Vary::plain()),
        Digest(Vary::plain()),
        Relay(Vary::plain()),
    ];
    [&all[..], &rest, &[Hail(Vary::plain())]].concat()
}

impl Vary for Record {
    fn plain() -> Self {
        Self {
            key: [&b"l"[..], &1_u64.to_be_bytes()].concat(),
            clock: 1,
            origin: 1,
            value: Some(LoadRecord::plain().encode_to_vec()),
        }
    }

    fn vary(&mut self, choices: &mut Choices) {
        match choices.below(16) {
            10 | 11 => self
                .key
                .last_mut()
                .into_iter()
                .for_each(|it| *it = choices.number() as u8),
            12 => self.key.vary(choices),
            13 => self.clock.vary(choices),
            14 => self.origin.vary(choices),
            15 => self.value.vary(choices),
            _ => vary_value(&self.key, self.value.get_or_insert_default(), choices),
        }
    }
}

fn vary_value(key: &[u8], value: &mut Vec<u8>, choices: &mut Choices) {
    fn vary_as<M: Message + Default + Vary>(value: &mut Vec<u8>, choices: &mut Choices) {
        let mut message = M::decode(&value[..]).unwrap_or_default();
        message.vary(choices);
        *value = message.encode_to_vec();
    }
    match key {
        [b'n', ..] => vary_as::<NodeRecord>(value, choices),
        [b'l', ..] => vary_as::<LoadRecord>(value, choices),
        [b'a', b's', ..] => vary_as::<SwitchRecord>(value, choices),
        [b'a', b'l', ..] => vary_as::<SightingRecord>(value, choices),
        [b'a', b'h', ..] => vary_as::<PlaceRecord>(value, choices),
        [b'a', ..] => value.vary(choices),
        _ => {
            let mut json: Value = serde_json::from_slice(value).unwrap_or_default();
            json.vary(choices);
            *value = json.to_string().into();
        }
    }
}

impl Vary for Value {
    fn plain() -> Self {
        1.into()
    }

    fn vary(&mut self, choices: &mut Choices) {
        match self {
            Self::Object(fields) => choices
                .among(fields.values_mut())
                .into_iter()
                .for_each(|it| it.vary(choices)),
            Self::Array(items) => items.vary(choices),
            _ if choices.rarely() => *self = String::plain().varied(choices).into(),
            _ if choices.rarely() => *self = f64::plain().varied(choices).into(),
            _ => *self = choices.number().into(),
        }
    }
}
