//! Requests to a channel's own routes. The bot's process matches, authenticates and validates them.

use std::sync::Arc;
use std::time::Duration;

use drover_bot::{Confinement, HostError};
use drover_protocol::{Auth, DeliveryId};
use serde::{Deserialize, Serialize};

use super::describe;
use super::scope::Scope;
use crate::{AutomationError, Automations};

/// A handler may wait for a whole turn.
const ANSWER_LIMIT: Duration = Duration::from_mins(10);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RouteRequest {
    pub channel: String,
    pub method: String,
    /// Below the channel, still percent-encoded, without the query.
    pub path: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    /// Base64.
    pub body: String,
    /// The other end of the connection, whatever the headers say.
    pub peer: Option<String>,
    pub is_dev: bool,
    /// Set for the holder of an API key who manages the bot.
    pub caller: Option<Auth>,
}

#[derive(Debug, Deserialize)]
pub struct RouteResponse {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    /// Base64.
    pub body: String,
}

impl Automations {
    pub async fn serve_route(
        &self,
        bot: &str,
        request: RouteRequest,
    ) -> Result<RouteResponse, AutomationError> {
        self.0.catch_up().await?;
        // Strangers ask too, so they cannot tell which of these is missing.
        let listener = self.0.index().bot(bot).cloned().filter(|it| {
            let mut channels = it.definition.manifest.channels.iter();
            it.enabled
                && channels.any(|it| it.origin.name == request.channel && !it.routes.is_empty())
        });
        let listener =
            listener.ok_or_else(|| AutomationError::NoSuchPart("such channel".into()))?;
        let scope = Scope::of_delivery(&self.0, &listener, &DeliveryId::generate(), "channel");
        let answered = async {
            let host = scope.host_with(Confinement::Declared).await?;
            host.request("channel.request", &request, Arc::new(scope), Some(ANSWER_LIMIT)).await
        };
        answered.await.map_err(|error: HostError| {
            if let HostError::Store(error) = error {
                return error.into();
            }
            let RouteRequest { method, channel, path, .. } = &request;
            self.0.log_for(bot, format!("{method} {channel}{path} failed: {}", describe(&error)));
            AutomationError::RouteFailed
        })
    }
}
