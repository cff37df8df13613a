//! Bundles of FLOW_MODs, GROUP_MODs and PACKET_OUTs, which take effect together or not at all.

use super::request::Request;
use super::{Switch, check};
use crate::wire::openflow::{
    BundleAdd, BundleCommand, BundleControl, ErrorCode, ErrorMessage, FlowMod, FlowRemovedReason,
    Message, MessageType,
};

#[derive(Default)]
pub(super) struct Bundle {
    messages: Vec<Vec<u8>>,
    is_closed: bool,
}

impl Switch {
    pub(super) fn control_bundle(
        &mut self,
        request: Request,
        control: &BundleControl<'_>,
    ) -> Result<(), ErrorCode> {
        let bundles = &mut self.connection(request.connection).bundles;
        let command = match control.command {
            BundleCommand::OPEN_REQUEST => {
                if bundles.remove(&control.bundle).is_some() {
                    return Err(ErrorCode::BAD_BUNDLE_ID);
                }
                bundles.insert(control.bundle, Bundle::default());
                BundleCommand::OPEN_REPLY
            }
            BundleCommand::CLOSE_REQUEST => {
                let bundle = bundles
                    .get_mut(&control.bundle)
                    .ok_or(ErrorCode::BAD_BUNDLE_ID)?;
                if std::mem::replace(&mut bundle.is_closed, true) {
                    bundles.remove(&control.bundle);
                    return Err(ErrorCode::BUNDLE_CLOSED);
                }
                BundleCommand::CLOSE_REPLY
            }
            BundleCommand::COMMIT_REQUEST => {
                let bundle = bundles
                    .remove(&control.bundle)
                    .ok_or(ErrorCode::BAD_BUNDLE_ID)?;
                self.commit(request, &bundle)?;
                BundleCommand::COMMIT_REPLY
            }
            BundleCommand::DISCARD_REQUEST => {
                bundles
                    .remove(&control.bundle)
                    .ok_or(ErrorCode::BAD_BUNDLE_ID)?;
                BundleCommand::DISCARD_REPLY
            }
            _ => return Err(ErrorCode::BAD_TYPE),
        };
        let reply = BundleControl {
            command,
            flags: 0,
            properties: &[],
            ..*control
        };
        self.reply(request, &Message::BundleControl(reply));
        Ok(())
    }

    /// Opens the bundle if need be. A message that is refused here leaves the bundle usable.
    pub(super) fn add_to_bundle(
        &mut self,
        request: Request,
        add: &BundleAdd<'_>,
    ) -> Result<(), ErrorCode> {
        match Message::decode(add.message) {
            Ok((header, _)) if header.version != request.version => {
                return Err(ErrorCode::BAD_VERSION);
            }
            Ok((header, _)) if header.xid != request.xid => return Err(ErrorCode::BUNDLE_BAD_XID),
            Ok((_, Message::FlowMod(change))) => {
                check::flow_mod(&change, self.config.tables).map(drop)?
            }
            Ok((_, Message::PacketOut(packet))) => check::packet_out(&packet)?,
            Ok((
                _,
                Message::Other {
                    kind: MessageType::GROUP_MOD,
                    body,
                },
            )) => check::group_mod(body).map(drop)?,
            Ok(_) => return Err(ErrorCode::BUNDLE_UNSUPPORTED),
            Err(_) => return Err(ErrorCode::BAD_LENGTH),
        }
        let bundles = &mut self.connection(request.connection).bundles;
        let bundle = bundles.entry(add.bundle).or_default();
        if bundle.is_closed {
            bundles.remove(&add.bundle);
            return Err(ErrorCode::BUNDLE_CLOSED);
        }
        bundle.messages.push(add.message.to_vec());
        Ok(())
    }

    fn commit(&mut self, request: Request, bundle: &Bundle) -> Result<(), ErrorCode> {
        let messages = || {
            bundle.messages.iter().map(|bytes| {
                (
                    bytes,
                    Message::decode(bytes).expect("it decoded when it was added"),
                )
            })
        };
        // Copying the tables is dear, and few bundles can still fail.
        let can_fail = self.config.table_size.is_some()
            || messages().any(|(_, (_, message))| match message {
                Message::FlowMod(change) => {
                    change.flags & FlowMod::CHECK_OVERLAP != 0
                        || self.check_references(&change).is_err()
                }
                Message::PacketOut(_) => false,
                _ => true,
            });
        let before = can_fail.then(|| (self.tables.clone(), self.groups.clone()));

        let mut deletions = Vec::new();
        for (bytes, (header, message)) in messages() {
            let (outcome, reason) = match message {
                Message::FlowMod(change) => (
                    self.change_flows(request.now, &change),
                    FlowRemovedReason::DELETE,
                ),
                Message::Other { body, .. } => {
                    (self.change_group(body), FlowRemovedReason::GROUP_DELETE)
                }
                _ => continue,
            };
            match outcome {
                Ok(deleted) => deletions.push((deleted, reason)),
                Err(code) => {
                    (self.tables, self.groups) = before.expect("every way to fail was foreseen");
                    let (error, xid) = (ErrorMessage::refusing(code, bytes), header.xid);
                    self.reply(Request { xid, ..request }, &Message::Error(error));
                    return Err(ErrorCode::BUNDLE_MESSAGE_FAILED);
                }
            }
        }
        for (deleted, reason) in deletions {
            self.report_deleted(request.now, &deleted, reason);
        }
        for (_, (_, message)) in messages() {
            if let Message::PacketOut(packet) = message {
                self.packet_out(request.now, &packet);
            }
        }
        Ok(())
    }
}
