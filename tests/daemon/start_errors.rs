//! A node that cannot start says why, in one line, and exits with 1.

use std::net::{TcpListener, UdpSocket};

use greylag::lab::drill::process::Port;

use crate::nodes::{launch, refusal};

struct Ports {
    openflow: Port,
    peer: Port,
    http: Port,
}

impl Ports {
    fn reserve() -> Self {
        let [openflow, peer, http] = [(); 3].map(|()| Port::reserve().unwrap());
        Self {
            openflow,
            peer,
            http,
        }
    }

    fn fleet_file(&self) -> String {
        format!(
            "[[node]]\nid = 1\nopenflow = \"{}\"\npeer = \"{}\"\nhttp = \"{}\"\ncapacity = 1000\n",
            self.openflow.address, self.peer.address, self.http.address
        )
    }

    fn assert_in_use(&self, port: &Port, purpose: &str) {
        let error = refusal(launch(Some(&self.fleet_file()), &["--node", "1"]));
        for piece in [purpose, &port.address.to_string(), "in use"] {
            assert!(error.contains(piece), "{piece:?} is not in {error}");
        }
    }
}

#[test]
fn a_wrong_fleet_file() {
    let file = Ports::reserve().fleet_file().replace("capacity", "capcity");
    let error = refusal(launch(Some(&file), &["--node", "1"]));
    for piece in ["line 6", "capcity", "capacity"] {
        assert!(error.contains(piece), "{piece:?} is not in {error}");
    }
}

#[test]
fn a_missing_fleet_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fleet.toml");
    let path = path.to_str().unwrap();
    let error = refusal(launch(None, &["--config", path, "--node", "1"]));
    assert!(
        error.contains(path) && error.contains("No such file"),
        "{error}"
    );
}

#[test]
fn an_unknown_node() {
    let file = Ports::reserve().fleet_file();
    let error = refusal(launch(Some(&file), &["--node", "9"]));
    assert!(error.contains("no node 9; its nodes are 1"), "{error}");
}

#[test]
fn a_tcp_port_in_use() {
    let ports = Ports::reserve();
    for (port, purpose) in [
        (&ports.openflow, "switches"),
        (&ports.peer, "peers"),
        (&ports.http, "HTTP"),
    ] {
        let _other = TcpListener::bind(port.address).unwrap();
        ports.assert_in_use(port, purpose);
    }
}

#[test]
fn the_peer_port_in_use_for_udp() {
    let ports = Ports::reserve();
    let _other = UdpSocket::bind(ports.peer.address).unwrap();
    ports.assert_in_use(&ports.peer, "peers");
}
