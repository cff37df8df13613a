//! Plain HTTP requests, and the commands that make them.

use std::net::SocketAddr;
use std::process::Command;

use ureq::http::{Request, Response};

use crate::nodes::GREYLAG;

pub fn request(
    method: &str,
    http: SocketAddr,
    path: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> Response<String> {
    let agent = ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false)
        .build()
        .new_agent();
    let request = Request::builder()
        .method(method)
        .uri(format!("http://{http}{path}"))
        .header("content-type", "application/json");
    let request = headers.iter().fold(request, |request, &(name, value)| {
        request.header(name, value)
    });
    agent
        .run(request.body(body).unwrap())
        .unwrap()
        .map(|mut it| it.read_to_string().unwrap())
}

pub fn get(http: SocketAddr, path: &str) -> Response<String> {
    request("GET", http, path, &[], "")
}

/// What a command prints, or else its error.
pub fn greylag(http: impl ToString, words: &str) -> Result<String, String> {
    let output = Command::new(GREYLAG)
        .args(words.split(' '))
        .env("GREYLAG_HTTP", http.to_string())
        .output()
        .unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    if output.status.success() {
        Ok(out)
    } else {
        Err(out + &error)
    }
}

pub fn json(http: SocketAddr, words: &str) -> serde_json::Value {
    serde_json::from_str(&greylag(http, &format!("{words} --json")).unwrap()).unwrap()
}
