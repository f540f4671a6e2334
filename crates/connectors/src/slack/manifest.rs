//! The definition from which Slack creates the app.

use serde_json::{Value, json};

const SCOPES: [&str; 15] = [
    "app_mentions:read",
    "channels:history",
    "channels:join",
    "channels:read",
    "chat:write",
    "files:read",
    "groups:history",
    "groups:read",
    "im:history",
    "im:read",
    "im:write",
    "mpim:history",
    "mpim:read",
    "reactions:read",
    "users:read",
];

const EVENTS: [&str; 7] = [
    "app_mention",
    "channel_created",
    "message.channels",
    "message.groups",
    "message.im",
    "message.mpim",
    "reaction_added",
];

/// How events reach the server.
#[derive(Clone, Copy, Debug)]
pub enum Transport<'a> {
    Socket,
    /// To the server at this public address.
    Webhook(&'a str),
}

pub fn manifest(name: &str, transport: Transport<'_>) -> Value {
    let mut events = json!({ "bot_events": EVENTS });
    let mut interactivity = json!({ "is_enabled": true });
    if let Transport::Webhook(server) = transport {
        let url = json!(format!("{}/hooks/slack", server.trim_end_matches('/')));
        (events["request_url"], interactivity["request_url"]) = (url.clone(), url);
    }
    json!({
        "display_information": { "name": name, "description": "Runs your team's Drover bots" },
        "features": {
            "bot_user": { "display_name": name, "always_online": true },
            "app_home": { "messages_tab_enabled": true, "messages_tab_read_only_enabled": false },
        },
        "oauth_config": { "scopes": { "bot": SCOPES } },
        "settings": {
            "event_subscriptions": events,
            "interactivity": interactivity,
            "socket_mode_enabled": matches!(transport, Transport::Socket),
            "org_deploy_enabled": false,
            "token_rotation_enabled": false,
        },
    })
}
