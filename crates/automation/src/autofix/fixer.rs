//! Who fixes a pull request.

use drover_protocol::{AgentId, UserId};
use drover_store::{AgentRecord, Cloud, Push, StoreError};

use super::Subject;

pub(super) struct Fixer {
    pub kind: Kind,
    /// Under which its deliveries are listed, paused and dropped.
    pub name: String,
    pub owner: UserId,
    /// The last that any agent made to the branch.
    pub push: Option<Push>,
    /// Whether an agent opened the pull request from a branch of its own. It need not be this one.
    pub is_agents: bool,
}

pub(super) enum Kind {
    /// It pushed last, and no bot's topic leads to it from the pull request.
    Agent(Box<AgentRecord>),
    /// Through its agent for the pull request, which may be new.
    Bot,
    /// Whoever switched autofix on, through an agent of their own.
    Person,
}

/// The name under which deliveries to a person's own agents are listed. No bot can have it.
pub fn autofix_name(user: &str) -> String {
    format!("autofix:{user}")
}

impl Fixer {
    /// Whether the pull request's branch is one that its agent made.
    pub(super) fn owns_branch(&self) -> bool {
        self.cloud().is_some_and(|cloud| !cloud.spec.work_on_current_branch)
    }

    pub(super) fn cloud(&self) -> Option<&Cloud> {
        match &self.kind {
            Kind::Agent(agent) => agent.cloud.as_ref(),
            Kind::Bot | Kind::Person => None,
        }
    }

    /// Whose a comment of autofix's counts as. With no owner, only admins see it in the outbox.
    pub(super) fn signature(fixer: Option<&Self>) -> (AgentId, UserId) {
        let agent = fixer.and_then(|it| it.push.as_ref()).map(|push| push.agent_id.clone());
        (agent.unwrap_or_else(|| AgentId::new("")), fixer.map_or(UserId(0), |it| it.owner))
    }
}

impl Subject<'_> {
    pub(super) async fn fixer(&self) -> Result<Option<Fixer>, StoreError> {
        if self.pull_request.is_from_fork {
            return Ok(None);
        }
        let mut pushes = self.inbox.store().pushes_to(&self.pull_request.head_branch).await?;
        pushes.retain(|push| self.is_in(&push.repo_url));
        let is_agents = self.was_opened_by_one_of(&pushes).await?;
        let push = pushes.into_iter().next();
        let found = match self.pusher(push.as_ref()).await? {
            None if self.is_switched_on() => self.volunteer().await?,
            pusher => pusher,
        };
        Ok(found.map(|(kind, name, owner)| Fixer { kind, name, owner, push, is_agents }))
    }

    /// Not counting a bot that goes without autofix.
    async fn was_opened_by_one_of(&self, pushes: &[Push]) -> Result<bool, StoreError> {
        for push in pushes {
            let cloud = match self.inbox.store().agent(&push.agent_id).await {
                Err(StoreError::NoSuchAgent(_)) => None,
                agent => agent?.cloud,
            };
            let Some(Cloud { bot, spec, branches, .. }) = cloud else { continue };
            let wish = bot.and_then(|it| self.inbox.index().bot(&it)?.definition.spec.autofix);
            let branch = branches.iter().find(|branch| branch.repo_url == push.repo_url);
            let is_its =
                branch.and_then(|it| it.pr_url.as_deref()).is_some_and(|it| self.is_at(it));
            if is_its && !spec.work_on_current_branch && wish != Some(false) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A branch's name may be used again, by another pull request.
    fn is_at(&self, url: &str) -> bool {
        format!("{url}/").contains(&format!("/{}/", self.pull_request.number))
    }

    async fn pusher(
        &self,
        push: Option<&Push>,
    ) -> Result<Option<(Kind, String, UserId)>, StoreError> {
        let Some(push) = push else { return Ok(None) };
        let agent = match self.inbox.store().agent(&push.agent_id).await {
            Err(StoreError::NoSuchAgent(_)) => return Ok(None),
            agent => agent?,
        };
        let Some(Cloud { owner, bot, spec, .. }) = agent.cloud.clone() else { return Ok(None) };
        let started_on = spec.repos.iter().find(|repo| repo.url == push.repo_url);
        let started_on = started_on.and_then(|repo| repo.pr_url.as_deref());
        let is_another = started_on.is_some_and(|url| !self.is_at(url));
        Ok(match bot {
            _ if spec.work_on_current_branch && is_another => None,
            Some(bot) if spec.work_on_current_branch => Some((Kind::Bot, bot, owner)),
            Some(bot) => Some((Kind::Agent(Box::new(agent)), bot, owner)),
            None => {
                let user = self.inbox.store().user(owner).await?;
                user.map(|it| (Kind::Agent(Box::new(agent)), autofix_name(&it.name), owner))
            }
        })
    }

    /// A bot that is there to push to this repository's pull requests, else whoever asked.
    async fn volunteer(&self) -> Result<Option<(Kind, String, UserId)>, StoreError> {
        let bot = self.inbox.index().enabled().find_map(|bot| {
            let is_willing = bot.definition.tools().contains("push_to_pr")
                && bot.definition.spec.autofix != Some(false)
                && bot.listens_in(&self.topic.service, &self.topic.place);
            is_willing.then(|| (Kind::Bot, bot.name.clone(), bot.runs_as))
        });
        match self.switch.as_ref().and_then(|switch| switch.user) {
            Some(user) if bot.is_none() => {
                let user = self.inbox.store().user(user).await?;
                Ok(user.map(|it| (Kind::Person, autofix_name(&it.name), it.id)))
            }
            _ => Ok(bot),
        }
    }
}
