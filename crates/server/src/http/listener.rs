//! Accepts connections. `axum::serve` would do, had it any timeouts.

use std::net::IpAddr;
use std::time::Duration;

use axum::Router;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::impatient::Impatient;

/// Also how long an idle connection is kept.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// For a request's head, and for what waits to be written.
const BUFFER_BYTES: usize = 64 * 1024;
/// For replies that are under way when the server closes.
const GRACE: Duration = Duration::from_secs(5);
const LINGER: Duration = Duration::from_secs(5);

/// On each request: the other end of its connection.
#[derive(Clone, Copy)]
pub(crate) struct Peer(pub IpAddr);

/// Serves `router` until `closing` is cancelled.
pub async fn accept(listener: TcpListener, router: Router, closing: CancellationToken) {
    let mut connections = JoinSet::new();
    while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok((socket, peer)) => {
                connections.spawn(converse(
                    socket,
                    Peer(peer.ip()),
                    router.clone(),
                    closing.clone(),
                ));
            }
            // Most likely there are no descriptors left, until some connection closes.
            Err(cause) => {
                tracing::error!(%cause, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
    }
    drop(listener);
    let _ = timeout(GRACE, async { while connections.join_next().await.is_some() {} }).await;
}

async fn converse(socket: TcpStream, peer: Peer, router: Router, closing: CancellationToken) {
    let _ = socket.set_nodelay(true);
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<Incoming>| {
        request.extensions_mut().insert(peer);
        router.call(request)
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(BUFFER_BYTES)
        .serve_connection(TokioIo::new(Impatient::new(socket)), service)
        .with_upgrades();
    match closing.run_until_cancelled(&mut connection).await {
        Some(Ok(())) => {
            // A WebSocket has taken its socket along.
            if let Some(parts) = connection.into_parts() {
                closing.run_until_cancelled(linger(parts.io.into_inner().into_inner())).await;
            }
        }
        Some(Err(_)) => {}
        None => {
            std::pin::Pin::new(&mut connection).graceful_shutdown();
            let _ = connection.await;
        }
    }
}

/// Closing on a client that is still sending would reset it before it has read why it was refused.
async fn linger(mut socket: TcpStream) {
    let _ = socket.shutdown().await;
    let _ = timeout(LINGER, tokio::io::copy(&mut socket, &mut tokio::io::sink())).await;
}
