//! Autofix's part in routing: it hears its switch, and accepts a failed check for the fixer.

use drover_protocol::{Activity, DeliveryId, Lineage, Standing};
use drover_store::{Acceptance, AutofixSwitch, Fate, Ruling};
use jiff::Timestamp;

use super::command::{self, Command};
use super::fixer::{Fixer, Kind};
use super::{Subject, TRIGGER};
use crate::Mode;
use crate::automations::Inbox;
use crate::hitch::Hitch;
use crate::rules::Brief;

const FAILURES: [&str; 3] = ["failure", "timed_out", "startup_failure"];
const NO_FIXER: &str = "Autofix is on, but nobody can push here yet. Give a bot of this \
    repository the tool `push_to_pr`, or link your account with `drover account link` and switch \
    it on again.";

type Rulings = Vec<(String, Ruling)>;

/// Whether it is worth asking the service about.
pub(crate) fn concerns(inbox: &Inbox, activity: &Activity) -> bool {
    let may_switch =
        || is(activity, ".pr_comment") && activity.text.to_ascii_lowercase().contains("autofix");
    inbox.mode == Mode::Serve && (is_failed_check(activity) || may_switch())
}

/// Amends what the bots have ruled. Returns what is to be said of a delivery that none accepts.
pub(crate) async fn rule(
    inbox: &Inbox,
    id: &DeliveryId,
    activity: &Activity,
    only: Option<&str>,
    rulings: &mut Rulings,
) -> Result<Option<String>, Hitch> {
    let is_failure = inbox.mode == Mode::Serve && has_failed(activity);
    // Whoever sends a comment again may have no right to the switch.
    if !is_failure && (only.is_some() || !concerns(inbox, activity)) {
        return Ok(None);
    }
    let Some(subject) = Subject::of(inbox, activity).await? else { return Ok(None) };
    let mut case = Case { subject, id, activity, rulings };
    let reason = match is_failure {
        true => case.hear_failure().await?,
        false => case.hear_comment().await?,
    };
    rulings.retain(|(bot, _)| only.is_none_or(|only| only == bot));
    Ok(reason)
}

pub(super) fn is_failed_check(activity: &Activity) -> bool {
    is(activity, ".check_completed") && has_failed(activity)
}

/// Of a check, or of a whole workflow.
fn has_failed(activity: &Activity) -> bool {
    activity.facts.get("conclusion").is_some_and(|it| FAILURES.contains(&it.as_str()))
}

fn is(activity: &Activity, event: &str) -> bool {
    activity.kinds.iter().any(|kind| kind.ends_with(event))
}

struct Case<'a> {
    subject: Subject<'a>,
    id: &'a DeliveryId,
    activity: &'a Activity,
    rulings: &'a mut Rulings,
}

impl Case<'_> {
    async fn hear_failure(&mut self) -> Result<Option<String>, Hitch> {
        let Some(fixer) = self.subject.fixer().await? else {
            let reason = "autofix is on, but no bot or linked user can push there";
            return Ok(self.subject.is_switched_on().then(|| reason.to_owned()));
        };
        let own = self.rulings.iter().find(|(bot, _)| *bot == fixer.name).map(|(_, it)| it);
        let objection = self.subject.objection(&fixer);
        // On a branch of its own making, a bot's trigger would start another agent and branch.
        let keeps_own = match own {
            Some(Ruling::Ask(_)) => true,
            Some(Ruling::Accept(_)) => objection.is_some() && !fixer.owns_branch(),
            _ => false,
        };
        let ruling = match objection {
            _ if keeps_own => return Ok(None),
            None if is_failed_check(self.activity) => self.accept(&fixer).await?,
            _ if own.is_none() && !is_failed_check(self.activity) => return Ok(None),
            None => skipped("it follows the checks of this pull request"),
            Some(objection) => match own {
                Some(Ruling::Close(fate, why)) => {
                    Ruling::Close(*fate, format!("{why}; autofix: {objection}"))
                }
                _ => skipped(&objection),
            },
        };
        self.put(fixer.name, ruling);
        Ok(None)
    }

    async fn hear_comment(&mut self) -> Result<Option<String>, Hitch> {
        let (inbox, activity) = (self.subject.inbox, self.activity);
        let service = &self.subject.topic.service;
        let Some(connector) = inbox.connectors().get(service) else { return Ok(None) };
        let own_name = connector.own_name().await?;
        let Some(Command { is_on, is_alone }) = command::read(&activity.text, own_name.as_deref())
        else {
            return Ok(None);
        };
        let Some(actor) = activity.actor.as_ref().filter(|it| it.standing == Standing::Member)
        else {
            return Ok(Some("only a person with write access can switch autofix".to_owned()));
        };
        let now = Timestamp::now();
        let comment = activity.message_id.as_deref().and_then(|id| id.parse().ok());
        let switch = AutofixSwitch {
            is_on,
            comment: comment.unwrap_or(now.as_microsecond()),
            head: self.subject.pull_request.head_commit.clone(),
            user: inbox.store().user_of_account(service, &actor.id).await?.map(|user| user.id),
            at: now,
        };
        if is_alone {
            for (_, ruling) in self.rulings.iter_mut() {
                *ruling = Ruling::Close(Fate::Ignored, "it only switches autofix".to_owned());
            }
        }
        if !inbox.store().switch_autofix(&self.subject.key(), &switch).await? {
            return Ok(Some("a later comment has switched autofix".to_owned()));
        }
        let occasion = format!("switch-{}", activity.key);
        self.subject.switch = Some(switch);

        let fixer = self.subject.fixer().await?;
        let objection = fixer.as_ref().and_then(|fixer| self.subject.objection(fixer));
        let used_up = self.subject.used_up(&inbox.store().autofixes(&self.subject.key()).await?);
        let objection = self.subject.obstacle().map(str::to_owned).or(objection).or(used_up);
        let answer = match (is_on, &objection, &fixer) {
            (false, ..) => "Autofix is off for this pull request.".to_owned(),
            (true, Some(objection), _) => format!("Autofix cannot work here: {objection}."),
            (true, None, None) => NO_FIXER.to_owned(),
            (true, None, Some(_)) => "Autofix is on for this pull request.".to_owned(),
        };
        self.subject.say(fixer.as_ref(), &occasion, answer).await?;

        let news = format!("autofix is {}", if is_on { "on" } else { "off" });
        if let Some(fixer) = fixer.filter(|_| is_alone) {
            // People switch it on because a check is red.
            let ruling = match objection {
                None => self.accept(&fixer).await?,
                Some(_) => Ruling::Close(Fate::Handled, news.clone()),
            };
            self.put(fixer.name, ruling);
        }
        Ok(Some(news))
    }

    async fn accept(&self, fixer: &Fixer) -> Result<Ruling, Hitch> {
        let Subject { inbox, topic, pull_request, .. } = &self.subject;
        // Follow-ups have a limit of their own, so they share the root and add no depth.
        let marks = [drover_connectors::commit_mark(&pull_request.head_commit)];
        let origin = inbox.store().origin_of(&marks, None).await?;
        let new_root = || Lineage { root: self.id.clone(), depth: 0 };
        let brief = Brief::of_autofix(
            self.activity.clone(),
            format!("{}{TRIGGER}", topic.service),
            origin.map_or_else(new_root, |origin| origin.lineage),
        );
        Ok(Ruling::Accept(Acceptance {
            topic: match fixer.kind {
                Kind::Agent(_) => format!("autofix:{topic}"),
                Kind::Bot | Kind::Person => topic.to_string(),
            },
            key: self.activity.key.clone(),
            head: None,
            needs_new_head: false,
            // Like a question, it is no review that a push makes pointless or leaves owed.
            was_asked: true,
            may_steer: false,
            supersedes_waiting: false,
            supersedes_running: false,
            caused_by: None,
            fold: None,
            brief: serde_json::json!(brief),
        }))
    }

    fn put(&mut self, name: String, ruling: Ruling) {
        self.rulings.retain(|(bot, _)| *bot != name);
        self.rulings.push((name, ruling));
    }
}

impl Subject<'_> {
    /// Why autofix is not for this pull request.
    pub(super) fn objection(&self, fixer: &Fixer) -> Option<String> {
        let index = self.inbox.index();
        let is_a_bots =
            matches!(fixer.kind, Kind::Bot) || fixer.cloud().is_some_and(|it| it.bot.is_some());
        let bot = index.bot(&fixer.name);
        let of_bot = bot.and_then(|bot| bot.definition.spec.autofix);
        let objection = match &self.switch {
            _ if self.obstacle().is_some() => self.obstacle()?,
            Some(AutofixSwitch { is_on: false, .. }) => "it is switched off for this pull request",
            _ if is_a_bots && bot.is_none_or(|bot| !bot.enabled) => "the bot is disabled",
            _ if of_bot == Some(false) => "the bot's `autofix` is false",
            _ if fixer.cloud().is_some_and(|it| it.archived) => "the agent is archived",
            Some(_) => return None,
            None if !fixer.owns_branch() && !fixer.is_agents => {
                "nobody has switched it on for this pull request"
            }
            None if of_bot.unwrap_or(self.inbox.engine.config().automations().autofix) => {
                return None;
            }
            None => "the server's `autofix` is false, and nobody has switched it on",
        };
        Some(objection.to_owned())
    }
}

fn skipped(why: &str) -> Ruling {
    Ruling::Close(Fate::Ignored, format!("autofix: {why}"))
}
