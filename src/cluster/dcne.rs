//! The DCNE walk between live nodes: who starts, how the token is passed, and which walk goes on.

use std::time::{Duration, Instant};

use super::electorate::Electorate;
use super::standing::encode_token;
use crate::election::{Backtrack, Domain, GATE_DIVISOR, NodeId, Rank, Step, Token, Weights};
use crate::wire::peer::proto::notice::Kind;

/// One lost node's part in the walks.
#[derive(Debug, Default)]
pub struct Walker {
    /// When this node starts a walk, unless one reaches it first.
    start_at: Option<Instant>,
    /// The initiator of the best walk seen, and when to give that walk up for dead.
    best: Option<(Rank, Instant)>,
    token: Option<Token>,
    /// The holdout that the token is to go to next.
    waiting_for: Option<NodeId>,
}

impl Walker {
    /// Takes a token from a neighbour, or back from a link that went down.
    pub fn receive(&mut self, token: Token) {
        let rival = self.token.as_ref().map(|held| held.initiator);
        let best = rival.max(self.best.map(|(initiator, _)| initiator));
        if best <= Some(token.initiator) {
            self.token = Some(token);
            self.waiting_for = None;
        }
    }

    /// Yields the domain to announce, if a walk ends here. Only a `ready` node starts one.
    pub fn step(&mut self, now: Instant, ready: bool, all: &mut Electorate) -> Option<Domain> {
        self.best = self.best.filter(|&(_, expiry)| now < expiry);
        if self.token.is_some() || self.best.is_some() || !ready || all.has_holdouts() {
            self.start_at = None;
        } else if now >= *self.start_at.get_or_insert_with(|| now + turn(all)) {
            self.start_at = None;
            let weights = Weights::of(&all.group());
            self.token = Some(Token::start(weights.get(all.id)?.candidate()));
        }
        self.pass(now, all)
    }

    fn pass(&mut self, now: Instant, all: &mut Electorate) -> Option<Domain> {
        self.waiting_for = self.waiting_for.filter(|&id| all.is_holdout(id));
        let mut token = self.token.take_if(|_| self.waiting_for.is_none())?;
        let group = all.group();
        let patience = all.timing.timeout() + all.hop_time() * 2 * group.len() as u32;
        self.best = Some((token.initiator, now + patience));

        let weights = Weights::of(&group);
        let up = all.neighbours.up().map(|(id, _)| id);
        let ranks: Vec<_> = up
            .filter(|&id| all.is_lost(id) || all.is_holdout(id))
            .map(|id| weights.rank(id).unwrap_or(Rank::new(id, 0, 0.0)))
            .collect();
        match token.step(weights.get(all.id)?.candidate(), &ranks, Backtrack::Parent) {
            Step::Finished(outcome) => return Some(outcome.into_domain()),
            Step::Forward(next) if all.is_holdout(next) => {
                self.waiting_for = Some(next);
                self.token = Some(token);
            }
            Step::Forward(next) => {
                let link = all.neighbours.link_mut(next)?;
                link.notify(now, Kind::Token(encode_token(&token)));
            }
        }
        None
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.start_at.or(self.best.map(|(_, expiry)| expiry))
    }
}

/// How long this node leaves to those before it in the start order.
fn turn(all: &Electorate) -> Duration {
    let order = Weights::of(&all.group()).start_order(GATE_DIVISOR);
    let place = order.iter().position(|&id| id == all.id).unwrap_or(0);
    all.hop_time() * place as u32
}
