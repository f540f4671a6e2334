use std::time::Duration;

use drover_connectors::ServiceError;
use drover_protocol::{Effect, Standing};
use drover_testkit::trackers::Who;
use serde_json::json;

use super::{Desk, TAG, all};

const MARKDOWN: &str = "# Cause\n\n**Bold** <img src=x> [~admin] ![chart](https://h/c.png)\n\n\
    1. One\n   > Quoted\n   - Two\n-\n\n> # Head\n> > Deep\n\n| a | |\n|-|-|\n| `b` | c |\n\n---\n\n\
    ```rust\nlet x: Vec<u8>;\n```\n\n<div>\nblock\n</div>";

#[tokio::test]
async fn markdown_becomes_what_each_service_shows() {
    for desk in all() {
        desk.perform(&desk.comment(MARKDOWN).await).await.unwrap();
        let comment = desk.tracker.issue(1).comments.remove(0);
        let expected = match desk.service() {
            "linear" | "sentry" => {
                "**Bold** \\<img src=x> [~admin] Image: [chart](https://h/c.png)"
            }
            "jira" => "Cause\nBold <img src=x> [~admin] chart\n",
            _ => "Cause\n\nBold <img src=x> [~admin] chart (https://h/c.png)\n",
        };
        assert!(
            comment.text.contains(expected) && comment.text.contains("Vec<u8>"),
            "{}",
            comment.text
        );
        if desk.service() == "jira" {
            let internal = json!({"key": "sd.public.comment", "value": {"internal": true}});
            assert!(comment.request["properties"].as_array().unwrap().contains(&internal));
        }
    }
}

#[tokio::test]
async fn the_echo_of_a_comment_has_its_tag_and_that_of_an_update_is_ours() {
    for desk in all() {
        let landed = desk.perform(&desk.comment("Mine").await).await.unwrap();
        let echo = desk.hear(&desk.tracker.echo().unwrap()).await;
        assert_eq!((echo.tag.as_deref(), echo.text.as_str()), (Some(TAG), "Mine"));
        assert_eq!(echo.marks, landed.marks);

        desk.perform(&desk.update(json!({"status": desk.statuses()[0]})).await).await.unwrap();
        let echo = desk.hear(&desk.tracker.echo().unwrap()).await;
        assert_eq!((echo.actor.unwrap().standing, echo.marks.len()), (Standing::Ourselves, 0));
    }
}

#[tokio::test]
async fn a_repeat_that_the_service_refuses_has_landed() {
    for desk in ["linear", "sentry"].map(Desk::start) {
        let effect = desk.comment("Once").await;
        assert_eq!(
            desk.perform(&effect).await.unwrap().id,
            desk.perform(&effect).await.unwrap().id
        );
        assert_eq!(desk.tracker.issue(1).comments.len(), 1);
    }
}

/// Sets every field that the service has, and looks for that before and after.
pub(super) async fn update_everything(desk: &Desk) {
    let has_labels = ["linear", "jira"].contains(&desk.service());
    let priority = if desk.service() == "pagerduty" { "p1" } else { "HIGH" };
    let status = desk.statuses()[0];
    let mut change = json!({"status": status.to_uppercase(), "assignee": "bob@example.com", "priority": priority});
    if has_labels {
        desk.perform(&desk.update(json!({"add_labels": ["Feature"]})).await).await.unwrap();
        (change["add_labels"], change["remove_labels"]) = (json!(["Bug"]), json!(["feature"]));
    }
    let effect = desk.update(change).await;
    let write = drover_connectors::Write { since: jiff::Timestamp::now(), ..desk.write(&effect) };
    assert_eq!(desk.connector.find(write).await.unwrap(), None);
    let landed = desk.perform(&effect).await.unwrap();
    let issue = desk.tracker.issue(1);
    assert_eq!((issue.status.as_str(), issue.assignee.as_str()), (status, "Bob"));
    assert!(issue.priority.eq_ignore_ascii_case(priority));
    assert_eq!(issue.labels, Vec::from_iter(has_labels.then_some("Bug")));

    assert_eq!(desk.find(&effect).await.unwrap(), Some(landed));
    desk.perform(&effect).await.unwrap();
    assert_eq!(desk.tracker.issue(1).history, issue.history);
}

#[tokio::test]
async fn an_update_sets_each_field_once() {
    for desk in all() {
        desk.tracker.set_page_size(2);
        update_everything(&desk).await;
    }
}

#[tokio::test]
async fn an_update_in_doubt_does_not_undo_what_a_person_has_done_since() {
    for desk in all() {
        let [ours, theirs] = desk.statuses();
        let effect = desk.update(json!({"status": ours})).await;
        desk.perform(&effect).await.unwrap();
        desk.tracker.set_status(1, Who::Alice, theirs);
        let found = desk.find(&effect).await.unwrap_err();
        assert_eq!(found.to_string(), "somebody has changed the issue's status since");
    }
}

#[tokio::test]
async fn what_a_service_lacks_is_refused_with_what_it_has_and_nothing_is_changed() {
    let [linear, jira, sentry, pagerduty] = all();
    let cases = [
        (&linear, json!({"priority": "P1"}), "none, urgent, high, medium, low", true),
        (&linear, json!({"status": "Nope", "priority": "low"}), "\"Triage\", \"Todo\"", false),
        (&linear, json!({"add_labels": ["Nope"], "status": "Done"}), "\"Needs info\"", false),
        (&linear, json!({"assignee": "nobody"}), "nobody who can be assigned", false),
        (&jira, json!({"add_labels": ["two words"]}), "no spaces", true),
        (&jira, json!({"status": "Nope", "priority": "Low"}), "\"In Progress\", \"Done\"", false),
        (&jira, json!({"assignee": "Ali"}), "nobody who can be assigned", false),
        (&sentry, json!({"add_labels": ["bug"]}), "no labels", true),
        (&sentry, json!({"status": "Done"}), "resolved, unresolved, archived", true),
        (&sentry, json!({"assignee": "nobody"}), "Unknown actor input", false),
        (&pagerduty, json!({"remove_labels": ["bug"]}), "no labels", true),
        (&pagerduty, json!({"priority": "P9"}), "\"P3\", \"P2\", \"P1\"", false),
    ];
    for (desk, change, words, is_known_beforehand) in cases {
        let effect = desk.update(change).await;
        let Effect::UpdateIssue { change, .. } = &effect else { unreachable!() };
        assert_eq!(
            desk.connector.tracker().unwrap().objection(change).is_some(),
            is_known_beforehand
        );
        let refusal = desk.perform(&effect).await.unwrap_err();
        let said = format!("{refusal} {}", refusal.help().unwrap_or_default());
        assert!(matches!(refusal, ServiceError::Rejected { .. }) && said.contains(words), "{said}");
        assert_eq!(desk.tracker.issue(1).history, []);
    }
}

#[tokio::test]
async fn a_late_acknowledgement_reopens_no_incident() {
    let desk = Desk::start("pagerduty");
    desk.tracker.set_status(1, Who::Alice, "resolved");
    desk.perform(&desk.update(json!({"status": "acknowledged"})).await).await.unwrap_err();
    assert_eq!(desk.tracker.issue(1).status, "resolved");
}

#[tokio::test]
async fn each_services_own_way_of_limiting_is_a_wait() {
    for desk in all() {
        let effect = desk.comment("Later").await;
        desk.tracker.limit_next();
        let refusal = desk.perform(&effect).await.unwrap_err();
        let ServiceError::Unavailable { retry_after: Some(wait), .. } = refusal else {
            panic!("{refusal:?}")
        };
        assert!(wait <= Duration::from_secs(30), "{wait:?}");
    }
}

#[tokio::test]
async fn a_name_cannot_lead_to_another_route() {
    for desk in all() {
        for name in ["..", "1/comments", "1?x=", "", "ENG 1"] {
            desk.connector.tracker().unwrap().locate(name).await.unwrap_err();
        }
        assert_eq!(desk.tracker.requests().len(), 0);
    }
}
