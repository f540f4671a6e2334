//! Whether an activity wakes a bot, and on what terms.

use std::time::Duration;

use drover_bot::{CRON, WEBHOOK, event_kind};
use drover_connectors::{EventKind, Service, ServiceKind};
use drover_protocol::{Activity, DeliveryId, Lineage, Standing, Trigger, WhenBusy};
use drover_store::{Acceptance, Fate, Fold, Origin, Ruling};
use serde::{Deserialize, Serialize};

use crate::Message;
use crate::code::ask_about;
use crate::cron::schedule_name;
use crate::index::{Armed, Listener};
use crate::reading::{MANUAL, SCHEDULE, SKIPPED, TOPIC};

/// The ticks that name no topic share this one, so that they never overlap.
const TICKS: &str = "schedule";
const IN_THREAD: &str = "in_thread";
/// Somebody who moves an issue through its statuses should not have to wait for each.
const FREE_RUNS_FOR_PEOPLE: u32 = 4;

/// What is kept of an accepted delivery until its run is made.
#[derive(Serialize, Deserialize)]
pub(crate) struct Brief {
    pub activity: Activity,
    pub trigger: String,
    pub lineage: Lineage,
    pub was_asked: bool,
    /// It does not go on from the topic's last conversation.
    pub starts_afresh: bool,
    /// No trigger names it: the head has moved under a review.
    pub is_catching_up: bool,
    /// Set if a session's message, or a channel's handler, has shaped the turn.
    #[serde(default)]
    pub message: Option<Message>,
    #[serde(default)]
    pub is_test: bool,
}

impl Brief {
    pub(crate) fn of_autofix(activity: Activity, trigger: String, lineage: Lineage) -> Self {
        let (was_asked, starts_afresh, is_catching_up, message, is_test) = Default::default();
        Self {
            activity,
            trigger,
            lineage,
            was_asked,
            starts_afresh,
            is_catching_up,
            message,
            is_test,
        }
    }
}

pub(crate) struct Case<'a> {
    pub id: &'a DeliveryId,
    pub activity: &'a Activity,
    /// The run that wrote what the activity is about.
    pub origin: Option<Origin>,
    pub max_depth: u32,
    pub repeat_pause: Duration,
    /// A person has sent it again.
    pub is_repeated: bool,
    pub is_test: bool,
}

impl Listener {
    pub(crate) fn triggers_for(&self, it: &Activity) -> impl Iterator<Item = &Armed> {
        self.triggers.iter().filter(|Armed { trigger, .. }| {
            let is_due = || it.facts.get(SCHEDULE) == Some(&schedule_name(trigger));
            it.kinds.contains(&trigger.on) && (trigger.on != CRON || is_due())
        })
    }
}

/// Why the bot will not wake, if that is plain before the service is asked. Most comments on a
/// forge are for no bot, and asking about each would spend its rate limit.
pub(crate) fn dismissal(bot: &Listener, activity: &Activity) -> Option<String> {
    if !bot.enabled {
        return Some("the bot is disabled".to_owned());
    }
    let mut mismatches = bot.triggers_for(activity).map(|armed| {
        let (service, event) = armed.event?;
        let is_comment = service.kind != ServiceKind::Chat && event.is_message;
        // A service may have to be asked for the message itself.
        (is_comment && activity.message_id.is_some())
            .then(|| armed.text_filters.mismatch(activity))?
    });
    let first = mismatches.next()??;
    mismatches.all(|mismatch| mismatch.is_some()).then_some(first)
}

pub(crate) fn is_push(activity: &Activity) -> bool {
    events(activity).any(|event| event.supersedes)
}

/// Such code is a stranger's, and must not run with the repository's secrets.
pub(crate) fn is_on_unmerged_fork(activity: &Activity) -> bool {
    activity.pull_request.as_ref().is_some_and(|it| it.is_from_fork && it.merge_commit.is_none())
}

fn events(activity: &Activity) -> impl Iterator<Item = &'static EventKind> {
    activity.kinds.iter().filter_map(|kind| Some(event_kind(kind)?.1))
}

/// Whether it brings commits that may want a look.
fn is_new_work(event: &EventKind) -> bool {
    event.supersedes || event.name.ends_with("_opened") || event.name.ends_with(".push")
}

impl Case<'_> {
    pub(crate) fn rule(&self, bot: &Listener) -> Ruling {
        self.accept(bot).unwrap_or_else(|why| Ruling::Close(Fate::Ignored, why))
    }

    /// The error is the reason for ignoring it.
    fn accept(&self, bot: &Listener) -> Result<Ruling, String> {
        let activity = self.activity;
        dismissal(bot, activity).map_or(Ok(()), Err)?;
        if activity.facts.contains_key(SKIPPED) {
            return Err("no server was running then, and its `missed` is \"skip\"".to_owned());
        }
        let is_closed = activity.pull_request.as_ref().is_some_and(|it| !it.is_open);
        if is_closed && !self.is_test && events(activity).any(is_new_work) {
            return Err("the pull request has been closed since".to_owned());
        }
        let armed = self.trigger_of(bot)?;
        let lineage = match &self.origin {
            Some(Origin { lineage, .. }) => Lineage { depth: lineage.depth + 1, ..lineage.clone() },
            None => Lineage { root: self.id.clone(), depth: 0 },
        };
        if lineage.depth > self.max_depth {
            let (root, limit) = (&lineage.root, self.max_depth);
            return Err(format!("the chain of runs from {root} has reached its depth of {limit}"));
        }
        let mut terms = self.terms(armed, lineage);
        if self.is_test {
            crate::testing::set_apart(&mut terms, self.id, activity);
        }
        if armed.is_none_or(|armed| armed.handler.is_none()) {
            return Ok(Ruling::Accept(terms));
        }
        if is_on_unmerged_fork(activity) {
            // The run is refused, which shows as a failed check. One such check is enough.
            let refused = events(activity).any(is_new_work).then_some(Ruling::Accept(terms));
            return refused.ok_or_else(|| "no handler hears of a fork's pull request".to_owned());
        }
        let willing = bot.triggers_for(activity).filter(|it| self.objection(bot, it).is_none());
        let mut handlers: Vec<_> = willing.filter_map(|armed| armed.handler.clone()).collect();
        handlers.dedup();
        Ok(ask_about(terms, handlers))
    }

    /// The first that accepts it: a plain one before a handler's, and one that is addressed to the
    /// bot before one that overhears.
    fn trigger_of<'a>(&self, bot: &'a Listener) -> Result<Option<&'a Armed>, String> {
        let activity = self.activity;
        let mut triggers: Vec<_> = bot.triggers_for(activity).collect();
        triggers.sort_by_key(|armed| (armed.handler.is_some(), !self.is_question(armed)));
        let mut objections = Vec::new();
        for armed in triggers {
            match self.objection(bot, armed) {
                Some(objection) if objections.contains(&objection) => {}
                Some(objection) => objections.push(objection),
                None => return Ok(Some(armed)),
            }
        }
        match activity.kinds.first() {
            _ if !objections.is_empty() => Err(objections.join("; ")),
            Some(kind) if kind == MANUAL || is_push(activity) => Ok(None),
            kind => Err(format!("it has no such trigger as `{}`", kind.map_or("", |it| it))),
        }
    }

    fn objection(&self, bot: &Listener, armed: &Armed) -> Option<String> {
        let (service, event) = armed.event?;
        let Armed { trigger, filters, .. } = armed;
        let is_reply = self.activity.facts.get(IN_THREAD).is_some_and(|it| it == "true");
        let wants_replies = filters.has_text() || trigger.when.contains_key(IN_THREAD);
        if event.name.ends_with(".message") && is_reply && !wants_replies {
            return Some("a reply in a thread needs `keywords` or a `regex`".to_owned());
        }
        self.objection_to_actor(bot, trigger, service, event)
            .or_else(|| filters.mismatch(self.activity))
    }

    fn objection_to_actor(
        &self,
        bot: &Listener,
        trigger: &Trigger,
        service: &Service,
        event: &EventKind,
    ) -> Option<String> {
        let actor = self.activity.actor.as_ref();
        let standing = actor.map_or(Standing::Unknown, |it| it.standing);
        let is_allowed = |name: &str| {
            let plain = |name: &str| name.trim().trim_end_matches("[bot]").to_lowercase();
            trigger.allow_bots.iter().any(|it| plain(it) == plain(name))
        };
        // A service desk's customer can edit and reopen a request, and so write to a bot.
        let may_be_stranger = service.kind == ServiceKind::Tracker
            && actor.is_some()
            && matches!(standing, Standing::Outsider | Standing::Unknown);
        let objection = match (&self.origin, standing) {
            // Commits and their checks deserve a look whoever made them. Depth bounds the chain.
            (Some(_), _) if !event.is_message => return None,
            (Some(origin), _) if origin.bot == bot.name => "the bot wrote it itself",
            (Some(origin), _) if is_allowed(&origin.bot) => return None,
            (Some(_), _) => "another bot of this server wrote it, which is not in its `allow_bots`",
            (None, Standing::Ourselves) if !is_new_work(event) => "this server did it itself",
            (None, _) if !event.is_message && !may_be_stranger => return None,
            (None, Standing::Bot) => match actor {
                Some(actor) if is_allowed(&actor.name) || is_allowed(&actor.id) => return None,
                _ => "a bot wrote it that is not in its `allow_bots`",
            },
            (None, Standing::Member) => return None,
            (None, _) if trigger.allow_anyone => return None,
            (None, Standing::Outsider) => {
                "its author is a guest or has no write access, and `allow_anyone` is not set"
            }
            (None, _) => "its author's access cannot be told, and `allow_anyone` is not set",
        };
        Some(objection.to_owned())
    }

    /// Without a word to call it by, a bot only overhears a channel's messages and a review.
    fn is_question(&self, Armed { event, filters, .. }: &Armed) -> bool {
        let Some((_, event)) = event else { return false };
        let is_overheard =
            [".message", ".review_submitted"].iter().any(|it| event.name.ends_with(it));
        let is_message = event.is_message && self.activity.message_id.is_some();
        is_message && (filters.has_text() || !is_overheard)
    }

    /// `None` for what gets a run each time.
    fn fold(&self, armed: &Armed) -> Option<Fold> {
        let (service, event) = armed.event?;
        let is_persons =
            self.activity.actor.as_ref().is_some_and(|it| it.standing == Standing::Member);
        (service.folds(event) && !self.is_repeated).then(|| Fold {
            name: event.name.to_owned(),
            free_runs: if is_persons { FREE_RUNS_FOR_PEOPLE } else { 1 },
            first_pause: self.repeat_pause,
        })
    }

    pub(crate) fn terms(&self, armed: Option<&Armed>, lineage: Lineage) -> Acceptance {
        let (activity, trigger) = (self.activity, armed.map(|armed| &armed.trigger));
        let on = trigger.map(|it| &it.on).or(activity.kinds.first()).cloned().unwrap_or_default();
        let usual = if is_push(activity) { WhenBusy::Supersede } else { WhenBusy::Queue };
        let busy = trigger.and_then(|it| it.busy).unwrap_or(usual);
        let named = activity.facts.get(TOPIC).or(trigger.and_then(|it| it.topic.as_ref()));
        let topic = match (&activity.topic, named) {
            (Some(topic), _) => match &activity.lasting_id {
                Some(id) => format!("{}:{id}", topic.service),
                None => topic.to_string(),
            },
            (None, Some(name)) => format!("named:{}", name.trim()),
            (None, None) if on == CRON => TICKS.to_owned(),
            (None, None) => self.id.to_string(),
        };
        let was_asked = armed.is_some_and(|armed| self.is_question(armed));
        Acceptance {
            key: activity.key.clone(),
            head: activity.pull_request.as_ref().map(|it| it.head_commit.clone()),
            needs_new_head: is_push(activity) && !self.is_repeated,
            was_asked: was_asked || on == WEBHOOK,
            // A steered message takes on its run's depth, which would let a chain go on for ever.
            may_steer: busy == WhenBusy::Steer && lineage.depth == 0,
            supersedes_waiting: busy == WhenBusy::Supersede || on == CRON,
            supersedes_running: busy == WhenBusy::Supersede,
            fold: armed.and_then(|armed| self.fold(armed)),
            caused_by: self.origin.as_ref().map(|origin| origin.run_id.clone()),
            brief: serde_json::json!(Brief {
                activity: activity.clone(),
                starts_afresh: topic == TICKS,
                is_catching_up: armed.is_none() && on != MANUAL,
                trigger: on,
                lineage,
                was_asked,
                message: None,
                is_test: false,
            }),
            topic,
        }
    }
}
