//! What the switch does with each message from a controller.

use std::time::Instant;

use super::key::Pattern;
use super::{ConnectionId, Flow, Switch, check, describe_port};
use crate::wire::openflow::{
    Desc, ErrorCode, ErrorMessage, Features, FlowMod, FlowRemovedReason, FlowStatsRequest, Header,
    List, Message, MessageType, Meter, PortNo, Role, RoleMessage, StatisticsRequest, SwitchConfig,
    Version,
};

const CAPABILITY_FLOW_STATS: u32 = 1;
const CAPABILITY_PORT_STATS: u32 = 4;

/// A message being handled: when it came, and where its answer goes.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub now: Instant,
    pub connection: ConnectionId,
    pub version: Version,
    pub xid: u32,
}

impl Switch {
    pub(super) fn handle_message(&mut self, now: Instant, connection: ConnectionId, bytes: &[u8]) {
        let Some(version) = self.connection(connection).version else {
            return self.handle_hello(now, connection, bytes);
        };
        let header = Header::decode(bytes).expect("a framed message has a header");
        let request = Request {
            now,
            connection,
            version,
            xid: header.xid,
        };
        let outcome = match Message::decode(bytes) {
            Ok((_, Message::Hello(_) | Message::Error(_) | Message::EchoReply(_))) => Ok(()),
            Ok((_, Message::EchoRequest(payload))) => {
                let echoed = Request {
                    version: header.version,
                    ..request
                };
                return self.reply(echoed, &Message::EchoReply(payload));
            }
            _ if header.version != version => Err(ErrorCode::BAD_VERSION),
            Ok((_, message)) => self.serve(request, &message),
            Err(_) if header.kind == MessageType::ROLE_REQUEST && header.length == 24 => {
                Err(ErrorCode::BAD_ROLE)
            }
            Err(_) => Err(ErrorCode::BAD_LENGTH),
        };
        if let Err(code) = outcome {
            self.reply(
                request,
                &Message::Error(ErrorMessage::refusing(code, bytes)),
            );
        }
    }

    fn handle_hello(&mut self, now: Instant, connection: ConnectionId, bytes: &[u8]) {
        let mut version = self.highest_version();
        if let Ok((header, Message::Hello(hello))) = Message::decode(bytes) {
            if let Some(agreed) = hello.negotiate(header.version, self.config.versions) {
                self.connection(connection).version = Some(agreed);
                return;
            }
            version = version.min(header.version);
        }
        let text = format!("this switch speaks OpenFlow {}", self.config.versions);
        let error = ErrorMessage {
            code: ErrorCode::HELLO_INCOMPATIBLE,
            data: text.as_bytes(),
        };
        self.reply(
            Request {
                now,
                connection,
                version,
                xid: 0,
            },
            &Message::Error(error),
        );
        self.close(connection);
    }

    pub(super) fn reply(&mut self, to: Request, message: &Message<'_>) {
        self.connections[&to.connection].send(&mut self.outputs, to.version, to.xid, message);
    }

    fn serve(&mut self, request: Request, message: &Message<'_>) -> Result<(), ErrorCode> {
        let connection = self.connection(request.connection);
        if connection.role == Role::Slave && is_write(message) {
            return Err(ErrorCode::IS_SLAVE);
        }
        match message {
            Message::SetConfig(config) => connection.miss_send_len = config.miss_send_len,
            Message::GetConfigRequest => {
                let config = SwitchConfig {
                    flags: 0,
                    miss_send_len: connection.miss_send_len,
                };
                self.reply(request, &Message::GetConfigReply(config));
            }
            Message::SetAsync(change) => connection.set_async(change),
            Message::GetAsyncRequest => {
                let wanted = connection.wanted;
                self.reply(request, &Message::GetAsyncReply(wanted));
            }
            Message::FeaturesRequest => {
                self.reply(request, &Message::FeaturesReply(self.features()))
            }
            Message::BarrierRequest => self.reply(request, &Message::BarrierReply),
            Message::DescRequest => self.reply(request, &Message::DescReply(description())),
            Message::PortDescRequest => self.report_ports(request),
            Message::FlowStatsRequest(filter) => self.report_flows(request, filter)?,
            Message::RoleRequest(claim) => self.change_role(request, *claim)?,
            Message::FlowMod(change) => {
                let deleted = self.change_flows(request.now, change)?;
                self.report_deleted(request.now, &deleted, FlowRemovedReason::DELETE);
            }
            Message::Other {
                kind: MessageType::GROUP_MOD,
                body,
            } => {
                let deleted = self.change_group(body)?;
                self.report_deleted(request.now, &deleted, FlowRemovedReason::GROUP_DELETE);
            }
            Message::Other {
                kind: MessageType::METER_MOD,
                body,
            } => self.change_meter(request.now, body)?,
            Message::PacketOut(packet) => {
                check::packet_out(packet)?;
                self.check_groups(packet.actions)?;
                self.packet_out(request.now, packet);
            }
            Message::BundleControl(control) => self.control_bundle(request, control)?,
            Message::BundleAdd(add) => self.add_to_bundle(request, add)?,
            Message::Other {
                kind: MessageType::MULTIPART_REQUEST,
                body,
            } => self.report_statistics(request, body)?,
            Message::Other {
                kind: MessageType::EXPERIMENTER,
                ..
            } => return Err(ErrorCode::BAD_EXPERIMENTER),
            _ => return Err(ErrorCode::BAD_TYPE),
        }
        Ok(())
    }

    fn features(&self) -> Features {
        Features {
            dpid: self.config.dpid,
            tables: self.config.tables,
            capabilities: CAPABILITY_FLOW_STATS | CAPABILITY_PORT_STATS,
            ..Features::default()
        }
    }

    fn change_role(&mut self, request: Request, claim: RoleMessage) -> Result<(), ErrorCode> {
        let present = self.connection(request.connection).role;
        let reply = self.fence.admit(present, claim)?;
        if claim.role == Role::Master
            && let Some(deposed) = self.master().filter(|&master| master != request.connection)
        {
            let connection = self.connection(deposed);
            connection.role = Role::Slave;
            let version = connection.version.expect("a master has said hello");
            let to = Request {
                connection: deposed,
                version,
                xid: 0,
                ..request
            };
            self.reply(to, &self.fence.deposition());
        }
        self.connection(request.connection).role = reply.role;
        self.reply(request, &Message::RoleReply(reply));
        Ok(())
    }

    /// Carries out a FLOW_MOD, and returns the flows that it deleted.
    pub(super) fn change_flows(
        &mut self,
        now: Instant,
        change: &FlowMod<'_>,
    ) -> Result<Vec<Flow>, ErrorCode> {
        let pattern = check::flow_mod(change, self.config.tables)?;
        self.check_references(change)?;
        let mut deleted = Vec::new();
        self.tables
            .apply(now, change, pattern, self.config.table_size, &mut deleted)?;
        Ok(deleted)
    }

    pub(super) fn report_deleted(
        &mut self,
        now: Instant,
        deleted: &[Flow],
        reason: FlowRemovedReason,
    ) {
        self.flows_deleted += deleted.len() as u64;
        for flow in deleted {
            self.report_removed(now, flow, reason);
        }
    }

    fn report_statistics(&mut self, to: Request, body: &[u8]) -> Result<(), ErrorCode> {
        let asked = StatisticsRequest::decode(body).map_err(|_| ErrorCode::BAD_LENGTH)?;
        let asked = asked.ok_or(ErrorCode::BAD_MULTIPART)?;
        let entries: Vec<_> = match asked {
            StatisticsRequest::Ports(wanted) => (self.ports.iter())
                .filter(|(port, _)| wanted == PortNo::ANY || wanted == **port)
                .map(|(&port, state)| state.counters.entry(to.version, port))
                .collect(),
            StatisticsRequest::Groups => self.groups.values().map(|it| it.entry()).collect(),
            StatisticsRequest::Meters(id) if id != Meter::EVERY && !self.meters.contains(id) => {
                return Err(ErrorCode::UNKNOWN_METER);
            }
            StatisticsRequest::Meters(wanted) => (self.meters.iter())
                .filter(|meter| wanted == Meter::EVERY || wanted == meter.id)
                .map(Meter::entry)
                .collect(),
        };
        for body in &asked.replies(entries) {
            let kind = MessageType::MULTIPART_REPLY;
            self.reply(to, &Message::Other { kind, body });
        }
        Ok(())
    }

    fn report_flows(
        &mut self,
        to: Request,
        filter: &FlowStatsRequest<'_>,
    ) -> Result<(), ErrorCode> {
        let pattern = Pattern::of_match(filter.fields)?;
        check::table_filter(filter.table, self.config.tables)?;
        let flows: Vec<_> = self
            .tables
            .matching(filter, &pattern)
            .map(|flow| flow.stats(to.now))
            .collect();
        for (flows, more) in List::parts(to.version, &flows) {
            let part = Message::FlowStatsReply { flows, more };
            self.connections[&to.connection].send(&mut self.outputs, to.version, to.xid, &part);
        }
        Ok(())
    }

    fn report_ports(&mut self, to: Request) {
        let named: Vec<_> = self
            .ports()
            .map(|(port, is_up)| (port, is_up, self.port_name(port)))
            .collect();
        let dpid = self.config.dpid;
        let ports: Vec<_> = named
            .iter()
            .map(|(port, is_up, name)| describe_port(dpid, *port, name, *is_up))
            .collect();
        for (ports, more) in List::parts(to.version, &ports) {
            self.reply(to, &Message::PortDescReply { ports, more });
        }
    }
}

pub fn is_write(message: &Message<'_>) -> bool {
    matches!(
        message,
        Message::FlowMod(_)
            | Message::PacketOut(_)
            | Message::BundleControl(_)
            | Message::BundleAdd(_)
            | Message::Other {
                kind: MessageType::GROUP_MOD
                    | MessageType::PORT_MOD
                    | MessageType::TABLE_MOD
                    | MessageType::METER_MOD,
                ..
            }
    )
}

fn description() -> Desc<'static> {
    Desc {
        manufacturer: "Greylag".into(),
        hardware: "Emulated switch".into(),
        software: env!("CARGO_PKG_VERSION").into(),
        ..Desc::default()
    }
}
