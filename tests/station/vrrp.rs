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

    /// Whether it leads after hearing an advert of this priority, and then nothing for a time.
    fn leads_after(&mut self, priority: Option<u8>, time: u64) -> bool {
        if let Some(priority) = priority {
            self.station
                .hear_advert(self.now, OTHER, &advert(priority))
                .unwrap();
        }
        self.station.step(self.now, None);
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
