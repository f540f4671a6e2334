//! Identifiers. They are opaque text: clients and providers choose some of them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(
            Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
        )]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn new(text: impl Into<String>) -> Self {
                Self(text.into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(&self.0)
            }
        }
    };
}

text_id! {
    /// Names a conversation and its workspace.
    AgentId
}

text_id! {
    /// Names one prompt and the work done on it.
    RunId
}

text_id! {
    /// Names a tool call, uniquely within its conversation.
    CallId
}

text_id! {
    /// Names a question that is put to a person.
    ApprovalId
}

text_id! {
    /// Names something that arrived: a webhook, a message, a tick.
    DeliveryId
}

impl DeliveryId {
    /// Ids rise with time, which keeps a large index quick to add to.
    pub fn generate() -> Self {
        Self(format!("delivery-{}", Uuid::now_v7()))
    }
}

impl ApprovalId {
    pub const PREFIX: &str = "approval-";

    pub fn generate() -> Self {
        Self(format!("{}{}", Self::PREFIX, Uuid::new_v4()))
    }
}

impl AgentId {
    /// What generated ids start with; people may leave it out when they type one.
    pub const PREFIX: &str = "agent-";
    /// What the ids of a server's agents start with.
    pub const CLOUD_PREFIX: &str = "bc-";

    pub fn generate_for_cloud() -> Self {
        Self(format!("{}{}", Self::CLOUD_PREFIX, Uuid::new_v4()))
    }

    /// Whether this is a whole id of a server's agent.
    pub fn is_cloud(&self) -> bool {
        let rest = self.0.strip_prefix(Self::CLOUD_PREFIX);
        rest.is_some_and(|rest| rest.parse::<uuid::fmt::Hyphenated>().is_ok())
    }

    pub fn generate() -> Self {
        Self(format!("{}{}", Self::PREFIX, Uuid::new_v4()))
    }
}

impl RunId {
    pub fn generate() -> Self {
        Self(format!("run-{}", Uuid::new_v4()))
    }
}

impl CallId {
    /// An id for a call that came without a usable one.
    pub fn generate() -> Self {
        Self(format!("call_{}", Uuid::new_v4().simple()))
    }
}
