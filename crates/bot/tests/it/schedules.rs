use drover_bot::Schedule;
use jiff::Timestamp;
use serde_json::json;

use crate::trigger;

fn new_york(line: &str) -> Schedule {
    Schedule::of(&trigger(json!({"schedule": line, "timezone": "America/New_York"}))).unwrap()
}

/// The ticks after `start`, as its clocks show them.
fn ticks(schedule: &Schedule, start: &str, count: usize) -> Vec<String> {
    let first = schedule.next_after(start.parse().unwrap());
    let ticks = std::iter::successors(first, |tick| schedule.next_after(*tick)).take(count);
    let show =
        |tick: Timestamp| tick.in_tz("America/New_York").unwrap().strftime("%d %R %Z").to_string();
    ticks.map(show).collect()
}

const SPRING: &str = "2027-03-13T05:00:00Z";
const AUTUMN: &str = "2027-11-06T04:00:00Z";

#[test]
fn nine_stays_nine_when_the_clocks_change() {
    let nine = new_york("0 9 * * *");
    assert_eq!(ticks(&nine, SPRING, 3), ["13 09:00 EST", "14 09:00 EDT", "15 09:00 EDT"]);
    assert_eq!(ticks(&nine, AUTUMN, 3), ["06 09:00 EDT", "07 09:00 EST", "08 09:00 EST"]);
}

#[test]
fn a_missing_time_and_a_doubled_time_each_fire_once() {
    let missing = ticks(&new_york("30 2 * * *"), SPRING, 3);
    assert_eq!(missing, ["13 02:30 EST", "14 03:00 EDT", "15 02:30 EDT"]);
    let doubled = ticks(&new_york("30 1 * * *"), AUTUMN, 3);
    assert_eq!(doubled, ["06 01:30 EDT", "07 01:30 EDT", "08 01:30 EST"]);
    let twice_a_day = ticks(&new_york("30 1,13 * * *"), "2027-11-07T04:00:00Z", 2);
    assert_eq!(twice_a_day, ["07 01:30 EDT", "07 13:30 EST"]);
    let hourly = ticks(&new_york("hourly"), "2027-11-07T04:30:00Z", 3);
    assert_eq!(hourly, ["07 01:00 EDT", "07 01:00 EST", "07 02:00 EST"]);
}

/// A server may start at any moment, and must not find a tick that a running one would not.
#[test]
fn every_moment_agrees_on_the_ticks_around_it() {
    for line in ["30 1 * * *", "30 2 * * *", "30 1,2 * * *", "0 * * * *", "*/20 1-2 * * *"] {
        let schedule = new_york(line);
        for start in [SPRING, AUTUMN] {
            let first = schedule.next_after(start.parse().unwrap());
            let all = std::iter::successors(first, |tick| schedule.next_after(*tick));
            for [tick, next] in all.take(30).collect::<Vec<_>>().array_windows() {
                for millis in (tick.as_millisecond()..next.as_millisecond()).step_by(599_500) {
                    let now = Timestamp::from_millisecond(millis).unwrap();
                    assert_eq!(schedule.last_until(now), Some(*tick), "{line} at {now}");
                    assert_eq!(schedule.next_after(now), Some(*next), "{line} at {now}");
                }
            }
        }
    }
}

#[test]
fn presets_and_names_are_read_and_nonsense_is_not() {
    let weekend = "2027-01-02T12:00:00Z";
    for line in ["weekdays", "@Weekdays", " 0  0 * * MON-FRI "] {
        assert_eq!(ticks(&new_york(line), weekend, 1), ["04 00:00 EST"], "{line}");
    }
    for line in ["", "0 9 * *", "61 * * * *", "0 0 30 2 *", "*/0 * * * *", "every day", "٣ * * * *"]
    {
        let problems = Schedule::of(&trigger(json!({ "schedule": line }))).unwrap_err();
        assert_eq!(problems.0[0].field, "schedule", "{line}");
    }
}
