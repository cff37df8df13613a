//! A load balancer: several servers share one IPv4 address, and each client stays with its own.
//!
//! The servers have the address on their loopback, and answer no ARP for it. This app answers
//! instead, with the server that has the fewest clients. The frames then go as any others do.
//!
//!     SERVICE=10.0.0.100 SERVERS=02:00:00:00:00:02,02:00:00:00:00:03 balancer run

use std::collections::BTreeMap;
use std::env::var;
use std::error::Error;
use std::net::Ipv4Addr;
use std::process::ExitCode;

use greylag::app::*;

const ARP: u16 = 0x0806;
/// What an ARP message for IPv4 over Ethernet begins with, up to the last byte of its operation.
const ARP_START: [u8; 7] = [0, 1, 8, 0, 6, 4, 0];
const REQUEST: u8 = 1;
const REPLY: u8 = 2;
/// A record's key is this and a client's address. Its value is the server's.
const CLIENT: &[u8] = b"Client";
/// Later clients go by their addresses and are not remembered, so that forged ones cannot fill the memory.
const MOST_CLIENTS: usize = 10_000;

struct Balancer {
    forwarding: Forwarding,
    service: Ipv4Addr,
    /// How many clients each server has.
    servers: BTreeMap<Mac, usize>,
    clients: BTreeMap<Mac, Mac>,
}

impl Balancer {
    fn new(forwarding: Forwarding, service: Ipv4Addr, servers: &[Mac]) -> Self {
        let servers = servers.iter().map(|&it| (it, 0)).collect();
        Self {
            forwarding,
            service,
            servers,
            clients: BTreeMap::new(),
        }
    }

    fn assign(&mut self, client: Mac, server: Mac) {
        if let Some(count) = self.servers.get_mut(&server) {
            *count += 1;
            if let Some(before) = self.clients.insert(client, server) {
                self.servers.entry(before).and_modify(|count| *count -= 1);
            }
        }
    }

    fn server_for(&mut self, cx: &mut dyn Context, client: Mac) -> Option<Mac> {
        if let Some(&server) = self.clients.get(&client) {
            return Some(server);
        }
        if self.clients.len() >= MOST_CLIENTS {
            let index = client.to_u64() as usize % self.servers.len();
            return self.servers.keys().nth(index).copied();
        }
        let (&server, _) = self.servers.iter().min_by_key(|&(_, count)| count)?;
        self.assign(client, server);
        cx.write(&[CLIENT, &client.0].concat(), Some(server.0.into()));
        Some(server)
    }

    /// The reply, if the frame asks who has the service's address.
    fn answer(&mut self, cx: &mut dyn Context, frame: &[u8]) -> Option<Vec<u8>> {
        let frame = Ethernet::parse(frame).filter(|it| it.ethertype == ARP)?;
        let request = frame
            .payload
            .strip_prefix(&ARP_START)?
            .strip_prefix(&[REQUEST])?;
        let (asker, wanted) = (request.get(..10)?, request.get(16..20)?);
        if wanted != self.service.octets() {
            return None;
        }
        let server = self.server_for(cx, frame.src)?;
        let payload = [&ARP_START[..], &[REPLY], &server.0, wanted, asker].concat();
        let mut reply = Vec::new();
        Ethernet {
            dst: frame.src,
            src: server,
            payload: &payload,
            ..frame
        }
        .encode(&mut reply);
        Some(reply)
    }
}

impl App for Balancer {
    fn packet_in(&mut self, cx: &mut dyn Context, ingress: Place, packet: &PacketIn) -> Handled {
        if let Some(reply) = self.answer(cx, packet.data) {
            let back = ActionsBuf::new().output(ingress.port);
            cx.send(
                ingress.dpid,
                &Message::PacketOut(PacketOut::new(back.view(), &reply)),
            );
        }
        self.forwarding.packet_in(cx, ingress, packet)
    }

    fn event(&mut self, cx: &mut dyn Context, event: Event) {
        let mac = |bytes: &[u8]| bytes.try_into().ok().map(Mac);
        if let Event::Record { key, value } = event
            && let Some(client) = key.strip_prefix(CLIENT).and_then(mac)
            && let Some(server) = value.and_then(mac)
        {
            self.assign(client, server);
        }
        self.forwarding.event(cx, event);
    }

    fn forwarding(&self) -> Option<&Forwarding> {
        Some(&self.forwarding)
    }
}

fn settings() -> Result<(Ipv4Addr, Vec<Mac>), Box<dyn Error>> {
    let servers: Result<_, _> = var("SERVERS")?.split(',').map(str::parse).collect();
    Ok((var("SERVICE")?.parse()?, servers?))
}

fn main() -> ExitCode {
    match settings() {
        Ok((service, servers)) => {
            greylag::app::main(move |forwarding| Balancer::new(forwarding, service, &servers))
        }
        Err(error) => {
            eprintln!("set SERVICE to an IPv4 address, and SERVERS to MAC addresses: {error}");
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use greylag::app::testing::{Fault, HostId, Topology, World, fleet};

    use super::*;

    const SERVICE: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 100);

    fn server_of(world: &mut World, host: usize) -> Mac {
        let client = HostId(host).mac();
        let asker = [&client.0[..], &[10, 0, 0, host as u8]].concat();
        let arp = [
            &ARP_START[..],
            &[REQUEST],
            &asker,
            &[0; 6],
            &SERVICE.octets(),
        ]
        .concat();
        let request = [&Mac::BROADCAST.0[..], &client.0, &ARP.to_be_bytes(), &arp].concat();
        let mut frames = world.exchange(host, &request).into_iter();
        let (_, reply) = frames.find(|(to, _)| *to == HostId(host)).expect("a reply");
        let reply = Ethernet::parse(&reply).unwrap();
        assert_eq!(
            reply.payload[14..28],
            [&SERVICE.octets()[..], &asker].concat()
        );
        reply.src
    }

    #[test]
    fn clients_are_shared_out_and_keep_their_servers_through_a_failover() {
        let servers = [3, 4].map(|it| HostId(it).mac());
        let mut world = fleet(Topology::ring_with_chords(5), move |it| {
            Balancer::new(it, SERVICE, &servers)
        });
        assert_eq!([0, 1].map(|it| server_of(&mut world, it)), servers);

        let master = world.masters()[0];
        world.inject(&Fault::Kill(master));
        world.run_for(Duration::from_secs(15));

        assert_ne!(world.masters()[0], master);
        // A master that had forgotten would give the first to ask the first server.
        assert_eq!(server_of(&mut world, 1), servers[1]);
        assert_eq!(server_of(&mut world, 0), servers[0]);
    }
}
