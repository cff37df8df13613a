//! Bundles of FLOW_MODs and PACKET_OUTs, which take effect together or not at all.

use super::request::Request;
use super::{Switch, check};
use crate::wire::openflow::{
    BundleAdd, BundleCommand, BundleControl, ErrorCode, ErrorMessage, FlowMod, Message,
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
            || messages().any(|(_, (_, message))| {
                matches!(message, Message::FlowMod(change) if change.flags & FlowMod::CHECK_OVERLAP != 0)
            });
        let before = can_fail.then(|| self.tables.clone());

        let mut deleted = Vec::new();
        for (bytes, (header, message)) in messages() {
            let Message::FlowMod(change) = message else {
                continue;
            };
            let pattern = check::flow_mod(&change, self.config.tables)?;
            if let Err(code) = self.tables.apply(
                request.now,
                &change,
                pattern,
                self.config.table_size,
                &mut deleted,
            ) {
                self.tables =
                    before.expect("only a full table or an overlap fails a checked FLOW_MOD");
                let error = Message::Error(ErrorMessage::refusing(code, bytes));
                self.reply(
                    Request {
                        xid: header.xid,
                        ..request
                    },
                    &error,
                );
                return Err(ErrorCode::BUNDLE_MESSAGE_FAILED);
            }
        }
        self.report_deleted(request.now, &deleted);
        for (_, (_, message)) in messages() {
            if let Message::PacketOut(packet) = message {
                self.packet_out(request.now, &packet);
            }
        }
        Ok(())
    }
}
