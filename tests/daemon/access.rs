//! Who may use the API, and what it never shows.

use std::io::{BufRead, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::process::Command;

use greylag::daemon::client::Client;
use greylag::daemon::raise_descriptor_limit;

use crate::folder::Folder;
use crate::nodes::{Single, refusal};
use crate::support::{program, wait_for};
use crate::switches::Switches;
use crate::web::{get, greylag, request};

const TOKEN: &str = "token-0123456789abcdef";
const KEY: &str = "key-0123456789abcdef";

#[test]
fn on_loopback_only_the_fleets_own_pages_may_ask() {
    let folder = Folder::new(2);
    let _nodes = [1, 2].map(|id| folder.start(id));
    let (own, other) = (folder.http(1), folder.http(2));
    let ask = |method, headers: &[_]| request(method, own, "/api/v1/status", headers, "");
    for origin in [
        format!("http://{own}"),
        format!("http://{other}"),
        format!("http://localhost:{}", other.port()),
    ] {
        let headers = [("origin", &*origin)];
        let response = wait_for("the nodes to meet", || {
            Some(request("GET", own, "/api/v1/status", &headers, ""))
                .filter(|it| it.status() == 200)
        });
        assert_eq!(response.headers()["access-control-allow-origin"], origin);
        assert_eq!(
            request("OPTIONS", own, "/api/v1/handover", &headers, "").status(),
            204
        );
    }
    for header in [
        ("origin", "http://example.org"),
        ("origin", "null"),
        ("origin", "http://127.0.0.1:1"),
        ("host", "example.org"),
    ] {
        let response = ask("GET", &[header]);
        assert_eq!(response.status(), 403, "{header:?}");
        let write = request(
            "PUT",
            own,
            "/api/v1/rules/all",
            &[header],
            r#"{"action": "drop"}"#,
        );
        assert_eq!(write.status(), 403, "{header:?}");
    }
    assert_eq!(
        ask("OPTIONS", &[("origin", "http://example.org")]).status(),
        403
    );
    assert_eq!(get(own, "/api/v1/rules").body(), "[]");
}

#[test]
fn off_loopback_it_does_not_start_without_a_token() {
    let log = refusal(crate::nodes::launch(None, &["--http", "0.0.0.0:9653"]));
    assert!(
        log.contains("0.0.0.0:9653 is not loopback, so the API needs a --token-file"),
        "{log}"
    );
}

#[test]
fn the_token_opens_the_api_under_any_name_and_no_secret_is_shown() {
    let mut folder = Folder::new(1);
    folder.write("token", &format!("\u{feff}{TOKEN}\r\n"));
    folder.write("key", KEY);
    folder.cluster = "token_file = 'token'\nkey_file = 'key'".into();
    let (node, http) = (folder.start(1), folder.http(1));
    for (given, code) in [(TOKEN, 200), (&TOKEN[..16], 403), ("", 403)] {
        let headers = [
            ("host", "example.org"),
            ("authorization", &format!("Bearer {given}")),
        ];
        assert_eq!(
            request("GET", http, "/metrics", &headers, "").status(),
            code
        );
    }
    let proxied = request(
        "GET",
        http,
        "/metrics",
        &[("x-forwarded-for", "192.0.2.9")],
        "",
    );
    assert_eq!(proxied.status(), 401);
    folder.write("key", &KEY[..15]);
    let mut shown = greylag(http, "reload").unwrap_err();
    for path in [
        "/metrics",
        "/api/v1/status",
        "/api/v1/config",
        "/api/v1/overview",
    ] {
        shown += get(http, path).body();
    }
    wait_for("the log", || {
        node.log().contains("cannot reload").then_some(())
    });
    assert!(!(shown + &node.log()).contains("-0123456789"));
}

#[test]
fn the_api_can_use_tls() {
    let Some(openssl) = program("openssl") else {
        return;
    };
    let mut folder = Folder::new(1);
    // As docs/security.md has it.
    let words = "req -x509 -newkey rsa:2048 -noenc -subj /CN=greylag -addext subjectAltName=IP:127.0.0.1 \
                 -addext basicConstraints=CA:FALSE -keyout http.key -out http.pem";
    assert!(
        Command::new(openssl)
            .args(words.split(' '))
            .current_dir(folder.path(""))
            .output()
            .unwrap()
            .status
            .success()
    );
    (folder.http_scheme, folder.tail) = (
        "https://",
        "[tls]\nhttp_certificate = 'http.pem'\nhttp_private_key = 'http.key'".into(),
    );
    let _node = folder.start(1);
    let url = format!("https://{}", folder.http(1));
    // As `cat` joins two files from Windows.
    let certificate = std::fs::read_to_string(folder.path("http.pem")).unwrap();
    folder.write("ca.pem", &format!("\u{feff}# Ours\n\u{feff}{certificate}"));
    for file in ["http.pem", "ca.pem"] {
        let nodes = greylag(
            &url,
            &format!("nodes --ca-file {}", folder.path(file).display()),
        )
        .unwrap();
        assert!(nodes.contains(&url), "{nodes}");
    }
    for (address, words, advice) in [
        (url.clone(), "nodes", "--ca-file"),
        (url, "doctor", "export GREYLAG_CA_FILE"),
        (folder.http(1).to_string(), "nodes", "https://"),
    ] {
        let error = greylag(address, words).unwrap_err();
        assert!(error.contains(advice), "{error}");
    }
}

#[test]
fn idle_connections_keep_nobody_out() {
    let node = Single::start();
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, node.http().port()));
    let _idle: Vec<_> = (0..600)
        .map(|_| TcpStream::connect(address).unwrap())
        .collect();
    assert_eq!(get(address, "/healthz").status(), 200);
}

#[test]
fn connections_that_have_asked_and_gone_idle_end_no_event_stream() {
    raise_descriptor_limit().unwrap();
    let node = Single::start();
    let stream = Client::from(node.http()).stream("events", &()).unwrap();
    let ask = |_| {
        let mut socket = TcpStream::connect(node.http()).unwrap();
        let request = "GET /api/v1/status HTTP/1.1\r\nHost: localhost\r\n\r\n";
        socket.write_all(request.as_bytes()).unwrap();
        socket.read_exact(&mut [0]).unwrap();
        socket
    };
    let _idle: Vec<_> = (0..520).map(ask).collect();
    node.serve(&Switches::one());
    let mut lines = stream.lines().map(Result::unwrap).take(200);
    assert!(lines.any(|it| it.contains("dpid")));
}
