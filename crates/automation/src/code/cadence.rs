//! When a reminder is due.

use std::time::Duration;

use drover_bot::Schedule;
use drover_protocol::Trigger;
use drover_store::Reminder;
use jiff::Timestamp;

const MAX_REMINDER_BYTES: usize = 64 << 10;

/// `None` for one that does not repeat.
pub(super) fn next_time(reminder: &Reminder, after: Timestamp) -> Option<Timestamp> {
    match (reminder.every_ms, &reminder.cron) {
        (Some(period), _) => after.checked_add(Duration::from_millis(period)).ok(),
        (None, Some(line)) => {
            let trigger = Trigger { schedule: Some(line.clone()), ..Trigger::default() };
            Schedule::of(&trigger).ok()?.next_after(after)
        }
        (None, None) => None,
    }
}

/// The error says what is wrong with the reminder.
pub(super) fn first_time(reminder: &Reminder, shortest: Duration) -> Result<Timestamp, String> {
    let Reminder { every_ms, cron, at, prompt, handler, .. } = reminder;
    if [every_ms.is_some(), cron.is_some(), at.is_some()].iter().filter(|it| **it).count() != 1 {
        return Err("a reminder takes one of `every`, `cron`, `delay` and `at`".to_owned());
    }
    if prompt.as_ref().is_some_and(|it| !it.trim().is_empty()) == handler.is_some() {
        return Err("a reminder takes one of `prompt` and `handler`".to_owned());
    }
    if serde_json::json!(reminder).to_string().len() > MAX_REMINDER_BYTES {
        return Err("a reminder takes up to 64 KiB".to_owned());
    }
    if cron.as_ref().is_some_and(|line| line.split_whitespace().count() > 5)
        || every_ms.is_some_and(|period| Duration::from_millis(period) < shortest)
    {
        return Err(format!(
            "a reminder repeats after {shortest:?} or more, or by five cron fields"
        ));
    }
    at.or_else(|| next_time(reminder, Timestamp::now())).ok_or_else(|| {
        "that reminder would never be due. A cron line is such as \"0 9 * * 1-5\"".to_owned()
    })
}
