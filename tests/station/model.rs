//! A model check of the pair: both machines' real transition table, under every order of events.

use std::collections::{HashMap, VecDeque};

use greylag::station::machine::{Facts, Health, TRANSITIONS};
use greylag::station::{Mode, Stand, State};
use petgraph::algo::is_cyclic_directed;
use petgraph::graph::{DiGraph, NodeIndex};

/// The restarts, silences, failed checks, lost services, early timeouts and switchovers in one run.
/// Messages may be lost or late any number of times.
const MISHAPS: u8 = 3;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Machine {
    stand: Stand,
    health: Health,
    services: Option<Mode>,
    /// What it last heard of its partner, and an older stand than the present that is still on its way.
    heard: Option<Stand>,
    late: Option<Stand>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Pair {
    machines: [Machine; 2],
    mishaps: u8,
}

/// Something that happens to a machine, which is given its partner's present stand.
type Event = fn(&mut Machine, Stand);

fn started(index: usize, freshness: i64) -> Machine {
    Machine {
        stand: Stand::new(freshness, 100, index as u32),
        health: Health::Good,
        services: None,
        heard: None,
        late: None,
    }
}

impl Machine {
    fn step(&mut self, mut is_time_up: bool) {
        loop {
            let (
                before,
                Self {
                    health,
                    services,
                    heard: partner,
                    ..
                },
            ) = (self.stand.state, self.clone());
            if self
                .stand
                .step(&Facts {
                    health,
                    partner,
                    services,
                    is_time_up,
                })
                .is_none()
            {
                return;
            }
            is_time_up = false;
            self.services = self
                .services
                .filter(|_| before.mode() == self.stand.state.mode());
        }
    }
}

impl Pair {
    /// The pair after something has happened to one machine, with its former stand lost or late.
    fn after(
        &self,
        index: usize,
        is_time_up: bool,
        event: impl Fn(&mut Machine, Stand),
    ) -> Vec<Self> {
        let (mut next, other) = (self.clone(), 1 - index);
        event(&mut next.machines[index], self.machines[other].stand);
        next.machines[index].step(is_time_up);
        let (before, mut with_late) = (self.machines[index].stand, next.clone());
        if before != next.machines[index].stand && next.machines[other].heard != Some(before) {
            with_late.machines[other].late.get_or_insert(before);
        }
        [next, with_late]
            .into_iter()
            .filter(|it| it != self)
            .collect()
    }

    /// What happens to a connected pair in any case. Its timers run out only once all else is done.
    fn calm(&self) -> Vec<Self> {
        let each =
            |is_time_up, event: Event| (0..2).flat_map(move |it| self.after(it, is_time_up, event));
        let events: [Event; 4] = [
            |it, partner| (it.heard, it.late) = (Some(partner), None),
            |it, _| it.heard = it.late.take().or(it.heard),
            |it, _| it.services = Some(it.stand.state.mode()),
            |it, _| it.health = Health::Good,
        ];
        let next: Vec<_> = events.into_iter().flat_map(|it| each(false, it)).collect();
        match next.is_empty() {
            true => each(true, |it, _| it.stand.is_yielding = false).collect(),
            false => next,
        }
    }

    fn mishaps(&self) -> Vec<Self> {
        let events: [(bool, Event); 9] = [
            (false, |it, _| *it = started(it.stand.tiebreak as usize, 0)),
            (false, |it, _| *it = started(it.stand.tiebreak as usize, 1)),
            (false, |it, _| it.heard = None),
            (false, |it, _| it.health = Health::Poor),
            (false, |it, _| it.health = Health::Unable),
            (false, |it, _| it.services = None),
            (false, |it, _| {
                it.stand.is_yielding |= it.stand.state.leads()
            }),
            (false, |it, _| {
                it.stand.audience = u32::from(it.stand.state.leads() && it.heard.is_none())
            }),
            (true, |it, _| it.stand.is_yielding = false),
        ];
        let mishaps = self.mishaps + 1;
        let all = events.into_iter().filter(|_| mishaps <= MISHAPS);
        let all = all.flat_map(|(is_time_up, event)| {
            (0..2).flat_map(move |it| self.after(it, is_time_up, event))
        });
        all.map(|it| Self { mishaps, ..it }).collect()
    }
}

#[test]
fn a_connected_healthy_pair_always_settles_to_one_active_and_one_standby() {
    let first = Pair {
        machines: [started(0, 0), started(1, 0)],
        mishaps: 0,
    };
    let mut calm_moves = DiGraph::<(), ()>::new();
    let mut seen: HashMap<Pair, NodeIndex> =
        HashMap::from([(first.clone(), calm_moves.add_node(()))]);
    let mut frontier = VecDeque::from([first]);
    while let Some(pair) = frontier.pop_front() {
        let (here, calm) = (seen[&pair], pair.calm());
        if calm.is_empty() {
            let states = pair.machines.each_ref().map(|it| it.stand.state);
            assert!(
                states.contains(&State::Active) && states.contains(&State::Standby),
                "it rests at {pair:#?}"
            );
        }
        let moves = calm
            .into_iter()
            .map(|it| (it, true))
            .chain(pair.mishaps().into_iter().map(|it| (it, false)));
        for (next, is_calm) in moves {
            let there = *seen.entry(next).or_insert_with_key(|next| {
                frontier.push_back(next.clone());
                calm_moves.add_node(())
            });
            is_calm.then(|| calm_moves.add_edge(here, there, ()));
        }
    }
    println!("{} joint states", seen.len());
    assert!(
        !is_cyclic_directed(&calm_moves),
        "some order of events goes round for ever"
    );
    let both = |state| {
        seen.keys()
            .any(|pair| pair.machines.iter().all(|it| it.stand.state == state))
    };
    assert!(
        State::ALL.iter().copied().all(both),
        "the model never has both in some state"
    );
}

#[test]
fn the_manual_draws_the_table() {
    let mut drawing = String::from("```mermaid\nstateDiagram-v2\n");
    let id = |state: State| state.name().replace('-', "_");
    for &(from, cause, to) in TRANSITIONS {
        let from = match from.len() == State::ALL.len() - 1 {
            true => vec!["any".to_owned()],
            false => from.iter().copied().map(id).collect(),
        };
        drawing.extend(
            from.iter()
                .map(|from| format!("    {from} --> {}: {}\n", id(to), cause.text())),
        );
    }
    assert!(
        include_str!("../../docs/station.md").contains(&(drawing.clone() + "```")),
        "it should have\n{drawing}```"
    );
}
