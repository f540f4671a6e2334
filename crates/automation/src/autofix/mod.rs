//! CI autofix: a failed check on a pull request becomes a follow-up for the agent that pushed there.
//!
//! Routing only finds that agent. The rest is decided when it is idle and its turn has come, since
//! a branch and its checks keep moving until then.

mod command;
mod errand;
mod fixer;
mod launch;
mod routing;

use drover_connectors::{Connectors, Forge};
use drover_protocol::{Activity, Effect, PullRequest, RunId, Topic};
use drover_store::{AutofixSwitch, Sender};

use self::fixer::Fixer;
pub use self::fixer::autofix_name;
pub(crate) use self::launch::launch;
pub(crate) use self::routing::{concerns, rule};
use crate::automations::Inbox;
use crate::hitch::Hitch;

/// Follows the service's name in a follow-up's trigger.
pub(crate) const TRIGGER: &str = ".autofix";

/// A pull request, and what autofix knows of it.
struct Subject<'a> {
    inbox: &'a Inbox,
    forge: &'a dyn Forge,
    topic: &'a Topic,
    pull_request: PullRequest,
    switch: Option<AutofixSwitch>,
}

impl<'a> Subject<'a> {
    async fn of(inbox: &'a Inbox, activity: &'a Activity) -> Result<Option<Self>, Hitch> {
        let found = activity.topic.as_ref().zip(activity.pull_request.clone());
        let Some((topic, pull_request)) = found else { return Ok(None) };
        let Some(forge) = forge_named(inbox.connectors(), &topic.service) else { return Ok(None) };
        let mut subject = Self { inbox, forge, topic, pull_request, switch: None };
        subject.switch = inbox.store().autofix_switch(&subject.key()).await?;
        Ok(Some(subject))
    }

    /// Forges take a repository's name in any case.
    fn key(&self) -> String {
        self.topic.to_string().to_lowercase()
    }

    fn is_in(&self, repo_url: &str) -> bool {
        self.inbox.connectors().forge_of(repo_url).is_some_and(|(service, _, repo)| {
            service == self.topic.service && repo.eq_ignore_ascii_case(&self.topic.place)
        })
    }

    fn is_switched_on(&self) -> bool {
        self.switch.as_ref().is_some_and(|switch| switch.is_on)
    }

    /// Why nobody could work on it.
    fn obstacle(&self) -> Option<&'static str> {
        match &self.pull_request {
            PullRequest { is_open: false, .. } => Some("the pull request is closed"),
            PullRequest { is_from_fork: true, .. } => Some("the pull request comes from a fork"),
            _ => None,
        }
    }

    /// Comments on it, once for each `occasion`.
    async fn say(&self, fixer: Option<&Fixer>, occasion: &str, body: String) -> Result<(), Hitch> {
        let (agent_id, owner) = Fixer::signature(fixer);
        let sender = Sender { run_id: RunId::new(self.key()), agent_id, owner, origin: None };
        let comment = Effect::Comment { topic: self.topic.clone(), body, reply_to: None };
        Ok(self.inbox.runner.post(sender, occasion, comment).await?)
    }
}

fn forge_named<'a>(connectors: &'a Connectors, service: &str) -> Option<&'a dyn Forge> {
    connectors.get(service)?.forge()
}
