//! HTTP's connections: how many, how idle, and whether under TLS.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::middleware::map_response_with_state;
use axum::response::Response;
use axum::serve::Listener;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::Api;
use super::guard::{Arrival, Standing};

/// For a handshake, a request's headers, its body, and an answer that is left unread.
pub const IDLE_LIMIT: Duration = Duration::from_secs(30);
const LARGEST_HEADERS: usize = 32 << 10;
/// Room for the longest note with every byte escaped. Each connection may hold this much.
pub const LARGEST_BODY: usize = 64 << 10;

/// Past `most` connections one is closed: the oldest of the lowest standing.
/// So idle ones can neither keep anybody out nor end a stream of events.
pub async fn serve(mut listener: TcpListener, router: Router, api: Api, most: usize) {
    let router = router
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(map_response_with_state(api.clone(), count_refused_body));
    let mut connections = Vec::<(JoinHandle<_>, Arc<AtomicU8>)>::new();
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        connections.retain(|(task, _)| !task.is_finished());
        if connections.len() >= most {
            let standings = connections.iter().map(|(_, it)| it.load(Ordering::Relaxed));
            let (oldest, _) = connections.remove(least_worthy(&standings.collect::<Vec<_>>()));
            oldest.abort();
            // Its descriptor is free only once it has ended.
            let _ = oldest.await;
            api.node
                .tell(|_, node| node.over_limit.http_connections += 1);
        }
        let (router, api, tls) = (
            router.clone(),
            api.clone(),
            api.reloader.plan().tls.http.clone(),
        );
        let standing = Arc::<AtomicU8>::default();
        let earned = standing.clone();
        let task = tokio::spawn(async move {
            stream.set_nodelay(true).ok()?;
            SockRef::from(&stream)
                .set_tcp_user_timeout(Some(IDLE_LIMIT))
                .ok()?;
            let ends = [stream.local_addr().ok()?, stream.peer_addr().ok()?];
            let is_loopback = ends.iter().all(|it| it.ip().to_canonical().is_loopback());
            let arrival = Arrival {
                is_loopback,
                is_tls: tls.is_some(),
                standing,
            };
            let ended = match tls {
                Some(tls) => {
                    let handshake = timeout(IDLE_LIMIT, TlsAcceptor::from(tls).accept(stream));
                    converse(handshake.await.ok()?.ok()?, router, arrival).await
                }
                None => converse(stream, router, arrival).await,
            };
            ended
                .err()?
                .is_parse_too_large()
                .then(|| count_refused_request(&api))
        });
        connections.push((task, earned));
    }
}

/// The first of the lowest standing. Streams lose theirs when they are over half, or all
/// other clients would close each other.
fn least_worthy(standings: &[u8]) -> usize {
    let streams = standings
        .iter()
        .filter(|&&it| it == Standing::Streaming as u8);
    let highest = match streams.count() * 2 > standings.len() {
        true => Standing::Admitted as u8,
        false => Standing::Streaming as u8,
    };
    let lowest = (0..standings.len()).min_by_key(|&it| standings[it].min(highest));
    lowest.unwrap_or(0)
}

fn count_refused_request(api: &Api) {
    api.node.tell(|_, node| node.over_limit.http_request += 1);
}

async fn count_refused_body(State(api): State<Api>, response: Response) -> Response {
    if let StatusCode::PAYLOAD_TOO_LARGE | StatusCode::REQUEST_TIMEOUT = response.status() {
        count_refused_request(&api);
    }
    response
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    arrival: Arrival,
) -> hyper::Result<()> {
    let service = tower_layer::Layer::layer(&Extension(arrival), router);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(IDLE_LIMIT)
        .max_buf_size(LARGEST_HEADERS);
    http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service))
        .await
}

#[cfg(test)]
mod tests {
    use super::least_worthy;

    #[test]
    fn a_stream_is_closed_only_when_streams_are_over_half() {
        assert_eq!(least_worthy(&[2, 2, 1, 1]), 2);
        assert_eq!(least_worthy(&[2, 2, 2, 1]), 0);
        assert_eq!(least_worthy(&[2, 2, 2, 0]), 3);
    }
}
