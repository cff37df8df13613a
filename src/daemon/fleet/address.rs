//! Socket addresses: reading them, and telling whether two can both be listened on.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

/// Reads `HOST:PORT`. Of a name's addresses it takes the lowest, IPv4 first, so that nodes agree
/// whatever order their resolvers answer in.
pub(super) fn resolve(text: &str) -> Result<SocketAddr, String> {
    let malformed = || {
        format!("expected HOST:PORT, such as \"127.0.0.1:6701\" or \"[::1]:6701\", not {text:?}")
    };
    let (host, port) = text.rsplit_once(':').ok_or_else(malformed)?;
    let bracketed = host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'));
    if host.is_empty() || (bracketed.is_none() && host.contains([':', '/', ' ', '['])) {
        return Err(malformed());
    }
    let port = port.parse().ok().filter(|&port: &u16| port != 0);
    let port = port.ok_or_else(|| format!("the port in {text:?} is not from 1 to 65535"))?;

    // The resolver would read "10.0.1" as 10.0.0.1, and "10.0.0.010" as 10.0.0.8.
    let numeric = host
        .bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b'.');
    if numeric && host.parse::<Ipv4Addr>().is_err() {
        return Err(format!("{host:?} is not an IPv4 address"));
    }
    let mut address = (bracketed.unwrap_or(host), port)
        .to_socket_addrs()
        .map_err(|error| format!("cannot resolve {host:?}: {error}"))?
        .min()
        .ok_or_else(|| format!("{host:?} has no address"))?;
    address.set_ip(address.ip().to_canonical());
    Ok(address)
}

/// Reads an address that others must connect to, so it has to name one machine.
pub(super) fn resolve_reachable(text: &str) -> Result<SocketAddr, String> {
    let address = resolve(text)?;
    let ip = address.ip();
    if ip.is_unspecified() || ip.is_multicast() || ip == Ipv4Addr::BROADCAST {
        return Err(format!(
            "other nodes cannot connect to {ip}; give the machine's own address"
        ));
    }
    Ok(address)
}

/// Reads `tcp:HOST:PORT` or `ssl:HOST:PORT`, the way Open vSwitch writes a target. True for the latter.
pub(super) fn resolve_dial(text: &str) -> Result<(SocketAddr, bool), String> {
    match text.split_once(':') {
        Some((scheme @ ("tcp" | "ssl"), address)) if address.contains(':') => {
            Ok((resolve_reachable(address)?, scheme == "ssl"))
        }
        _ => Err(format!(
            "expected \"tcp:HOST:PORT\" or \"ssl:HOST:PORT\", not {text:?}"
        )),
    }
}

pub fn resolve_relay(text: &str) -> Result<SocketAddr, String> {
    resolve_reachable(text.strip_prefix("tcp:").unwrap_or(text))
}

/// Reads an address to listen at, which may begin with either of two schemes. True for the second.
pub(super) fn resolve_listener(
    text: &str,
    schemes: [&str; 2],
) -> Result<(SocketAddr, bool), String> {
    let [plain, secure] = schemes.map(|it| text.strip_prefix(it).filter(|rest| rest.contains(':')));
    let address = secure.or(plain).map_or(text, |it| it.trim_end_matches('/'));
    Ok((resolve(address)?, secure.is_some()))
}

/// An address that something listens on, on the machine that has the address `machine`.
#[derive(Clone, Copy)]
pub(super) struct Listener {
    pub address: SocketAddr,
    pub machine: IpAddr,
}

impl Listener {
    pub fn clashes_with(self, other: Self) -> bool {
        let (a, b) = (self.address.ip(), other.address.ip());
        let same_machine = self.machine == other.machine
            || (self.machine.is_loopback() && other.machine.is_loopback());
        let overlap = if same_machine {
            covers(a, b) || covers(b, a)
        } else {
            a == b && !a.is_loopback() && !a.is_unspecified()
        };
        overlap && self.address.port() == other.address.port()
    }
}

/// Whether listening on `wide` takes `narrow` too. The IPv6 wildcard takes IPv4 as well.
fn covers(wide: IpAddr, narrow: IpAddr) -> bool {
    wide == narrow || (wide.is_unspecified() && (wide.is_ipv6() || narrow.is_ipv4()))
}
