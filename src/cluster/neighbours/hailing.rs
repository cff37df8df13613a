//! Hails: the multicast hellos by which the nodes of a mesh find each other.

use std::time::{Duration, Instant};

use super::{Neighbours, Receipt, Rejection, Transmit};
use crate::cluster::link::Link;
use crate::cluster::standing::{micros, node_id};
use crate::wire::peer::Purpose;
use crate::wire::peer::proto::envelope::Body;
use crate::wire::peer::proto::{Envelope, Hail};

impl Neighbours {
    pub(super) fn hail(&mut self, now: Instant) {
        let interval = self.timing.echo_interval;
        self.next_hail = Some(now + interval);
        self.hails_sent += 1;
        let envelope = Envelope {
            sequence: self.hails_sent,
            ..self.envelope(
                0,
                Body::Hail(Hail {
                    interval_us: micros(interval),
                }),
            )
        };
        let bytes = self.key.seal(Purpose::Envelope, &envelope);
        self.outbox.push_back(Transmit::Hail(bytes));
    }

    pub(super) fn take_hail(
        &mut self,
        now: Instant,
        envelope: &Envelope,
        hail: Hail,
    ) -> Result<Receipt, Rejection> {
        let &Envelope {
            from,
            to,
            boot,
            sequence,
            ..
        } = envelope;
        let sender = self
            .next_hail
            .and(node_id(from))
            .ok_or(Rejection::Stranger { from, to })?;
        match sender == self.id {
            // Two interfaces of this node may hear each other.
            true if boot == self.boot => return Ok(Receipt::Other),
            true => return Err(Rejection::Twin(sender)),
            false => {}
        }
        let link = self
            .links
            .entry(sender)
            .or_insert_with(|| Link::hailed(now, self.timing));
        let interval = Duration::from_micros(hail.interval_us.into());
        if link.is_twin(now, boot) {
            return Err(Rejection::Twin(sender));
        }
        Ok(match link.hear_hail(now, boot, sequence, interval) {
            true => Receipt::Hail {
                from: sender,
                is_answering: link.is_up() && !link.is_faltering(now),
            },
            false => Receipt::Other,
        })
    }
}
