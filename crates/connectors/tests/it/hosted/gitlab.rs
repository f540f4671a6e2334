//! What only GitLab does.

use drover_connectors::{Inquiry, Refusal};
use drover_protocol::{CheckState, Effect, Verdict};
use drover_testkit::hosted::{Hosted, Status};
use serde_json::{Value, json};

use super::checks::own_check;
use super::{Scene, at};

#[tokio::test]
async fn no_text_of_ours_runs_a_quick_action() {
    let (it, text) =
        (Scene::gitlab(), " /merge\nFine.\n\n/Approve\r\n```\n/close\n```\n\r/label ~x");
    let mut review = it.review(Verdict::Comment, &[at("cart.rs", 2), at("cart.rs", 10)]);
    let Effect::Review { body, findings, .. } = &mut review else { panic!() };
    *body = text.into();
    findings.iter_mut().for_each(|finding| finding.body = text.replace(" /", "/"));
    it.push("tidy", "bob", &[("a", "1")]);
    let effects = [
        review,
        it.say(text, None),
        it.proposal("tidy", text),
        it.request("POST", "/merge_requests/1/notes", json!({"body": text})),
        it.request("PUT", "/merge_requests/1", json!({"description": text})),
    ];
    for (index, effect) in effects.iter().enumerate() {
        it.perform(effect, &format!("fx-{index}")).await.unwrap();
    }
    assert_eq!((it.quick_actions(), it.notes().len()), (Vec::new(), 4));
    assert!(it.notes().iter().all(|note| note.body.contains("\\/merge\nFine.")));
}

#[test]
fn a_signing_token_is_required_to_sign_and_to_be_recent() {
    let (mut it, token) = (Scene::gitlab(), "whsec_dGhlIGtleSBvZiBhIHRlc3QgdGhhdCBzaWducyBpdCE=");
    it.reconnect("", Hosted::TOKEN, token);
    assert_eq!(it.receive(it.opened.signed_with(token)).unwrap().id, it.opened.id);

    let mut changed = it.opened.signed_with(token);
    changed.body.push(b' ');
    let mut unsigned = it.opened.signed();
    unsigned
        .headers
        .iter_mut()
        .filter(|it| it.0 == "x-gitlab-token")
        .for_each(|it| it.1 = token.into());
    for forged in [changed, unsigned, it.opened.signed_with("whsec_b3RoZXI=")] {
        assert!(matches!(it.receive(forged), Err(Refusal::BadSignature(_))));
    }
    let mut old = it.opened.signed();
    old.body = b"{}".into();
    let headers = [
        ("webhook-id", "1"),
        ("webhook-timestamp", "1"),
        ("webhook-signature", "v1,EgmLLUoZkju8fJBK1KN/glm/s6EGzDShivSom+WA2u0="),
    ];
    old.headers.extend(headers.map(|(name, value)| (name.into(), value.into())));
    assert!(it.receive(old).unwrap_err().to_string().contains("five minutes"));
}

#[tokio::test]
async fn a_change_of_labels_is_news_of_those_that_changed() {
    let it = Scene::gitlab();
    for (labels, change, changed) in [
        (&["bug"][..], "added", "bug"),
        (&["bug", "ui"], "added", "ui"),
        (&["ui"], "removed", "bug"),
    ] {
        let news = it.complete(&it.set_labels(1, "bob", labels)).await;
        assert_eq!((&*news.kinds[0], &*news.facts["change"]), ("gitlab.pr_label", change));
        assert_eq!(news.labels, [changed]);
    }
    assert_eq!(it.complete(&it.opened).await.labels, ["ui"]);
}

#[tokio::test]
async fn a_job_on_a_merged_result_counts_for_the_head_and_one_that_may_fail_is_neutral() {
    let it = Scene::gitlab();
    let (trial, head) = (it.try_merge(1), it.head("fix").unwrap());
    let trace = "section_start:1:step\r\x1b[0K\x1b[31;1mERROR\x1b[0;m: 1 failed\r\n";
    let job =
        |name| Status::ended(&trial, Some("refs/merge-requests/1/merge"), name, false, Some(trace));
    let failed = it.complete(&it.report(job("test"))).await;
    assert_eq!((failed.commit.as_ref(), failed.branch.as_deref()), (Some(&head), Some("fix")));
    let excused = it.complete(&it.report(Status { may_fail: true, ..job("audit") })).await;
    assert_eq!(excused.facts["conclusion"], "neutral");

    let logs = it.forge().check_logs(&it.repo(), &head).await.unwrap();
    let logs: Vec<_> =
        logs.iter().map(|it| (&*it.name, it.has_failed, it.log.as_deref())).collect();
    assert_eq!(logs, [("audit", false, None), ("test", true, Some("ERROR: 1 failed"))]);
}

#[tokio::test]
async fn a_pipeline_that_our_status_ends_again_repeats_the_outside_checks_key() {
    let it = Scene::gitlab();
    let first = it.complete(&it.end_check("fix", "jenkins", true, None)).await;
    let check = own_check(&it, CheckState::Failed);
    assert_eq!(it.find(&check, "fx-1").await, None);
    let landed = it.perform(&check, "fx-1").await.unwrap();
    assert_eq!(it.find(&check, "fx-1").await, Some(landed));
    let again = it.complete(&it.last_echo()).await;
    assert_eq!((again.key, again.facts), (first.key, first.facts));
}

#[tokio::test]
async fn our_status_never_stands_in_for_a_pipeline_that_decides_a_merge() {
    let [required, merged] = [Scene::gitlab(), Scene::gitlab()];
    required.require_ci();
    merged.try_merge(1);
    for it in [required, merged] {
        it.perform(&own_check(&it, CheckState::Passed), "fx-1").await.unwrap();
        assert!(it.statuses().is_empty());
        it.end_check("fix", "test", false, Some("1 failed"));
        it.perform(&own_check(&it, CheckState::Passed), "fx-2").await.unwrap();
        assert_eq!(it.statuses().len(), 2);
    }
}

#[tokio::test]
async fn a_bots_own_requests_are_passed_on_and_its_comment_is_known_again() {
    let it = Scene::gitlab();
    let request = it.request("POST", "/merge_requests/1/notes", json!({"body": "Hello"}));
    let landed = it.perform(&request, "fx-1").await.unwrap();
    let echo = it.complete(&it.last_echo()).await;
    assert_eq!((echo.marks, echo.tag.as_deref()), (landed.marks, Some("fx-1")));
    for (number, status) in [(1, 200), (2, 404)] {
        let path = &format!("/projects/acme%2Fretail%2Fshop/merge_requests/{number}");
        let inquiry = Inquiry { place: &it.repo(), path, arguments: &Value::Null, accept: None };
        assert_eq!(it.connector.inquire(inquiry).await.unwrap().status, status);
    }
}

#[test]
fn only_a_project_or_a_merge_request_on_this_site_is_a_repository() {
    let it = Scene::gitlab();
    for (path, repo) in [
        ("/a/b/c/d.git", Some("a/b/c/d")),
        ("/a/b/-/merge_requests/3/diffs", Some("a/b")),
        ("/a/b/-/issues/3", None),
        ("/a", None),
        ("/a/b%2Fc", None),
    ] {
        assert_eq!(it.forge().repo_at(&it.url(path)).as_deref(), repo, "{path}");
    }
    assert_eq!(it.forge().repo_at("https://elsewhere.test/a/b"), None);
}
