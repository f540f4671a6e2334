//! Accepts connections. `axum::serve` would do, had it any timeouts.

use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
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

/// Serves `router` until `closing` is cancelled.
pub async fn accept(listener: TcpListener, router: Router, closing: CancellationToken) {
    let mut connections = JoinSet::new();
    while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok((socket, _)) => {
                connections.spawn(converse(socket, router.clone(), closing.clone()));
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

async fn converse(socket: TcpStream, router: Router, closing: CancellationToken) {
    let _ = socket.set_nodelay(true);
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(BUFFER_BYTES)
        .serve_connection(TokioIo::new(Impatient::new(socket)), TowerToHyperService::new(router));
    match closing.run_until_cancelled(&mut connection).await {
        Some(Ok(())) => {
            let socket = connection.into_parts().io.into_inner().into_inner();
            closing.run_until_cancelled(linger(socket)).await;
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
