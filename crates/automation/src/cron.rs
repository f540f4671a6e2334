//! Makes a delivery of each tick of a schedule.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_bot::{CRON, Schedule};
use drover_protocol::{MissedTicks, Trigger};
use drover_store::NewDelivery;
use jiff::{SignedDuration, Timestamp};

use crate::AutomationError;
use crate::automations::Inbox;
use crate::reading::{Tick, payload};

/// No timer knows of a clock that is set, or of a machine that sleeps.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);
/// A tick that is noticed later than this was slept through.
pub(crate) const GRACE: SignedDuration = SignedDuration::from_mins(5);

struct Timer {
    bot: String,
    name: String,
    topic: String,
    schedule: Schedule,
    missed: MissedTicks,
    next: Option<Timestamp>,
}

/// By the name of the bookmark that says up to when each has ticked.
type Timers = BTreeMap<String, Timer>;

pub(crate) fn schedule_name(trigger: &Trigger) -> String {
    let line = trigger.schedule.as_deref().unwrap_or_default();
    let topic = trigger.topic.as_ref().map(|topic| format!(" for {topic}")).unwrap_or_default();
    format!("{line} in {}{topic}", trigger.timezone.as_deref().unwrap_or("UTC"))
}

/// A tick from before `started` was missed.
pub(crate) async fn run(inbox: Inbox, started: Timestamp) {
    let (mut timers, mut version) = (Timers::new(), None);
    loop {
        let latest = inbox.index().version;
        let worked = async {
            if version != Some(latest) {
                wind(&inbox, &mut timers).await?;
                version = Some(latest);
            }
            fire(&inbox, &mut timers, started).await
        };
        if let Err(error) = worked.await {
            tracing::error!(%error, "cannot keep the schedules; trying again");
        }
        tokio::time::sleep(LONGEST_SLEEP).await;
    }
}

/// A schedule that is new, or enabled again, owes no tick from before.
async fn wind(inbox: &Inbox, timers: &mut Timers) -> Result<(), AutomationError> {
    let bots: Vec<_> = inbox.index().enabled().cloned().collect();
    let (store, mut wound) = (inbox.store(), Timers::new());
    let bookmarks = store.bookmarks(CRON).await?;
    for bot in bots {
        for trigger in bot.triggers.iter().map(|it| &it.trigger).filter(|it| it.on == CRON) {
            let name = schedule_name(trigger);
            let Ok(schedule) = Schedule::of(trigger) else {
                tracing::error!(bot = bot.name, schedule = name, "a schedule cannot be read");
                continue;
            };
            let bookmark = format!("{} {name}", bot.name);
            let since = match bookmarks.get(&bookmark).and_then(|time| time.parse().ok()) {
                Some(since) => since,
                None => {
                    store.set_bookmark(CRON, &bookmark, Some(&bot.saved_at.to_string())).await?;
                    bot.saved_at
                }
            };
            let next =
                timers.get(&bookmark).map_or_else(|| schedule.next_after(since), |it| it.next);
            let missed = trigger.missed.unwrap_or_default();
            let (bot, topic) = (bot.name.clone(), trigger.topic.clone().unwrap_or_default());
            wound.insert(bookmark, Timer { bot, name, topic, schedule, missed, next });
        }
    }
    for unused in bookmarks.keys().filter(|name| !wound.contains_key(*name)) {
        store.set_bookmark(CRON, unused, None).await?;
    }
    *timers = wound;
    Ok(())
}

async fn fire(
    inbox: &Inbox,
    timers: &mut Timers,
    started: Timestamp,
) -> Result<(), AutomationError> {
    let now = Timestamp::now();
    for (bookmark, timer) in timers {
        let Some(next) = timer.next.filter(|next| *next <= now) else { continue };
        let latest = timer.schedule.last_until(now).filter(|it| (next..=now).contains(it));
        let due = latest.unwrap_or(next);
        let was_missed = due < started || now.duration_since(due) > GRACE;
        let tick = Tick {
            schedule: timer.name.clone(),
            due: due.to_zoned_datetime(timer.schedule.zone().clone()).to_string(),
            was_missed,
            is_skipped: was_missed && timer.missed == MissedTicks::Skip,
        };
        // The same tick is a repeat: from another of the bot's schedules, or after a hand-over here.
        let delivery = NewDelivery {
            service: CRON.to_owned(),
            source_id: format!("{due} {} {}", timer.bot, timer.topic).trim_end().to_owned(),
            event: "tick".to_owned(),
            bot: Some(timer.bot.clone()),
            payload: payload(&tick),
        };
        inbox.store().check_fence().await?;
        inbox.take_in(CRON, delivery).await?;
        inbox.store().set_bookmark(CRON, bookmark, Some(&now.to_string())).await?;
        timer.next = timer.schedule.next_after(now);
    }
    Ok(())
}
