//! What a stored delivery means, whether a service or Drover itself made it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use drover_bot::{CRON, WEBHOOK};
use drover_connectors::{Connectors, Envelope, Reading};
use drover_protocol::Activity;
use drover_store::{NewDelivery, StoredDelivery};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::code::REMINDER;
use crate::sessions::SESSION;
use crate::testing::SAMPLE;

/// The service and the trigger of a run that a person has asked for.
pub(crate) const MANUAL: &str = "manual";

/// Facts of Drover's own activities.
pub(crate) const TOPIC: &str = "topic";
pub(crate) const SCHEDULE: &str = "schedule";
pub(crate) const SKIPPED: &str = "skipped";

#[derive(Serialize, Deserialize)]
pub(crate) struct Call {
    pub text: String,
    pub topic: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub by: String,
    pub text: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Tick {
    /// The line and its zone.
    pub schedule: String,
    /// In that zone.
    pub due: String,
    /// It passed while no server was running.
    pub was_missed: bool,
    pub is_skipped: bool,
}

pub(crate) fn payload(content: &impl Serialize) -> Vec<u8> {
    // Text and flags always have a JSON form.
    serde_json::to_vec(content).unwrap_or_default()
}

/// The error says why it can never be read.
pub(crate) fn read(connectors: &Connectors, delivery: StoredDelivery) -> Result<Reading, String> {
    let NewDelivery { service, source_id, event, bot, payload } = delivery.content;
    let own = |activity| {
        Reading::Activity(Box::new(Activity { kinds: vec![service.clone()], ..activity }))
    };
    let mut reading = match service.as_str() {
        CRON => own(tick(parse(&payload)?)),
        WEBHOOK => own(call(parse(&payload)?)),
        REMINDER => own(Activity { summary: "A reminder is due".into(), ..Activity::default() }),
        MANUAL => own(request(parse(&payload)?)),
        SAMPLE => Reading::Activity(parse(&payload)?),
        SESSION => {
            own(Activity { summary: "A message for a session".into(), ..Activity::default() })
        }
        _ => {
            let connector = connectors.get(&service);
            let connector = connector.ok_or(format!("config.toml has no [{service}] any more"))?;
            let envelope = Envelope { id: source_id, event, payload: payload.into() };
            catch_unwind(AssertUnwindSafe(|| connector.read(&envelope)))
                .map_err(|_| "the server failed on its payload")?
        }
    };
    match &mut reading {
        // Whoever sends it to one bot means it as news.
        Reading::Activity(activity) if bot.is_some() => activity.key = delivery.id.to_string(),
        Reading::Press(_) if bot.is_some() => {
            return Ok(Reading::Ignored("the press of a button is not repeated".to_owned()));
        }
        _ => {}
    }
    Ok(reading)
}

pub(crate) fn parse<T: DeserializeOwned>(payload: &[u8]) -> Result<T, String> {
    serde_json::from_slice(payload).map_err(|error| format!("its payload is damaged: {error}"))
}

fn tick(Tick { schedule, due, was_missed, is_skipped }: Tick) -> Activity {
    let summary = match was_missed {
        true => format!("The schedule was due at {due}, while no server was running"),
        false => format!("The schedule is due at {due}"),
    };
    let skipped = is_skipped.then(|| (SKIPPED.to_owned(), String::new()));
    let facts = [(SCHEDULE.to_owned(), schedule)].into_iter().chain(skipped).collect();
    Activity { summary, facts, ..Activity::default() }
}

fn call(Call { text, topic }: Call) -> Activity {
    let facts = topic.map(|topic| (TOPIC.to_owned(), topic)).into_iter().collect();
    Activity { summary: "The webhook was called".to_owned(), text, facts, ..Activity::default() }
}

fn request(Request { by, text }: Request) -> Activity {
    Activity { summary: format!("{by} has asked for a run"), text, ..Activity::default() }
}
