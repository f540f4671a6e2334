//! Puts questions to a person, one at a time.

use std::sync::Arc;

use async_trait::async_trait;
use drover_config::{Always, Settings, TrustRequest};
use drover_protocol::{Answer, Decider, Decision, Question};

use crate::{Elicitation, Elicited, LogError};

/// Somebody who can be asked. A question is withdrawn by dropping its future.
#[async_trait]
pub trait Approver: Send + Sync {
    /// `None` if it turns out that nobody is there.
    async fn approve(&self, question: &Question) -> Option<Answer>;

    /// Whether to trust a repository's files. `changed` means that they were trusted before.
    async fn trust(&self, _request: &TrustRequest, _changed: bool) -> bool {
        false
    }

    /// Fills in an MCP server's form.
    async fn elicit(&self, _form: &Elicitation) -> Elicited {
        Elicited::Declined
    }
}

/// Keeps questions for somebody who may answer much later.
#[async_trait]
pub trait Inbox: Send + Sync {
    /// Posts `question` if it is new, and returns its decision once there is one.
    async fn post(&self, question: &Question) -> Result<Option<Decision>, LogError>;
}

pub struct Person {
    pub(crate) inbox: Option<Arc<dyn Inbox>>,
    approver: Option<Arc<dyn Approver>>,
    settings: Arc<Settings>,
    attention: tokio::sync::Mutex<()>,
    asked_about: Vec<String>,
}

impl Person {
    pub fn new(approver: Option<Arc<dyn Approver>>, settings: Arc<Settings>) -> Self {
        let (attention, asked_about) = Default::default();
        Self { inbox: None, approver, settings, attention, asked_about }
    }

    /// Somebody for whose answer to a call the run is suspended.
    pub fn away(inbox: Arc<dyn Inbox>, settings: Arc<Settings>) -> Self {
        Self { inbox: Some(inbox), ..Self::new(None, settings) }
    }

    /// Each call of these tools waits for their answer, whatever the run mode allows.
    #[must_use]
    pub fn asked_about(self, tools: Vec<String>) -> Self {
        Self { asked_about: tools, ..self }
    }

    /// Why a call of `tool` needs their answer, if it does.
    pub(crate) fn must_approve(&self, tool: &str) -> Option<String> {
        let is_named = drover_protocol::covers_tool(&self.asked_about, tool);
        is_named.then(|| format!("Each call of `{tool}` needs a person's approval."))
    }

    pub fn is_there(&self) -> bool {
        self.approver.is_some()
    }

    /// Asks, and remembers `always` if that is the answer.
    pub async fn decide(&self, question: &Question, always: &[Always]) -> Decision {
        let _attention = self.attention.lock().await;
        let answer = match &self.approver {
            Some(approver) => approver.approve(question).await,
            None => None,
        };
        let (allowed, note) = match answer {
            None => return Decision { allowed: false, by: Decider::Nobody, note: String::new() },
            Some(Answer::No) => (false, String::new()),
            Some(Answer::Once) => (true, String::new()),
            Some(Answer::Always) => (true, self.remember(always)),
        };
        Decision { allowed, by: Decider::Person, note }
    }

    pub(crate) async fn elicit(&self, form: &Elicitation) -> Elicited {
        let Some(approver) = &self.approver else { return Elicited::Declined };
        let _attention = self.attention.lock().await;
        approver.elicit(form).await
    }

    fn remember(&self, entries: &[Always]) -> String {
        let files: Result<Vec<_>, _> =
            entries.iter().map(|it| self.settings.remember(it)).collect();
        match files.as_deref() {
            Ok([file, ..]) => format!("remembered in {}", file.display()),
            Ok([]) => String::new(),
            Err(error) => format!("allowed once, as it could not be remembered: {error}"),
        }
    }
}
