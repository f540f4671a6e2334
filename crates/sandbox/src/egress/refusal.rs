use std::fmt;
use std::net::IpAddr;

use drover_config::Origin;

use super::target::Target;

/// A connection that the policy does not allow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// In its one plain spelling, safe to print. An IPv6 address is in brackets.
    pub host: String,
    pub port: u16,
    pub reason: Reason,
    /// Whether a person may allow it. If not, the answer is ignored.
    pub can_ask: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    Denied(Box<Origin>),
    Unlisted,
    /// The host has this private or loopback address, which no entry names.
    Private(IpAddr),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Until [`Egress::forget_answers`](super::Egress::forget_answers).
    Once,
    /// For the rest of the run. Writing it down for later runs is up to the caller.
    Always,
    No,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, reason, can_ask } = self;
        write!(f, "The sandbox blocked {host}:{port}")?;
        let entry = match reason {
            Reason::Denied(origin) => return write!(f, ", which is denied by {origin}."),
            Reason::Unlisted => {
                write!(f, ", which is not on the allowlist.")?;
                host.clone()
            }
            Reason::Private(address) => {
                write!(f, ", as {address} is a private or local address and needs its own entry.")?;
                Target::from_address(*address, *port).to_string()
            }
        };
        write!(f, " To allow it, add \"{entry}\" to `networkPolicy.allow` in ")?;
        if *can_ask {
            write!(f, ".cursor/sandbox.json, or to `allow` under [network] in config.toml.")
        } else {
            write!(f, "sandbox.json (the team's, if it has that list). ")?;
            write!(f, "On a server, the environment's `network.allow` in config.toml must have it.")
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EgressError {
    #[error("{0}")]
    Refused(Refusal),
    #[error("`{0}` is not an http or https address.")]
    BadUrl(String),
    #[error("Cannot reach {target}: {cause}.")]
    Failed { target: String, cause: String },
}

impl EgressError {
    pub fn help(&self) -> Option<String> {
        matches!(self, Self::Failed { .. }).then(|| {
            "Behind a company proxy or CA, set `proxy` or `ca_file` under [network] in config.toml."
                .to_owned()
        })
    }

    pub(super) fn failed(target: &Target, error: &dyn std::error::Error) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.source());
        let cause = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        Self::Failed { target: target.to_string(), cause }
    }
}
