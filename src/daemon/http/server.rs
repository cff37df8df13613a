//! HTTP's connections: how many, how idle, and whether under TLS.

use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::guard::Arrival;
use crate::daemon::reload::Reloader;

/// Past this the oldest is closed, so that idle ones cannot keep anybody out.
const MOST_CONNECTIONS: usize = 512;
/// For a handshake, and for each request's headers.
const IDLE_LIMIT: Duration = Duration::from_secs(30);
const LARGEST_HEADERS: usize = 32 << 10;

pub async fn serve(mut listener: TcpListener, router: Router, reloader: Arc<Reloader>) {
    let mut connections = Vec::<JoinHandle<_>>::new();
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        connections.retain(|it| !it.is_finished());
        if connections.len() == MOST_CONNECTIONS {
            connections.remove(0).abort();
        }
        let (router, tls) = (router.clone(), reloader.plan().tls.http.clone());
        connections.push(tokio::spawn(async move {
            stream.set_nodelay(true).ok()?;
            let ends = [stream.local_addr().ok()?, stream.peer_addr().ok()?];
            let is_loopback = ends.iter().all(|it| it.ip().to_canonical().is_loopback());
            let arrival = Arrival {
                is_loopback,
                is_tls: tls.is_some(),
            };
            match tls {
                Some(tls) => {
                    let handshake = timeout(IDLE_LIMIT, TlsAcceptor::from(tls).accept(stream));
                    converse(handshake.await.ok()?.ok()?, router, arrival).await
                }
                None => converse(stream, router, arrival).await,
            }
        }));
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    arrival: Arrival,
) -> Option<()> {
    let service = tower_layer::Layer::layer(&Extension(arrival), router);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(IDLE_LIMIT)
        .max_buf_size(LARGEST_HEADERS);
    http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service))
        .await
        .ok()
}
