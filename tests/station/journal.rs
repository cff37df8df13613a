//! Two keepers with real files, and the messages between them carried by hand.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use greylag::daemon::station::journal::{Filter, Input, Keeper, Line, Store, csv};
use greylag::election::NodeId;
use greylag::wire::peer::proto::Entry;
use greylag::wire::peer::proto::station_message::{Content, Reports};
use tempfile::TempDir;

use super::ms;

const NOW_MS: i64 = 1_900_000_000_000;
const REPORTER: NodeId = NodeId(9);
const ALL: Filter = Filter {
    since: 0,
    until: i64::MAX,
    node: None,
    kind: None,
    limit: u32::MAX,
};

struct Pair {
    folder: TempDir,
    keepers: [Keeper; 2],
    now: Instant,
    /// The highest serial that the reporter has had acknowledged.
    acknowledged: i64,
}

fn open(folder: &TempDir, index: usize) -> Keeper {
    Keeper::new(Store::open(&folder.path().join(index.to_string())).unwrap()).unwrap()
}

fn entry(serial: i64) -> Entry {
    Entry {
        node: REPORTER.0.into(),
        boot: 5,
        serial,
        kind: "note".into(),
        detail: "{}".into(),
        ..Entry::default()
    }
}

impl Pair {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            keepers: [0, 1].map(|it| open(&folder, it)),
            folder,
            now: Instant::now(),
            acknowledged: 0,
        }
    }

    fn give(&mut self, index: usize, inputs: Vec<Input>) {
        self.keepers[index].step(self.now, NOW_MS, inputs).unwrap();
    }

    fn connect(&mut self, is_joined: bool) {
        for index in 0..2 {
            self.give(
                index,
                vec![Input::Mirror(is_joined.then_some(NodeId(1 - index as u16)))],
            );
        }
    }

    fn report(&mut self, index: usize, serials: RangeInclusive<i64>) {
        self.report_entries(index, serials.map(entry).collect());
    }

    fn report_entries(&mut self, index: usize, entries: Vec<Entry>) {
        self.give(
            index,
            vec![Input::Message(
                REPORTER,
                Content::Reports(Reports { entries }),
            )],
        );
    }

    /// Carries one round of messages, each as many times as `copies` says.
    fn carry(&mut self, mut copies: impl FnMut() -> usize) {
        for from in 0..2 {
            for (to, content) in std::mem::take(&mut self.keepers[from].outbox) {
                match content {
                    Content::Acknowledgement(it) => {
                        self.acknowledged = self.acknowledged.max(it.serial)
                    }
                    content => self.give(
                        to.0.into(),
                        vec![Input::Message(NodeId(from as u16), content); copies()],
                    ),
                }
            }
        }
    }

    fn settle(&mut self) {
        for _ in 0..20 {
            self.now += ms(600);
            (0..2).for_each(|it| self.give(it, Vec::new()));
            self.carry(|| 1);
        }
    }

    fn serials(&self, index: usize) -> Vec<i64> {
        let mut serials: Vec<_> = self.keepers[index]
            .store()
            .history(&ALL)
            .unwrap()
            .iter()
            .map(|it| it.serial)
            .collect();
        serials.sort_unstable();
        serials
    }

    fn assert_both_have(&self, serials: impl IntoIterator<Item = i64>) {
        let serials: Vec<_> = serials.into_iter().collect();
        for (index, keeper) in self.keepers.iter().enumerate() {
            assert_eq!(self.serials(index), serials);
            assert_eq!(
                (keeper.tally().entries, keeper.tally().single_copy),
                (serials.len() as u64, 0)
            );
        }
    }
}

#[test]
fn an_entry_is_acknowledged_only_once_a_partner_that_answers_has_it() {
    let mut pair = Pair::new();
    pair.connect(true);
    pair.settle();
    pair.report(0, 1..=3);
    pair.carry(|| 0);
    assert_eq!(
        (pair.acknowledged, pair.keepers[0].tally().single_copy),
        (0, 3)
    );
    pair.settle();
    assert_eq!(pair.acknowledged, 3);
    pair.assert_both_have(1..=3);

    pair.report(0, 4..=4);
    pair.connect(false);
    pair.carry(|| 0);
    assert_eq!(
        (pair.acknowledged, pair.keepers[0].tally().single_copy),
        (4, 1)
    );
}

#[test]
fn after_a_split_brain_both_have_everything_once() {
    let mut pair = Pair::new();
    pair.report(0, 1..=5000);
    pair.report(1, 4000..=6000);
    pair.connect(true);
    pair.settle();
    pair.assert_both_have(1..=6000);
}

#[test]
fn a_journal_that_is_lost_or_put_back_from_a_backup_is_filled_again() {
    for has_backup in [false, true] {
        let mut pair = Pair::new();
        let [file, backup] = ["0", "backup"].map(|it| pair.folder.path().join(it));
        pair.report(0, 1..=10);
        pair.keepers[0] = open(&pair.folder, 7);
        std::fs::copy(&file, &backup).unwrap();
        pair.keepers[0] = open(&pair.folder, 0);
        pair.connect(true);
        pair.report(0, 11..=20);
        pair.settle();

        pair.keepers[0] = open(&pair.folder, 7);
        match has_backup {
            true => std::fs::rename(&backup, &file).unwrap(),
            false => std::fs::remove_file(&file).unwrap(),
        }
        pair.keepers[0] = open(&pair.folder, 0);
        pair.connect(true);
        pair.settle();
        pair.assert_both_have(1..=20);
    }
}

#[test]
fn no_mix_of_lost_messages_restarts_and_splits_loses_or_doubles_an_entry() {
    for seed in 0..20 {
        let (mut pair, mut random) = (Pair::new(), fastrand::Rng::with_seed(seed));
        let mut reported = BTreeSet::new();
        for _ in 0..60 {
            let (index, first) = (random.usize(..2), pair.acknowledged + 1);
            match random.u8(..8) {
                0 => pair.connect(random.bool()),
                1 => pair.keepers[index] = open(&pair.folder, index),
                2..5 => {
                    let serials = first..=first + random.i64(0..5);
                    reported.extend(serials.clone());
                    pair.report(index, serials);
                }
                _ => pair.now += ms(random.u64(..700)),
            }
            pair.carry(|| random.usize(..3));
        }
        pair.connect(true);
        pair.settle();
        pair.assert_both_have(reported);
    }
}

#[test]
fn history_filters_and_old_entries_go() {
    let mut pair = Pair::new();
    let aged = |serial: i64| Entry {
        time_ms: (10 - serial) * 1000,
        kind: ["load", "note"][serial as usize % 2].into(),
        ..entry(serial)
    };
    pair.report_entries(0, (1..=10).map(aged).collect());
    let found = |pair: &Pair, filter| -> Vec<_> {
        pair.keepers[0]
            .store()
            .history(&filter)
            .unwrap()
            .iter()
            .map(|it| it.serial)
            .collect()
    };
    assert_eq!(
        found(
            &pair,
            Filter {
                since: NOW_MS - 3000,
                until: NOW_MS - 1000,
                ..ALL
            }
        ),
        [7, 8, 9]
    );
    assert_eq!(
        found(
            &pair,
            Filter {
                kind: Some("load".into()),
                limit: 2,
                ..ALL
            }
        ),
        [8, 10]
    );
    assert_eq!(
        found(
            &pair,
            Filter {
                node: Some(1),
                ..ALL
            }
        ),
        [0; 0]
    );

    let retention = Duration::from_secs(1);
    pair.keepers[0].expire(pair.now, NOW_MS, retention).unwrap();
    pair.connect(true);
    pair.settle();
    pair.assert_both_have(9..=10);
}

#[test]
fn a_note_stays_text_in_a_spreadsheet() {
    let detail = serde_json::json!({ "text": "=1+1,\n\"a\"" }).to_string();
    let text = csv(&[Line::from(Entry {
        detail: detail.clone(),
        ..entry(1)
    })]);
    let rows: Vec<_> = csv::Reader::from_reader(text.as_bytes())
        .into_records()
        .map(Result::unwrap)
        .collect();
    assert_eq!((rows.len(), &rows[0][4]), (1, &*detail));
}

#[test]
fn an_entry_dated_by_a_clock_that_had_jumped_is_not_the_last_word() {
    let mut pair = Pair::new();
    for (serial, unix_ms) in [(1, NOW_MS * 2), (2, NOW_MS)] {
        let entries = vec![Entry {
            subject: "a link".into(),
            ..entry(serial)
        }];
        let report = Input::Message(REPORTER, Content::Reports(Reports { entries }));
        pair.keepers[0]
            .step(pair.now, unix_ms, vec![report])
            .unwrap();
    }
    let latest = pair.keepers[0].store().latest(0, 10).unwrap();
    assert_eq!(latest.iter().map(|it| it.serial).collect::<Vec<_>>(), [2]);
}

#[test]
fn a_wall_clock_that_jumps_ahead_ages_no_entry() {
    const YEAR_MS: i64 = 365 * 86_400_000;
    let (mut pair, day) = (Pair::new(), Duration::from_secs(86_400));
    // A day of running, with a report at its end and then a restart. Yields the entries left.
    let mut run_a_day = |serial: i64, wall_ms: i64| {
        let (keeper, end_ms) = (&mut pair.keepers[0], wall_ms + 86_400_000);
        keeper.expire(pair.now, wall_ms, day * 3).unwrap();
        keeper.expire(pair.now + day, end_ms, day * 3).unwrap();
        let reports = Content::Reports(Reports {
            entries: vec![entry(serial)],
        });
        keeper
            .step(
                pair.now + day,
                end_ms,
                vec![Input::Message(REPORTER, reports)],
            )
            .unwrap();
        pair.keepers[0] = open(&pair.folder, 0);
        pair.keepers[0].tally().entries
    };
    assert_eq!(run_a_day(1, NOW_MS), 1);
    assert_eq!(run_a_day(2, NOW_MS + YEAR_MS), 2);
    assert_eq!(run_a_day(3, NOW_MS + YEAR_MS + 86_400_000), 3);
    // The first has now been kept for three days, by any clock.
    assert_eq!(run_a_day(4, NOW_MS + YEAR_MS + 2 * 86_400_000), 3);
}

#[test]
fn a_nodes_entries_keep_their_order_although_one_was_slow_to_come() {
    let mut pair = Pair::new();
    pair.report_entries(0, vec![entry(1)]);
    pair.report_entries(
        0,
        vec![Entry {
            time_ms: 7,
            ..entry(2)
        }],
    );
    let history = pair.keepers[0].store().history(&ALL).unwrap();
    assert_eq!(
        history.iter().map(|it| it.serial).collect::<Vec<_>>(),
        [1, 2]
    );
}
