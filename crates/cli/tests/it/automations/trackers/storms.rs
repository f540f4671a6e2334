//! News that comes again and again.

use drover_testkit::trackers::Who;
use drover_testkit::{Latch, Step};
use serde_json::Value;

use super::{BOT, Desk, on};
use crate::automations::names;
use crate::support::{assert_contains, wait_until};

impl Desk {
    fn outcomes_named(&self, outcome: &str) -> Vec<Value> {
        let page = self.admin().get(&format!("/v1/deliveries?limit=100&outcome={outcome}")).is(200);
        page["items"].as_array().unwrap().iter().map(|it| it["bots"][0].clone()).collect()
    }

    /// Returns once the last has been routed, and so all have.
    fn storm(&self, alerts: usize) {
        let (url, tracker) =
            (format!("{}/hooks/{}", self.url, self.tracker.service()), &self.tracker);
        let send = |_: usize| assert_eq!(tracker.alert(1).send(&url), 202);
        std::thread::scope(|scope| {
            for _ in 0..10 {
                scope.spawn(|| (0..alerts / 10).for_each(send));
            }
        });
        wait_until("every alert is routed", || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            self.deliveries().iter().all(|it| it["bots"][0].is_object())
        });
    }
}

#[test]
fn a_thousand_alerts_make_one_agent_and_one_run_and_hold_up_no_question() {
    let mut desk = Desk::start("sentry", "", on(&["sentry.alert", "sentry.comment"]), Vec::new());
    desk.tracker.open(Who::Monitor, "Checkout fails", "There is no coupon");
    // In waves, so that each wait is short on a loaded machine.
    for _ in 0..5 {
        desk.storm(200);
    }
    desk.model.wait_for_requests(1);
    let first = crate::automations::run_of(&desk.outcomes_named("started")[0]);
    desk.admin().finish(&first);
    assert!(desk.tracker.requests().len() < 10);

    // A drip that follows, with nothing running, starts nothing either.
    desk.team.restart();
    for _ in 0..2 {
        desk.storm(10);
    }
    desk.send(&desk.tracker.comment(1, Who::Alice, "Is it still failing?"));
    let answer = desk.started(BOT, 1);
    desk.admin().finish(&answer);
    assert_eq!(answer.agent, first.agent);
    assert_eq!((desk.outcomes_named("started").len(), desk.model.requests().len()), (2, 2));
    let [held] = &desk.outcomes_named("waiting")[..] else { panic!("not one waits") };
    assert_contains(held["reason"].as_str().unwrap(), "it is a repeat, and waits for more until");
    assert_contains(
        desk.outcomes_named("superseded")[0]["reason"].as_str().unwrap(),
        "folded into",
    );
}

#[test]
fn what_arrives_during_a_run_is_one_follow_up_after_the_pause() {
    let latch = Latch::new();
    let steps = vec![Step::text("Looked.").held_until(&latch)];
    let pause = "[automations]\nrepeat_pause = \"1s\"";
    let desk = Desk::start("pagerduty", pause, on(&["pagerduty.incident_event"]), steps);
    desk.send(&desk.tracker.open(Who::Monitor, "Checkout fails", "p99 is 9s"));
    desk.model.wait_for_requests(1);
    desk.storm(50);
    latch.open();
    assert_eq!(desk.finish(1), desk.finish(2));
    assert_contains(&desk.heard().0, "It is the last of 50 such events");
    let outcomes = desk.outcomes(BOT, 51);
    assert_eq!(names(&outcomes).iter().filter(|it| **it == "superseded").count(), 49);
}

#[test]
fn a_persons_first_changes_do_not_wait() {
    let desk = Desk::start("linear", "", on(&["linear.status_changed"]), Vec::new());
    desk.tracker.open(Who::Alice, "Checkout fails", "");
    for (index, status) in ["Todo", "In Progress", "Todo", "Done"].into_iter().enumerate() {
        desk.send(&desk.tracker.set_status(1, Who::Alice, status));
        desk.finish(index + 1);
    }
    desk.send(&desk.tracker.set_status(1, Who::Alice, "Todo"));
    let outcomes = desk.outcomes_when(BOT, |all| all.len() == 5);
    assert_contains(outcomes[4]["reason"].as_str().unwrap(), "it is a repeat");
}
