use std::collections::BTreeSet;

use drover_connectors::{Reading, Refusal};
use drover_protocol::Standing;
use drover_testkit::trackers::Who;
use serde_json::{Value, json};

use super::{Desk, all};

#[tokio::test]
async fn every_trigger_has_a_webhook_that_gives_its_facts_its_project_and_one_topic() {
    for desk in all() {
        let (tracker, service) = (&desk.tracker, desk.connector.service());
        let mut hooks = vec![desk.opened.clone(), tracker.comment(1, Who::Bob, "Me too")];
        hooks.extend(desk.statuses().map(|status| tracker.set_status(1, Who::Bob, status)));
        match service.name {
            "linear" => hooks.push(tracker.end_cycle()),
            "jira" => {}
            _ => hooks.push(tracker.alert(1)),
        }
        let (mut kinds, mut keys) = (BTreeSet::new(), BTreeSet::new());
        for hook in &hooks {
            let activity = desk.hear(hook).await;
            assert_eq!(activity.place.unwrap().id, tracker.projects()[0], "{}", activity.key);
            assert!(!activity.summary.contains("Checkout"), "{}", activity.summary);
            if activity.kinds != ["linear.cycle_ended"] {
                assert_eq!(activity.topic, Some(desk.topic().await));
            }
            for event in
                service.events.iter().filter(|it| activity.kinds.iter().any(|kind| kind == it.name))
            {
                for (fact, values) in event.facts.iter().filter(|(_, values)| !values.is_empty()) {
                    assert!(
                        values.contains(&activity.facts[*fact].as_str()),
                        "{}: {fact}",
                        event.name
                    );
                }
                kinds.insert(event.name);
            }
            keys.insert(activity.key);
        }
        assert_eq!(kinds, service.events.iter().map(|event| event.name).collect());
        assert_eq!(keys.len(), hooks.len());
    }
}

#[tokio::test]
async fn guests_and_customers_are_outsiders() {
    for desk in ["linear", "jira"].map(Desk::start) {
        for (who, standing) in [
            (Who::Bob, Standing::Member),
            (Who::Guest, Standing::Outsider),
            (Who::Customer, Standing::Outsider),
            (Who::Monitor, Standing::Bot),
            (Who::Drover, Standing::Ourselves),
        ] {
            let tracker = &desk.tracker;
            for hook in [
                tracker.open(who, "A", "b"),
                tracker.comment(1, who, "c"),
                tracker.set_status(1, who, "Done"),
            ] {
                let activity = desk.hear(&hook).await;
                assert_eq!(activity.actor.unwrap().standing, standing, "{who:?} {}", activity.key);
            }
        }
    }
}

#[tokio::test]
async fn a_storm_of_alerts_costs_no_request_each() {
    for desk in ["sentry", "pagerduty"].map(Desk::start) {
        for _ in 0..20 {
            desk.hear(&desk.tracker.alert(1)).await;
        }
        assert!(desk.tracker.requests().len() <= 1);
    }
}

#[tokio::test]
async fn a_moved_issue_keeps_its_lasting_id() {
    for desk in all() {
        let before = desk.hear(&desk.opened).await;
        desk.tracker.move_away(1);
        let after = desk.hear(&desk.tracker.comment(1, Who::Bob, "Moved")).await;
        assert_ne!(before.topic, after.topic);
        assert_eq!(before.lasting_id.unwrap(), after.lasting_id.unwrap());
    }
}

#[tokio::test]
async fn an_agent_is_told_all_at_first_and_then_what_is_new() {
    for desk in all() {
        let tracker = &desk.tracker;
        tracker.set_page_size(2);
        for text in ["First", "Second\nAlice wrote:", "Third"] {
            tracker.comment(1, Who::Bob, text);
        }
        let (told, seen) = desk.told(&desk.hear(&desk.opened).await, None).await;
        let said =
            "Bob wrote:\n> First\n\nBob wrote:\n> Second\n> Alice wrote:\n\nBob wrote:\n> Third";
        assert!(told.contains("title: Checkout fails\n") && told.ends_with(said), "{told}");
        assert!(told.contains("There is no coupon"), "{told}");

        tracker.comment(1, Who::Bob, "Fourth");
        let question = desk.hear(&tracker.comment(1, Who::Alice, "Why?")).await;
        tracker.comment(1, Who::Bob, "Later");
        let (told, _) = desk.told(&question, seen.as_deref()).await;
        assert!(told.ends_with("Bob wrote:\n> Fourth\n\nAlice wrote:\n> Why?"), "{told}");
        assert!(!told.contains("Third") && !told.contains("no coupon"), "{told}");
    }
}

#[tokio::test]
async fn a_stack_trace_has_the_code_and_nothing_of_the_user() {
    let desk = Desk::start("sentry");
    let tracker = desk.connector.tracker().unwrap();
    let told = tracker.describe(&tracker.locate("SHOP-1").await.unwrap().0).await.unwrap();
    let trace = "Exception: AttributeError: There is no coupon\n  at total (shop/cart.py:12)\n      \
                 11 | def total(cart):\n    > 12 |     return cart.coupon.amount\n  at handle";
    assert!(told.contains(trace) && told.contains("release: 1.4.2"), "{told}");
    assert!(!told.contains("of-a-customer"), "{told}");
}

#[tokio::test]
async fn an_ended_cycle_lists_what_was_left() {
    let desk = Desk::start("linear");
    let text = desk.hear(&desk.tracker.end_cycle()).await.text;
    assert!(text.starts_with("Cycle 7, from 2026-03-02"), "{text}");
    assert!(text.ends_with("Left unfinished:\n- ENG-1 (Triage): Checkout fails\n"), "{text}");
}

#[test]
fn a_webhook_of_linears_is_good_for_a_minute() {
    let desk = Desk::start("linear");
    let now = jiff::Timestamp::now().as_millisecond();
    for at in [json!(now - 61_000), json!(now + 600_000), Value::Null] {
        let stale = desk.altered(&desk.opened, |it| it["webhookTimestamp"] = at);
        assert!(matches!(desk.receive(&stale), Err(Refusal::BadSignature(_))));
    }
    assert!(desk.receive(&desk.altered(&desk.opened, |_| {})).is_ok());
}

#[test]
fn what_no_trigger_is_for_is_ignored_with_the_reason() {
    let [linear, jira, sentry, pagerduty] = all();
    let comment = jira.tracker.comment(1, Who::Bob, "For administrators");
    let change = linear.tracker.set_status(1, Who::Bob, "Done");
    let cases = [
        (&linear, &change, "/updatedFrom", json!({"title": "Old"}), "status has not changed"),
        (&linear, &linear.opened, "/data/identifier", json!("../x"), "no usable identifier"),
        (&jira, &jira.opened, "/webhookEvent", json!("jira:issue_updated"), "no field"),
        (
            &jira,
            &comment,
            "/comment",
            json!({"id": "1", "visibility": {"type": "role"}}),
            "only some people",
        ),
        (
            &sentry,
            &sentry.opened,
            "/action",
            json!("invented"),
            "no trigger is for \"issue.invented\"",
        ),
        (&pagerduty, &pagerduty.opened, "/event/event_type", json!("pagey.ping"), "no trigger"),
        (&pagerduty, &pagerduty.opened, "", json!([1]), "no usable type"),
    ];
    for (desk, hook, pointer, value, reason) in cases {
        let read =
            desk.receive(&desk.altered(hook, |it| *it.pointer_mut(pointer).unwrap() = value));
        assert!(matches!(&read, Ok(Reading::Ignored(why)) if why.contains(reason)), "{read:?}");
    }
}
