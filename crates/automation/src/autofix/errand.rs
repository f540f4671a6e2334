//! Whether a follow-up is called for now, and what it is to fix.

use std::collections::BTreeSet;

use drover_connectors::{CheckLog, ServiceError, is_our_check};
use drover_protocol::{
    Activity, Assignment, Autofix, Event, EventBody, Limits, MessageOrigin, Part, untrusted,
};
use drover_store::{AgentRecord, Push, RunRecord};

use super::Subject;
use super::fixer::Fixer;
use super::routing::is_failed_check;
use crate::hitch::Hitch;
use crate::reading::MANUAL;

const MAX_LOG_BYTES: usize = 64 << 10;

pub(super) struct Errand {
    pub terms: Autofix,
    failed: Vec<CheckLog>,
    /// From 1.
    number: usize,
}

/// Why there is no follow-up.
pub(super) enum Skip {
    For(String),
    /// Nor will there be any more, so a person has to take over.
    ForGood(String),
}

impl Subject<'_> {
    /// `agent` is the one that would work, unless that is still to be made.
    pub(super) async fn errand(
        &self,
        activity: &Activity,
        fixer: &Fixer,
        agent: Option<&AgentRecord>,
    ) -> Result<Result<Errand, Skip>, Hitch> {
        let skip = |why: &str| Ok(Err(Skip::For(why.to_owned())));
        let (store, head) = (self.inbox.store(), &self.pull_request.head_commit);
        if let Some(push) = &fixer.push {
            // Switching it on forgives what was done before.
            let switch = self.switch.as_ref().filter(|switch| switch.at > push.at);
            if push.head != *head && switch.is_none_or(|switch| switch.head != *head) {
                return skip("a person has pushed since the agent's last push");
            }
            if self.was_followed_up(push, switch.map_or(push.at, |it| it.at)).await? {
                return skip("a person has sent a follow-up since the agent's last push");
            }
        }
        if is_failed_check(activity) && activity.commit.as_ref().is_some_and(|it| it != head) {
            return skip("the branch has moved on since that check");
        }

        let mut failed = self.failed_checks(activity).await?;
        if failed.is_empty() {
            return skip("no check fails now");
        }
        let on_base = self.failed_on_base().await?;
        failed.retain(|check| !on_base.contains(&check.name));
        if failed.is_empty() {
            return skip("the check also fails on the base commit");
        }
        let earlier = store.autofixes(&self.key()).await?;
        let was_told = |check: &CheckLog| {
            earlier.iter().any(|it| it.commit == *head && it.checks.contains(&check.name))
        };
        // A person may ask for another try.
        if is_failed_check(activity) && failed.iter().all(was_told) {
            return skip("the agent has had this failure already");
        }
        if let Some(why) = self.used_up(&earlier) {
            return Ok(Err(Skip::ForGood(why)));
        }
        let is_a_bots = self.inbox.index().bot(&fixer.name).is_some();
        let root_tokens = self.inbox.engine.config().automations().root_tokens;
        let allowance = match agent {
            _ if is_a_bots => Limits::default(),
            Some(agent) => self.left_after(&store.run(&agent.latest_run_id).await?),
            // No run has shown yet whether its model has a price.
            None => Limits { max_tokens: Some(root_tokens), ..Limits::default() },
        };
        if allowance.max_cost_usd.is_some_and(|it| it <= 0.0) || allowance.max_tokens == Some(0) {
            return Ok(Err(Skip::ForGood("its budget is spent".to_owned())));
        }
        let checks = failed.iter().map(|check| check.name.clone()).collect();
        let terms = Autofix { topic: self.key(), commit: head.clone(), checks, allowance };
        Ok(Ok(Errand { terms, failed, number: earlier.len() + 1 }))
    }

    pub(super) fn used_up(&self, earlier: &[Autofix]) -> Option<String> {
        let limit = self.inbox.engine.config().automations().autofix_follow_ups;
        (earlier.len() >= limit).then(|| format!("its {limit} follow-ups are used"))
    }

    async fn was_followed_up(&self, push: &Push, since: jiff::Timestamp) -> Result<bool, Hitch> {
        let store = self.inbox.store();
        let events = store.events(&push.agent_id, push.seq, u32::MAX).await?;
        for Event { run_id, body, at, parent_call, .. } in &events {
            let is_a_persons = match body {
                _ if *at <= since || parent_call.is_some() => false,
                EventBody::UserMessage { origin: MessageOrigin::Steering, .. } => true,
                EventBody::UserMessage { origin: MessageOrigin::Prompt, .. } => {
                    let options = store.run(run_id).await?.options;
                    let is_event = options.assignment.is_some_and(|it| !is_a_request(&it));
                    options.autofix.is_none() && !(is_event && store.was_delivered(run_id).await?)
                }
                _ => false,
            };
            if is_a_persons {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn failed_checks(&self, activity: &Activity) -> Result<Vec<CheckLog>, Hitch> {
        let mut checks = self.checks(&self.pull_request.head_commit).await?;
        // The forge's lists may lag behind its news, or be closed to the token.
        if let Some(name) = activity.facts.get("name").filter(|_| is_failed_check(activity))
            && checks.iter().all(|check| check.name != *name)
        {
            checks.push(CheckLog {
                name: name.clone(),
                state: "failure".to_owned(),
                has_failed: true,
                url: activity.url.clone(),
                log: Some(activity.text.clone()),
            });
        }
        // Drover's own checks are verdicts on the code, not builds that a fix turns green.
        checks.retain(|check| check.has_failed && !is_our_check(&check.name));
        Ok(checks)
    }

    async fn failed_on_base(&self) -> Result<BTreeSet<String>, Hitch> {
        let url = self.forge.clone_url(&self.topic.place);
        let base = self.inbox.engine.workspaces().head_of(&url, &self.pull_request.base_branch);
        let base = base.await.map_err(|error| match error.is_outage() {
            true => Hitch::Passing { cause: error.to_string(), retry_after: None },
            false => Hitch::Lasting(error.to_string()),
        })?;
        let Some(base) = base else { return Ok(BTreeSet::new()) };
        let checks = self.checks(&base).await?.into_iter();
        Ok(checks.filter(|check| check.has_failed).map(|check| check.name).collect())
    }

    async fn checks(&self, commit: &str) -> Result<Vec<CheckLog>, Hitch> {
        match self.forge.check_logs(&self.topic.place, commit).await {
            Err(ServiceError::Rejected { message, .. }) => {
                tracing::warn!(cause = message, "autofix goes on without a commit's checks");
                Ok(Vec::new())
            }
            checks => Ok(checks?),
        }
    }

    /// A person's run and the follow-ups that it leads to share its limits, or else a root's.
    fn left_after(&self, run: &RunRecord) -> Limits {
        let settings = self.inbox.engine.config().automations();
        let before = run.options.autofix.as_ref().map_or(run.options.limits, |it| it.allowance);
        let cost = run.spend.cost_usd;
        let tokens = before.max_tokens.or(cost.is_none().then_some(settings.root_tokens));
        Limits {
            max_cost_usd: cost.map(|cost| before.max_cost_usd.unwrap_or(settings.root_usd) - cost),
            max_tokens: tokens.map(|tokens| tokens.saturating_sub(run.spend.usage.total())),
            timeout_ms: None,
        }
    }
}

fn is_a_request(assignment: &Assignment) -> bool {
    let Assignment { trigger, was_asked, lineage, .. } = assignment;
    *was_asked && lineage.depth == 0 || trigger == MANUAL || trigger == Assignment::CHAT
}

impl Errand {
    /// `push_tool` is absent for an agent whose work is pushed when it finishes.
    pub(super) fn prompt(&self, subject: &Subject<'_>, push_tool: Option<&str>) -> Vec<Part> {
        let share = MAX_LOG_BYTES / self.failed.len();
        let reports = self.failed.iter().map(|CheckLog { name, state, url, log, .. }| {
            let log = log.as_deref().filter(|log| !log.trim().is_empty());
            let log = log.unwrap_or("It has no log that the forge gives out.");
            let tail = &log[log.ceil_char_boundary(log.len().saturating_sub(share))..];
            format!("check: {name} ({state})\nurl: {}\n{tail}", url.as_deref().unwrap_or("none"))
        });
        let limit = subject.inbox.engine.config().automations().autofix_follow_ups;
        let pushing = match push_tool {
            Some(tool) => format!("Push the fix to the same branch with `{tool}`."),
            None => "What you leave is pushed to the same branch.".to_owned(),
        };
        vec![Part::text(format!(
            "CI has failed on pull request #{} of {}, at {:.12}. This is autofix's follow-up {} of \
             at most {limit}.\n\n{}\n\nFind the cause and make the smallest change that removes \
             it. Run the failing command if you can. {pushing} Do not delete, skip or loosen a \
             check to make it pass. If the code is not at fault, change nothing and say why.",
            subject.pull_request.number,
            subject.topic.place,
            self.terms.commit,
            self.number,
            untrusted("the failed checks", &reports.collect::<Vec<_>>().join("\n\n")),
        ))]
    }
}
