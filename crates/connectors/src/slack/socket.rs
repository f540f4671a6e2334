//! Socket Mode: Slack sends events down a WebSocket that we open, so no public address is needed.

use std::time::{Duration, Instant};

use drover_config::Secret;
use futures_util::{SinkExt, StreamExt};
use http::{Method, StatusCode, header};
use reqwest::Upgraded;
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::Slack;
use super::api::Arguments;
use super::message::text_at;
use super::receive::envelope;
use crate::common::http::Intent;
use crate::{ServiceError, Sink};

/// After this much silence we ping, and after twice as much the line counts as dead.
const QUIET: Duration = Duration::from_secs(20);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

type Socket = WebSocketStream<Upgraded>;

impl Slack {
    pub(super) async fn keep_socket(&self, token: &Secret, sink: &dyn Sink) {
        let mut pause = FIRST_PAUSE;
        loop {
            let mut asked_to_wait = None;
            match self.connect(token).await {
                Ok(socket) => {
                    let began = Instant::now();
                    let cause = relay(socket, sink).await;
                    tracing::info!("the socket to Slack closed: {cause}");
                    if began.elapsed() > QUIET {
                        pause = FIRST_PAUSE;
                    }
                }
                Err(error) => {
                    tracing::warn!(help = error.help(), "cannot open a socket to Slack: {error}");
                    if let ServiceError::Unavailable { retry_after, .. } = error {
                        asked_to_wait = retry_after;
                    }
                }
            }
            tokio::time::sleep(pause.max(asked_to_wait.unwrap_or_default())).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// The HTTP client makes the connection, so that the proxy and private authorities apply.
    async fn connect(&self, token: &Secret) -> Result<Socket, ServiceError> {
        let arguments = Arguments::Form(&[]);
        let opened = self.api.call(token, "apps.connections.open", arguments, Intent::Read).await?;
        let rest = text_at(&opened, "/url").and_then(|url| url.strip_prefix("ws"));
        let rest =
            rest.filter(|it| it.starts_with("s:") || self.settings.api_url.starts_with("http:"));
        let rest = rest.ok_or_else(|| ServiceError::rejected("Slack gave no secure address"))?;
        let request = self.sockets.request(Method::GET, &format!("http{rest}")).await?;
        let request = request
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, generate_key());
        // The address holds a ticket.
        let failed =
            |error: reqwest::Error| ServiceError::unavailable(error.without_url().to_string());
        let response = request.send().await.map_err(failed)?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(ServiceError::unavailable(format!("it answered {}", response.status())));
        }
        let stream = response.upgrade().await.map_err(failed)?;
        Ok(Socket::from_raw_socket(stream, Role::Client, None).await)
    }
}

/// Returns why the socket is of no more use.
async fn relay(mut socket: Socket, sink: &dyn Sink) -> String {
    let mut has_pinged = false;
    loop {
        let frame = timeout(QUIET, socket.next()).await;
        let had_pinged = std::mem::replace(&mut has_pinged, frame.is_err());
        let reply = match frame {
            Err(_) if had_pinged => return "it fell silent".into(),
            Err(_) => Some(Message::Ping(Default::default())),
            Ok(None) => return "Slack hung up".into(),
            Ok(Some(Err(error))) => return error.to_string(),
            Ok(Some(Ok(Message::Text(text)))) => {
                let frame: Value = serde_json::from_str(&text).unwrap_or_default();
                if frame["type"] == "disconnect" {
                    return format!("Slack said {}", frame["reason"]);
                }
                store(frame, sink).await
            }
            Ok(Some(Ok(_))) => None,
        };
        if let Some(reply) = reply
            && !matches!(timeout(QUIET, socket.send(reply)).await, Ok(Ok(())))
        {
            return "nothing more could be sent".into();
        }
    }
}

/// Returns the acknowledgement once the event is on disk. Without one, Slack sends it again.
async fn store(mut frame: Value, sink: &dyn Sink) -> Option<Message> {
    let acknowledgement = json!({ "envelope_id": text_at(&frame, "/envelope_id")? });
    if let Err(error) = sink.deliver(envelope(frame["payload"].take())).await {
        tracing::error!("cannot store an event from Slack: {error}");
        return None;
    }
    Some(Message::text(acknowledgement.to_string()))
}
