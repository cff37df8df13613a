//! A drill with no fault of its own: the fleet stays up under light traffic, for people to watch and break.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::thread;
use std::time::{Duration, Instant};

use super::fleet::Member;
use super::{Drill, Step};
use crate::lab::network::{HostId, TestFrame};
use crate::wire::frame::Mac;

const TICK: Duration = Duration::from_millis(10);
const RESTART_PAUSE: Duration = Duration::from_secs(5);
/// So many that most pairs have no flow at any time.
const ADDRESSES_EACH: u64 = 24;

fn address(host: usize, number: u64) -> Mac {
    Mac::from_u64(0x02_03 << 32 | (host as u64) << 8 | number)
}

impl Drill {
    /// Returns only with an error. The nodes end with this process.
    pub fn keep(&self, mut tell: impl FnMut(Step)) -> anyhow::Result<Infallible> {
        let (mut stage, _) = self.raise(|step| {
            if !matches!(step, Step::Sending(_)) {
                tell(step)
            }
        })?;
        let mut announce = |it: &Member| {
            tell(Step::Up {
                node: it.id,
                process: it.process.id(),
                http: it.http(),
            })
        };
        stage.members.iter().for_each(&mut announce);

        let (hosts, mut random) = (stage.field.layout.switches, fastrand::Rng::with_seed(1));
        let mut ended = BTreeMap::new();
        loop {
            // The first hosts are the busier, so that loads differ.
            let (from, to) = (
                random.usize(..hosts).min(random.usize(..hosts)),
                random.usize(..hosts),
            );
            let [src, dst] = [from, to].map(|host| address(host, random.u64(..ADDRESSES_EACH)));
            let frames = [(HostId(from), TestFrame::unicast(src, dst, 0))];
            stage.field.send(&frames);
            stage.field.driver.take_seen();
            for member in &mut stage.members {
                if member.process.exit_status().is_some()
                    && ended
                        .entry(member.id)
                        .or_insert_with(Instant::now)
                        .elapsed()
                        >= RESTART_PAUSE
                {
                    ended.remove(&member.id);
                    member.restart()?;
                    announce(member);
                }
            }
            thread::sleep(TICK);
        }
    }
}
