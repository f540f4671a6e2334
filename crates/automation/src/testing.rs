//! Test runs: a bot is given a past delivery or a sample, apart from its live work, and its writes
//! are captured. A disabled bot can be tested too.

use drover_bot::{CRON, Problem, Problems, RegistryError, WEBHOOK, event_kind};
use drover_protocol::{Activity, DeliveryId, Lineage, Place, Session, Topic, TopicKind};
use drover_store::{Acceptance, DeliveryState, Fate, NewDelivery, Ruling, StoreError};
use jiff::Timestamp;

use crate::arrivals::for_bot;
use crate::automations::Inbox;
use crate::code::REMINDER;
use crate::hitch::Hitch;
use crate::index::Listener;
use crate::reading::{MANUAL, payload};
use crate::routing::record;
use crate::rules::Case;
use crate::sessions::SESSION;
use crate::{Admission, AutomationError, Automations, Message};

/// The service of a sample's delivery, whose payload is an activity.
pub(crate) const SAMPLE: &str = "sample";
/// Begins the source id of a test's delivery. No bot's name, which begins others, has a space.
const MARK: &str = "test run:";

/// A made-up event. It is not held against the trigger's filters, and no handler hears of it.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// One of the bot's triggers. Absent: a request by hand.
    pub on: Option<String>,
    pub text: String,
    /// A real one that it is about: `12`, or `owner/name#12`.
    pub pull_request: Option<String>,
}

/// Whether the delivery that has this source id is a test's.
pub fn is_test(source_id: &str) -> bool {
    source_id.starts_with(MARK)
}

/// Whether a test can repeat the deliveries of this service.
pub fn can_test_with(service: &str) -> bool {
    ![SESSION, REMINDER].contains(&service)
}

impl Automations {
    /// The caller has checked that whoever asks manages the bot, and sees the delivery.
    pub async fn test_with(
        &self,
        id: &DeliveryId,
        bot: &str,
    ) -> Result<DeliveryId, AutomationError> {
        let copy = self.copy_for(id, bot).await?;
        if !can_test_with(&copy.service) {
            let cause = "a session's message or a reminder cannot be repeated as a test".to_owned();
            return Err(StoreError::Invalid { cause, fix: "Use a sample.".to_owned() }.into());
        }
        self.begin_test(copy).await
    }

    /// The caller has checked that whoever asks manages the bot.
    pub async fn test_sample(
        &self,
        bot: &str,
        sample: Sample,
    ) -> Result<DeliveryId, AutomationError> {
        let listener = self.0.current(bot).await?;
        let activity = make_up(&self.0, &listener, sample).await;
        let activity = activity.map_err(|it| RegistryError::from(Problems::from(it)))?;
        self.begin_test(for_bot(bot, SAMPLE, &activity.kinds[0], payload(&activity))).await
    }

    async fn begin_test(&self, mut delivery: NewDelivery) -> Result<DeliveryId, AutomationError> {
        delivery.source_id.insert_str(0, MARK);
        self.0.take_in(MANUAL, delivery).await
    }
}

async fn make_up(inbox: &Inbox, bot: &Listener, sample: Sample) -> Result<Activity, Problem> {
    let Sample { on, text, pull_request } = sample;
    let has = |on: &String| bot.definition.spec.triggers.iter().any(|it| it.on == *on);
    if on.as_ref().is_some_and(|on| !has(on)) {
        return Err(Problem::new("on", "the bot has no such trigger"));
    }
    let on = on.unwrap_or_else(|| MANUAL.to_owned());
    let event = event_kind(&on);
    let summary = match (event, on.as_str()) {
        (Some((_, event)), _) => event.description.to_owned(),
        (_, CRON) => format!("The schedule is due at {:.0}", Timestamp::now()),
        (_, WEBHOOK) => "The webhook was called".to_owned(),
        _ => "A run was asked for".to_owned(),
    };
    let mut activity = Activity { kinds: vec![on], summary, text, ..Activity::default() };
    let Some(written) = pull_request else { return Ok(activity) };

    let refuse = |message: &str| Problem::new("pullRequest", message);
    let service = event.map_or("", |(service, _)| service.name);
    let forge = inbox.connectors().get(service).and_then(|it| it.forge());
    let forge = forge.ok_or_else(|| refuse("only an event of a connected forge can have one"))?;
    let (repo, number) = written.trim().rsplit_once('#').unwrap_or(("", written.trim()));
    let number: u64 = number.parse().map_err(|_| refuse("write it like 12, or acme/shop#12"))?;
    let repo = bot.repos_on(service).find(|it| repo.is_empty() || it.eq_ignore_ascii_case(repo));
    let place = repo.ok_or_else(|| refuse("it is in none of the bot's repositories"))?.to_owned();
    let (service, kind) = (service.to_owned(), TopicKind::PullRequest);
    let topic = Topic { service, kind, place: place.clone(), id: number.to_string() };
    let found = forge.pull_request(&topic).await.map_err(|error| refuse(&error.to_string()))?;
    activity.summary += &format!(": {place}#{number}");
    activity.url = Some(found.url.clone());
    activity.place = Some(Place { id: place, name: None });
    Ok(Activity { topic: Some(topic), pull_request: Some(found), ..activity })
}

pub(crate) async fn route_sample(
    inbox: &Inbox,
    id: &DeliveryId,
    bot: String,
    activity: &Activity,
) -> Result<(), Hitch> {
    let (origin, max_depth, repeat_pause) = Default::default();
    let case =
        Case { id, activity, origin, max_depth, repeat_pause, is_repeated: true, is_test: true };
    let listener = inbox.index().bot(&bot).cloned();
    let ruling = match listener {
        Some(listener) => {
            let armed = listener.triggers.iter().find(|it| activity.kinds.contains(&it.trigger.on));
            let mut terms = case.terms(armed, Lineage { root: id.clone(), depth: 0 });
            set_apart(&mut terms, id, activity);
            Ruling::Accept(terms)
        }
        None => Ruling::Close(Fate::Dropped, "the bot was deleted".to_owned()),
    };
    let reason = "its bot has not accepted it";
    Ok(record(inbox, id, DeliveryState::Ignored, reason, &[(bot, ruling)]).await?)
}

/// Makes it a dry run with an agent of its own, so that it neither joins nor stops live work.
pub(crate) fn set_apart(terms: &mut Acceptance, id: &DeliveryId, activity: &Activity) {
    let (channel, title) = (Session::TRIGGER.to_owned(), format!("[test] {}", activity.summary));
    let message = Message {
        session: Session { channel, title: Some(title), dry_run: true, ..Session::default() },
        admission: Admission::Queue,
        // The brief has the whole of it.
        activity: Some(Activity::default()),
        ..Message::default()
    };
    terms.topic = id.to_string();
    terms.brief["is_test"] = true.into();
    message.shape(terms);
}
