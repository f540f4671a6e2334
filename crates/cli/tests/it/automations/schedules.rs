//! When a schedule ticks.

use drover_testkit::{Latch, ScriptedModel, Step};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::clock::Clock;
use super::{Team, names};
use crate::support::assert_contains;

fn start_at(time: &str, steps: impl IntoIterator<Item = Step>) -> (Team, Clock) {
    let mut team = Team::stopped(ScriptedModel::start(steps), |_, _| String::new());
    let clock = Clock::of(&mut team.server, time);
    team.restart();
    (team, clock)
}

fn every(schedule: &str) -> Value {
    json!({"triggers": [{"on": "cron", "schedule": schedule, "timezone": "America/New_York"}]})
}

/// When each was due, as its zone writes that. None may have come before it.
fn ticks(team: &Team, bot: &str) -> Vec<String> {
    let own = team.deliveries().into_iter().filter(|it| it["bots"][0]["bot"] == bot);
    let due = own.map(|tick| {
        let summary = tick["summary"].as_str().unwrap();
        let due = summary.split_once("due at ").unwrap().1.split_once('[').unwrap().0;
        let received: Timestamp = tick["receivedAt"].as_str().unwrap().parse().unwrap();
        assert!(received >= due.parse().unwrap(), "{tick}");
        due.to_owned()
    });
    due.collect()
}

/// Sets the clock to each of `times`, and waits until a bot that ticks often has seen it.
fn pass(team: &Team, clock: &Clock, times: &[&str]) {
    for time in times {
        clock.set(time);
        let time: Timestamp = time.parse().unwrap();
        team.outcomes_when("watch", |_| {
            ticks(team, "watch")
                .last()
                .is_some_and(|last| last.parse::<Timestamp>().unwrap() >= time)
        });
    }
}

#[test]
fn local_times_hold_when_the_clocks_change() {
    for (start, times, wanted) in [
        (
            "2027-03-13T08:00:00-05:00",
            &[
                "2027-03-13T09:00:00-05:00",
                "2027-03-14T01:30:00-05:00",
                "2027-03-14T03:00:00-04:00",
                "2027-03-14T03:30:00-04:00",
                "2027-03-14T08:30:00-04:00",
                "2027-03-14T09:00:00-04:00",
                "2027-03-14T10:00:00-04:00",
            ],
            [
                "03-13T09:00:00-05:00 03-14T09:00:00-04:00",
                "03-14T03:00:00-04:00",
                "03-14T01:30:00-05:00",
            ],
        ),
        (
            "2027-11-06T08:00:00-04:00",
            &[
                "2027-11-06T09:00:00-04:00",
                "2027-11-07T01:30:00-04:00",
                "2027-11-07T01:10:00-05:00",
                "2027-11-07T01:30:00-05:00",
                "2027-11-07T02:30:00-05:00",
                "2027-11-07T08:00:00-05:00",
                "2027-11-07T09:00:00-05:00",
            ],
            [
                "11-06T09:00:00-04:00 11-07T09:00:00-05:00",
                "11-07T02:30:00-05:00",
                "11-07T01:30:00-04:00",
            ],
        ),
    ] {
        let (team, clock) = start_at(start, []);
        team.admin().post("/v1/pause", json!({})).is(200);
        let bots = [("nine", "0 9 * * *"), ("skipped", "30 2 * * *"), ("doubled", "30 1 * * *")];
        for (name, schedule) in bots.into_iter().chain([("watch", "*/10 * * * *")]) {
            team.bot(name, every(schedule));
        }
        pass(&team, &clock, times);
        for ((name, _), wanted) in bots.into_iter().zip(wanted) {
            team.outcomes_when(name, |all| all.len() >= wanted.split(' ').count());
            assert_eq!(ticks(&team, name).join(" ").replace("2027-", ""), wanted, "{name}");
        }
    }
}

#[test]
fn ticks_need_no_client_and_go_on_after_a_kill() {
    let (mut team, clock) = start_at("2027-01-04T08:30:00-05:00", [Step::hang()]);
    team.bot("report", every("hourly"));
    team.restart();
    clock.set("2027-01-04T09:00:00-05:00");
    team.model.wait_for_requests(1);

    team.restart();
    clock.set("2027-01-04T10:00:00-05:00");
    team.model.wait_for_requests(3);
    let [first, second] = [1, 2].map(|nth| team.started("report", nth));
    for run in [&first, &second] {
        team.admin().finish(run);
    }
    assert_ne!(first.agent, second.agent);
    assert_eq!(ticks(&team, "report"), ["2027-01-04T09:00:00-05:00", "2027-01-04T10:00:00-05:00"]);
}

#[test]
fn missed_ticks_are_made_up_for_once_or_skipped() {
    let (mut team, clock) = start_at("2027-01-04T08:30:00-05:00", []);
    let mut skipping = every("hourly");
    skipping["triggers"][0]["missed"] = json!("skip");
    team.bot("once", every("hourly"));
    team.bot("skip", skipping);
    team.server.kill();
    clock.set("2027-01-04T12:02:00-05:00");
    team.restart();

    team.admin().finish(&team.started("once", 1));
    assert_eq!(ticks(&team, "once"), ["2027-01-04T12:00:00-05:00"]);
    assert_contains(&team.model.requests()[0].user_texts()[0], "while no server was running");
    assert_contains(team.outcomes("skip", 1)[0]["reason"].as_str().unwrap(), "\"skip\"");

    team.restart();
    clock.set("2027-01-04T13:00:00-05:00");
    assert_eq!(names(&team.outcomes("skip", 2)), ["ignored", "started"]);
    assert_eq!(names(&team.outcomes("once", 2)), ["started", "started"]);
}

#[test]
fn a_tick_waits_for_the_last_and_only_the_newest_waits() {
    let latch = Latch::new();
    let steps = [Step::text("At last").held_until(&latch)];
    let (team, clock) = start_at("2027-01-04T08:59:00-05:00", steps);
    team.bot("slow", every("0-2 9 * * *"));
    for (count, time) in (1..).zip(["09:00", "09:01", "09:02"]) {
        clock.set(&format!("2027-01-04T{time}:00-05:00"));
        team.outcomes_when("slow", |all| all.len() >= count);
        team.model.wait_for_requests(1);
    }
    team.outcomes_when("slow", |all| names(all) == ["started", "superseded", "waiting"]);
    latch.open();
    team.admin().finish(&team.started("slow", 2));
}
