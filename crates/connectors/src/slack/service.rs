//! The events and tools that Slack offers.

use crate::{EventKind, Filter, Service, ServiceKind};

pub(super) const MENTION: &str = "slack.mention";
pub(super) const MESSAGE: &str = "slack.message";
pub(super) const DIRECT_MESSAGE: &str = "slack.direct_message";
pub(super) const REACTION: &str = "slack.reaction";
pub(super) const CHANNEL_CREATED: &str = "slack.channel_created";

pub(super) const IN_THREAD: &str = "in_thread";
pub(super) const EMOJI: &str = "emoji";

/// Every event counts as a message, so that no guest wakes a bot with a reaction either.
const IN_A_CHANNEL: EventKind = EventKind {
    name: MESSAGE,
    description: "A message is posted in a channel",
    filters: &[Filter::Channels, Filter::Authors, Filter::Text],
    facts: &[(IN_THREAD, &["true", "false"])],
    is_message: true,
    supersedes: false,
};

pub const SERVICE: Service = Service {
    name: "slack",
    kind: ServiceKind::Chat,
    events: &[
        IN_A_CHANNEL,
        EventKind { name: MENTION, description: "A message mentions the app", ..IN_A_CHANNEL },
        EventKind {
            name: DIRECT_MESSAGE,
            description: "Somebody writes to the app directly",
            filters: &[Filter::Authors, Filter::Text],
            ..IN_A_CHANNEL
        },
        EventKind {
            name: REACTION,
            description: "Somebody adds an emoji to a message",
            facts: &[(EMOJI, &[])],
            ..IN_A_CHANNEL
        },
        EventKind {
            name: CHANNEL_CREATED,
            description: "A public channel is created",
            filters: &[Filter::Authors, Filter::Text],
            facts: &[],
            ..IN_A_CHANNEL
        },
    ],
    tools: &["send_to_slack", "read_slack"],
};
