//! Past a limit the refusal is counted, and those already served carry on.

use std::io::Write;
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::process::Command;
use std::{fs, thread};

use greylag::daemon::raise_descriptor_limit;
use greylag::lab::drill::process::Process;
use greylag::lab::switch::Config;
use greylag::wire::openflow::Dpid;

use crate::folder::Folder;
use crate::nodes::{GREYLAG, Single};
use crate::raw::Raw;
use crate::switches::{Switches, one_switch};
use crate::web::get;

fn idle(address: SocketAddr, count: usize) -> Vec<TcpStream> {
    raise_descriptor_limit().unwrap();
    (0..count)
        .map(|_| TcpStream::connect(address).unwrap())
        .collect()
}

#[test]
fn the_oldest_unfinished_handshakes_make_way_for_a_switch() {
    let (node, switches) = (Single::start(), Switches::one());
    let mut oldest = Raw::connect(node.openflow());
    oldest.read().unwrap();
    let _idle = idle(node.openflow(), 1100);
    node.serve(&switches);
    oldest.read_until_closed();
    node.logged("others wait");
    let metrics = get(node.http(), "/metrics").into_body();
    assert!(
        metrics.contains(r#"greylag_over_limit_total{limit="handshakes"} 78"#),
        "{metrics}"
    );
}

#[test]
fn what_is_too_large_is_refused_and_counted() {
    let folder = Folder::new(2);
    let _node = folder.start(1);
    let (http, filler) = (folder.http(1), " ".repeat(3 << 20));
    let put = format!(
        "PUT /api/v1/rules/r HTTP/1.1\r\nHost: {http}\r\nContent-Type: application/json\r\n"
    );
    let mut sockets = Vec::new();
    for (address, bytes) in [
        (folder.peer(1), (1_u32 << 20 | 1).to_be_bytes().to_vec()),
        (http, format!("{put}X-Long: x{filler}x\r\n\r\n").into()),
        (
            http,
            format!("{put}Content-Length: {}\r\n\r\n{filler}", filler.len()).into(),
        ),
    ] {
        let mut socket = TcpStream::connect(address).unwrap();
        // The node need not read it all.
        let _ = socket.write_all(&bytes);
        sockets.push(socket);
    }
    folder.wait_until(1, "three refusals", |it| {
        (it.over_limit.peer_message, it.over_limit.http_request) == (1, 2)
    });
}

fn peak_kibibytes(node: &Process) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", node.id())).unwrap();
    let (_, rest) = status.split_once("VmHWM:").unwrap();
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn unfinished_bodies_on_every_connection_take_little_memory() {
    let node = Single::start();
    let head = format!(
        "PUT /api/v1/rules/r HTTP/1.1\r\nHost: {}\r\nContent-Type: application/json\r\n\
         Content-Length: 2000000\r\n\r\n",
        node.http()
    );
    let request = head + &" ".repeat(1_999_999);
    let mut sockets = idle(node.http(), 500);
    for socket in &mut sockets {
        // The node need not read it all.
        let _ = socket.write_all(request.as_bytes());
    }
    node.serve(&Switches::one());
    assert!(peak_kibibytes(&node.process) < 256 << 10);
}

#[test]
fn full_load_idle_connections_and_garbage_move_no_master_and_drop_no_switch() {
    // The load's own switches are numbered from 1.
    let switches = Switches::start(one_switch(Config::new(Dpid(1 << 40))));
    let mut folder = Folder::new(3);
    // Past its capacity, a master rightly shares its load out.
    folder.capacity = 1e9;
    let mut nodes = vec![folder.start(1)];
    folder.serve(1, &switches);
    nodes.extend([2, 3].map(|id| folder.start(id)));
    [2, 3]
        .into_iter()
        .for_each(|id| switches.driver.attach(folder.openflow(id)));
    let before = folder.wait_until(1, "a fleet", |it| it.members.len() == 3);
    let ports = [1, 2, 3]
        .map(|id| [folder.openflow(id), folder.peer(id), folder.http(id)])
        .concat();
    let _idle: Vec<_> = ports.iter().map(|&it| idle(it, 200)).collect();

    let load = thread::scope(|scope| {
        let words = format!(
            "bench flows --duration 2s --json --controller {}",
            folder.openflow(1)
        );
        let load = scope.spawn(move || {
            Command::new(GREYLAG)
                .args(words.split(' '))
                .output()
                .unwrap()
        });
        let (mut random, datagrams) = (
            fastrand::Rng::with_seed(1),
            UdpSocket::bind("127.0.0.1:0").unwrap(),
        );
        for port in ports
            .iter()
            .cycle()
            .take_while(|_| !load.is_finished())
            .take(9000)
        {
            let garbage: Vec<_> = (0..random.usize(1..2000)).map(|_| random.u8(..)).collect();
            let _ = datagrams.send_to(&garbage, port);
            let _ = TcpStream::connect(port).unwrap().write_all(&garbage);
        }
        load.join().unwrap()
    });
    assert!(load.status.success(), "{load:?}");
    switches.assert_forwards(1);
    assert_eq!(switches.claims(), 1);
    for (id, node) in (1..).zip(&nodes) {
        let after = folder.status(id);
        assert_eq!((after.master, after.term), (before.master, before.term));
        assert!(peak_kibibytes(node) < 256 << 10);
    }
}
