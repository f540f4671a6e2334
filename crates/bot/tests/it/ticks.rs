//! What holds of every schedule, above all on the days when clocks change.

use drover_bot::Schedule;
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use serde_json::json;

use crate::trigger;

/// Among them are changes at midnight, by half an hour, and at odd minutes.
const ZONES: &[&str] = &[
    "Europe/Berlin",
    "America/New_York",
    "America/Santiago",
    "Australia/Lord_Howe",
    "Pacific/Chatham",
];

fn schedule(line: &str, zone: &str) -> Schedule {
    Schedule::of(&trigger(json!({"on": "cron", "schedule": line, "timezone": zone}))).unwrap()
}

/// A zone, and a time from a day before one of its changes to a little after.
fn near_a_change() -> impl Strategy<Value = (&'static str, Timestamp)> {
    (prop::sample::select(ZONES), 0..8usize, -86_400..7_200i64).prop_map(|(zone, nth, offset)| {
        let changes = jiff::tz::TimeZone::get(zone).unwrap();
        let change = changes.following("2022-01-01T00:00:00Z".parse().unwrap()).nth(nth).unwrap();
        (zone, change.timestamp() + SignedDuration::from_secs(offset))
    })
}

proptest! {
    #[test]
    fn ticks_rise_and_are_the_same_looking_back_as_looking_ahead(
        line in r"(0|15|45|\*/20|10,40) (\*|0|1|2|3|1-3|\*/2|23) \* \* (\*|0|1-5)",
        (zone, mut time) in near_a_change(),
    ) {
        let schedule = schedule(&line, zone);
        let mut last = None;
        for _ in 0..12 {
            let tick = schedule.next_after(time).unwrap();
            prop_assert!(tick > time);
            prop_assert_eq!(schedule.last_until(tick), Some(tick));
            if last.is_some() {
                prop_assert_eq!(schedule.last_until(tick - SignedDuration::from_secs(1)), last);
            }
            (time, last) = (tick, Some(tick));
        }
    }

    #[test]
    fn a_daily_schedule_ticks_once_on_each_day(
        hour in prop::sample::select(&[0, 1, 2, 3, 9, 23][..]),
        minute in 0..60i8,
        (zone, time) in near_a_change(),
    ) {
        let schedule = schedule(&format!("{minute} {hour} * * *"), zone);
        let start = time - SignedDuration::from_hours(48);
        let ticks = std::iter::successors(schedule.next_after(start), |it| schedule.next_after(*it));
        let days: Vec<_> =
            ticks.take(6).map(|it| it.to_zoned_datetime(schedule.zone().clone()).date()).collect();
        prop_assert_eq!(days.len(), 6);
        for pair in days.windows(2) {
            prop_assert_eq!(pair[0].tomorrow().unwrap(), pair[1]);
        }
    }
}
