//! Tells a neighbour's fresh messages from replayed ones, with no shared clock and nothing on disk.

use crate::wire::peer::proto::Envelope;

/// Remembers which of the latest sequence numbers have come.
#[derive(Clone, Copy, Debug, Default)]
struct Window {
    highest: u64,
    /// Bit n stands for `highest - n`.
    seen: u128,
}

impl Window {
    fn admit(&mut self, sequence: u64) -> bool {
        let distance = u32::try_from(sequence.abs_diff(self.highest)).unwrap_or(u32::MAX);
        if sequence > self.highest {
            self.seen = self.seen.checked_shl(distance).unwrap_or(0) | 1;
            self.highest = sequence;
            return true;
        }
        let unseen = 1_u128.checked_shl(distance).unwrap_or(0) & !self.seen;
        self.seen |= unseen;
        unseen != 0
    }
}

/// What is known of a neighbour's present run.
#[derive(Clone, Copy, Debug)]
struct Run {
    boot: u64,
    /// The neighbour's stamp on the ack that proved the run. Anything older may be a replay.
    floor: u64,
    /// Our own stamp at that moment. Only a later run can answer a later hello.
    proved_at: u64,
    datagrams: Window,
    streamed: Window,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Fresh,
    /// Fresh, and the first message of a new run of the neighbour.
    NewRun,
    /// From a run that has not answered a hello of ours, so it may be a recording.
    Unproved,
    Replayed,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ReplayGuard(Option<Run>);

impl ReplayGuard {
    /// Whether this is the neighbour's run that was last proved.
    pub fn trusts(&self, boot: u64) -> bool {
        self.0.is_some_and(|run| run.boot == boot)
    }

    /// `answers` is the stamp of the recent hello of ours that the envelope acknowledges, if any.
    pub fn judge(&mut self, envelope: &Envelope, answers: Option<u64>, stamp: u64) -> Verdict {
        let known = self.trusts(envelope.boot);
        let proves = |hello| self.0.is_none_or(|run| hello > run.proved_at);
        let new_run = !known && answers.is_some_and(proves);
        if new_run {
            self.0 = Some(Run {
                boot: envelope.boot,
                floor: envelope.stamp,
                proved_at: stamp,
                datagrams: Window::default(),
                streamed: Window::default(),
            });
        }
        let Some(run) = self.0.as_mut().filter(|_| known || new_run) else {
            return Verdict::Unproved;
        };
        let window = match envelope.streamed {
            true => &mut run.streamed,
            false => &mut run.datagrams,
        };
        if envelope.stamp < run.floor || !window.admit(envelope.sequence) {
            Verdict::Replayed
        } else if new_run {
            Verdict::NewRun
        } else {
            Verdict::Fresh
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    fn envelope(boot: u64, sequence: u64) -> Envelope {
        Envelope {
            boot,
            sequence,
            stamp: sequence,
            ..Envelope::default()
        }
    }

    #[test]
    fn a_message_counts_once_in_any_order() {
        let mut guard = ReplayGuard::default();
        assert_eq!(guard.judge(&envelope(7, 9), None, 1), Unproved);
        assert_eq!(guard.judge(&envelope(7, 10), Some(1), 2), NewRun);
        let verdicts = [13, 11, 13, 11, 10, 9, 500, 12]
            .map(|sequence| guard.judge(&envelope(7, sequence), None, 3));
        let expected = [
            Fresh, Fresh, Replayed, Replayed, Replayed, Replayed, Fresh, Replayed,
        ];
        assert_eq!(verdicts, expected);
    }

    #[test]
    fn a_recording_of_an_earlier_run_does_not_bring_it_back() {
        let mut guard = ReplayGuard::default();
        assert_eq!(guard.judge(&envelope(7, 1), Some(1), 2), NewRun);
        assert_eq!(guard.judge(&envelope(8, 1), Some(3), 4), NewRun);
        assert_eq!(guard.judge(&envelope(7, 1), Some(1), 5), Unproved);
        assert_eq!(guard.judge(&envelope(8, 2), None, 6), Fresh);
    }
}
