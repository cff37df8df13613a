//! Rewrites kept FLOW_MODs for a group or a meter that has since been deleted.
//!
//! A switch removes the flows that use it at that moment. So a flow's fate hangs on the last message
//! that gave it instructions, and no message may name what will be missing at the takeover.

use std::collections::HashMap;
use std::time::Instant;

use crate::wire::openflow::{FlowCommand, FlowMod, Instructions, Message};

/// The modifications that follow some point, each with its place in the list.
#[derive(Default)]
struct Later<'a> {
    strict: HashMap<Identity<'a>, Vec<(usize, FlowMod<'a>)>>,
    loose: Vec<(usize, FlowMod<'a>)>,
}

/// A flow's table, priority and fields, in whatever order they were written.
type Identity<'a> = (u8, u16, Vec<(u32, &'a [u8], Option<&'a [u8]>)>);

fn identity<'a>(flow: &FlowMod<'a>) -> Identity<'a> {
    let fields = flow.fields.iter().map(|it| (it.id.0, it.value, it.mask));
    let mut fields: Vec<_> = fields.collect();
    fields.sort_unstable();
    (flow.table, flow.priority, fields)
}

impl<'a> Later<'a> {
    /// Takes them from the last to the first.
    fn note(&mut self, place: usize, flow: FlowMod<'a>) {
        let list = match flow.command {
            FlowCommand::MODIFY => &mut self.loose,
            FlowCommand::MODIFY_STRICT => self.strict.entry(identity(&flow)).or_default(),
            _ => return,
        };
        list.push((place, flow));
    }

    fn last_change(&self, flow: &FlowMod<'a>) -> Option<&FlowMod<'a>> {
        let selects = |(_, change): &&(usize, FlowMod)| {
            change.table == flow.table
                && (change.cookie ^ flow.cookie) & change.cookie_mask == 0
                && change.fields.covers(flow.fields)
        };
        let strict = Some(&self.strict).filter(|it| !it.is_empty());
        let strict = strict.and_then(|it| it.get(&identity(flow)));
        let lists = strict.into_iter().chain([&self.loose]);
        let last = lists.filter_map(|it| it.iter().find(selects));
        last.max_by_key(|(place, _)| place).map(|(_, it)| it)
    }
}

/// Yields whether any ADD has become a deletion, as it must so that no earlier flow shows through.
pub fn remove_users(flows: &mut Vec<(Vec<u8>, Instant)>, uses: impl Fn(&FlowMod) -> bool) -> bool {
    let (mut later, mut later_users) = (Later::default(), Later::default());
    let (mut rewritten, mut has_deleted) = (Vec::new(), false);
    for (place, (bytes, _)) in flows.iter().enumerate().rev() {
        let Ok((header, Message::FlowMod(flow))) = Message::decode(bytes) else {
            continue;
        };
        if flow.command != FlowCommand::ADD {
            later.note(place, flow);
            if uses(&flow) {
                later_users.note(place, flow);
                rewritten.push((place, Vec::new()));
            }
            continue;
        }
        // Most flows never use it, and are spared the longer search.
        if !uses(&flow) && later_users.last_change(&flow).is_none() {
            continue;
        }
        let new = if uses(later.last_change(&flow).unwrap_or(&flow)) {
            has_deleted = true;
            FlowMod {
                command: FlowCommand::DELETE_STRICT,
                table: flow.table,
                priority: flow.priority,
                ..FlowMod::delete(flow.fields)
            }
        } else {
            // A later change gives it its instructions.
            FlowMod {
                instructions: Instructions::NONE,
                ..flow
            }
        };
        let bytes = Message::FlowMod(new).to_vec(header.version, header.xid);
        rewritten.push((place, bytes.expect("it is no longer than it was")));
    }
    for (place, bytes) in rewritten {
        flows[place].0 = bytes;
    }
    flows.retain(|(bytes, _)| !bytes.is_empty());
    has_deleted
}
