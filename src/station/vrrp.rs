//! VRRP's timers (RFC 9568, section 6). The state machine decides; this sends its adverts and, when
//! the partner is not a Greylag, reads the partner's stand from those that come.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use super::machine::{Stand, State};
use crate::wire::vrrp::Advert;

#[derive(Debug)]
pub struct Vrrp {
    own: Advert,
    /// Set while this machine leads.
    next_advert: Option<Instant>,
    /// The other active router's address and priority, and when it is down unless it speaks again.
    other: Option<(Ipv4Addr, u8, Instant)>,
}

/// An advert for this router's id that it cannot act on.
#[derive(Debug, thiserror::Error)]
#[error("it is for {0:?}, and this station's vip is {1:?}")]
pub struct OtherAddresses(Vec<Ipv4Addr>, Vec<Ipv4Addr>);

impl Vrrp {
    pub fn new(own: Advert) -> Self {
        Self {
            own,
            next_advert: None,
            other: None,
        }
    }

    /// Section 6.1: the higher the priority, the sooner a backup takes over.
    fn skew(&self, interval: Duration) -> Duration {
        interval * (256 - u32::from(self.own.priority)) / 256
    }

    /// True if the advert is for this router, and came while it leads.
    pub fn hear(
        &mut self,
        now: Instant,
        from: Ipv4Addr,
        advert: &Advert,
    ) -> Result<bool, OtherAddresses> {
        if advert.vrid != self.own.vrid {
            return Ok(false);
        }
        // Section 7.1: the lists may differ, and what matters is that it holds the vip.
        if !self
            .own
            .addresses
            .iter()
            .all(|it| advert.addresses.contains(it))
        {
            return Err(OtherAddresses(
                advert.addresses.clone(),
                self.own.addresses.clone(),
            ));
        }
        // Section 6.4.2: a backup learns the interval, and after a goodbye waits only its skew.
        let intervals = if advert.priority == 0 { 0 } else { 3 };
        let down_at = now + advert.interval * intervals + self.skew(advert.interval);
        self.other = Some((from, advert.priority, down_at));
        // Section 6.4.3: an active router answers at once.
        self.next_advert = self.next_advert.map(|_| now);
        Ok(self.next_advert.is_some())
    }

    /// Only an active router speaks, and between two of them only priority and address count.
    pub fn partner(&self, own: &Stand) -> Option<Stand> {
        self.other.map(|(address, priority, _)| Stand {
            state: State::Active,
            is_healthy: true,
            is_yielding: false,
            priority,
            tiebreak: address.to_bits(),
            ..*own
        })
    }

    pub fn expire(&mut self, now: Instant) {
        self.other.take_if(|&mut (.., down_at)| now >= down_at);
    }

    /// The advert that is due, if any. One with priority 0 ends a lead.
    pub fn poll_advert(&mut self, now: Instant, leads: bool) -> Option<Advert> {
        if !leads {
            return self.next_advert.take().map(|_| Advert {
                priority: 0,
                ..self.own.clone()
            });
        }
        self.next_advert.is_none_or(|at| now >= at).then(|| {
            self.next_advert = Some(now + self.own.interval);
            self.own.clone()
        })
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.next_advert
            .into_iter()
            .chain(self.other.map(|(.., at)| at))
            .min()
    }
}
