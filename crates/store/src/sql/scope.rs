//! What a transaction keeps to itself, so that those about other things can run beside it.

use drover_protocol::{AgentId, DeliveryId};

/// A transaction names, as it begins, the scope of all that it reads in order to write. All are
/// locked at once and in one order, so transactions cannot wait for each other's in a circle.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "cluster"), allow(dead_code, reason = "SQLite has a single lock"))]
pub(crate) enum Scope<'a> {
    /// With its runs, its log and all else that goes when it does.
    Agent(&'a AgentId),
    Delivery(&'a DeliveryId),
    /// A bot's, with the deliveries that it has accepted there.
    Topic(&'a str, &'a str),
    /// A key that a bot accepts once.
    Key(&'a str, &'a str),
    Autofixes(&'a str),
    Lane(&'a str),
    Budget(&'a str),
    /// A bot's notes, entries, artifacts, reminders and log.
    Keeping(&'a str),
    /// Taking in a conversation, which adds to the usage of many days and models.
    Imports,
    /// Users, keys, grants, secrets, accounts and bots' definitions.
    People,
}

#[cfg(feature = "cluster")]
impl Scope<'_> {
    /// Two versions run side by side during an upgrade, so a scope's lock must never change.
    pub(super) fn lock(self) -> i64 {
        let parts = match self {
            Self::Agent(id) => ["agent", id.as_str(), ""],
            Self::Delivery(id) => ["delivery", id.as_str(), ""],
            Self::Topic(bot, topic) => ["topic", bot, topic],
            Self::Key(bot, key) => ["key", bot, key],
            Self::Autofixes(topic) => ["autofixes", topic, ""],
            Self::Lane(lane) => ["lane", lane, ""],
            Self::Budget(account) => ["budget", account, ""],
            Self::Keeping(bot) => ["keeping", bot, ""],
            Self::Imports => ["imports", "", ""],
            Self::People => ["people", "", ""],
        };
        let name = parts.map(crate::columns::short).join("\0");
        let digest = ring::digest::digest(&ring::digest::SHA256, name.as_bytes());
        digest.as_ref().iter().take(7).fold(0, |lock, byte| lock << 8 | i64::from(*byte))
    }
}
