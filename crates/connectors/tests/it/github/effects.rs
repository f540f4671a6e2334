use drover_config::Secret;
use drover_connectors::{Identity, ServiceError};
use drover_protocol::{CheckState, Effect, Landed, Topic, Verdict};
use drover_testkit::github::{Failure, GitHub, Kind, Moment};

use super::{REPO, Scene, comment, proposal, topic, write};

/// Its reply is lost. It must be in doubt, made once, and found by a new process.
async fn lose(scene: &Scene, effect: &Effect, kind: Kind) -> Landed {
    let (tag, before) = (format!("fx-{}", scene.hub.requests().len()), scene.hub.count(kind));
    assert_eq!(scene.find(effect, &tag).await, None, "{effect:?}");
    scene.hub.hold(kind, Moment::After).abandon();
    let error = scene.perform(effect, &tag).await.unwrap_err();
    assert!(matches!(error, ServiceError::Uncertain(_)), "{effect:?}: {error:?}");
    assert_eq!(scene.hub.count(kind), before + 1, "{effect:?}");
    scene.find(effect, &tag).await.unwrap_or_else(|| panic!("{effect:?} is not found"))
}

pub(super) async fn make_every_effect(scene: &Scene) {
    scene.hub.set_page_size(2);
    for _ in 0..3 {
        scene.repo.comment(1, "bob", "Earlier");
    }
    lose(scene, &comment("Hello", None), Kind::Comment).await;
    let review =
        lose(scene, &scene.review(Verdict::RequestChanges, &[1, 2, 3]), Kind::Review).await;
    let thread_id = scene.forge().review_threads(&topic()).await.unwrap().remove(2).id;
    lose(scene, &comment("Because", Some(&thread_id)), Kind::Comment).await;
    lose(scene, &Effect::ResolveThread { topic: topic(), thread_id }, Kind::Resolution).await;
    let dismissal =
        Effect::DismissReview { topic: topic(), review_id: review.id, reason: "Fixed".into() };
    lose(scene, &dismissal, Kind::Dismissal).await;
    let reviewers = vec!["@bob".into(), "acme/core".into()];
    lose(scene, &Effect::RequestReviewers { topic: topic(), reviewers }, Kind::Reviewers).await;
    scene.repo.push("tidy/a&b", "bob", &[("new.rs", "")]);
    assert_eq!(lose(scene, &proposal("tidy/a&b"), Kind::PullRequest).await.id, "2");
    lose(scene, &scene.check(CheckState::Running, "Working"), Kind::Check).await;
    lose(
        scene,
        &scene.check(CheckState::Failed, &"A long\nreason 🙁. ".repeat(20)),
        Kind::CheckUpdate,
    )
    .await;
}

#[tokio::test]
async fn every_effect_of_a_token_is_found_after_its_reply_was_lost() {
    let scene = Scene::with_token();
    make_every_effect(&scene).await;
    let states: Vec<_> = scene.repo.statuses().into_iter().map(|it| it["state"].clone()).collect();
    assert_eq!(states, ["pending", "failure"]);
    assert_eq!(scene.repo.statuses()[0]["context"], "drover/reviewer");
    assert!(scene.repo.checks().is_empty());
}

#[tokio::test]
async fn a_comment_that_code_has_worded_is_known_again_though_its_path_has_a_query() {
    let request = Effect::Request {
        service: "github".into(),
        place: REPO.into(),
        method: "POST".into(),
        path: "/issues/1/comments?per_page=1".into(),
        body: serde_json::json!({"body": "Hello"}),
    };
    let landed = Scene::with_token().perform(&request, "fx-1").await.unwrap();
    assert_eq!(landed.marks, [format!("github:comment:{}", landed.id)]);
}

#[tokio::test]
async fn every_effect_of_an_app_is_found_after_its_reply_was_lost() {
    let scene = Scene::with_app();
    make_every_effect(&scene).await;
    scene.perform(&scene.check(CheckState::Running, "Late"), "fx-late").await.unwrap();
    let [check] = &scene.repo.checks()[..] else { panic!() };
    assert_eq!(
        [&check["conclusion"], &check["details_url"]],
        ["failure", "https://drover.test/agents/1"]
    );
    assert!(scene.repo.statuses().is_empty());
}

#[tokio::test]
async fn an_app_that_may_not_make_checks_sets_a_status_that_blocks_no_merge() {
    let scene = Scene::with_app();
    scene.hub.fail("check-runs", Failure::Status(403), usize::MAX);
    let check = scene.check(CheckState::Neutral, "Superseded");
    let landed = scene.perform(&check, "fx-1").await.unwrap();
    assert_eq!(scene.repo.statuses()[0]["state"], "success");
    assert_eq!(scene.find(&check, "fx-1").await, Some(landed));
}

#[tokio::test]
async fn a_finding_outside_the_diff_is_refused_with_the_reason_and_nothing_is_saved() {
    let scene = Scene::with_token();
    let review = scene.review(Verdict::Comment, &[2, 10]);
    let ServiceError::Rejected { message, .. } = scene.perform(&review, "fx-1").await.unwrap_err()
    else {
        panic!()
    };
    assert!(message.contains("422") && message.contains("Line could not be resolved"), "{message}");
    assert_eq!(scene.find(&review, "fx-1").await, None);
}

#[tokio::test]
async fn a_verdict_on_the_accounts_own_pull_request_becomes_a_comment_that_says_so() {
    let scene = Scene::with_token();
    let alice = Identity::Person(Secret::new(scene.hub.token_of("alice")));
    scene
        .github
        .perform(write(&scene.review(Verdict::Approve, &[2]), "fx-1", &alice))
        .await
        .unwrap();
    let [review] = &scene.repo.reviews(1)[..] else { panic!() };
    assert_eq!(review["state"], "COMMENTED");
    assert!(review["body"].as_str().unwrap().starts_with("This would be an approval"));
}

#[tokio::test]
async fn a_pull_request_is_opened_as_the_linked_account_and_only_once_for_a_branch() {
    let scene = Scene::with_app();
    scene.repo.push("tidy", "bob", &[("new.rs", "")]);
    let token = Secret::new(scene.hub.token_of("carol"));
    assert_eq!(scene.github.identify(&token).await.unwrap().name, "carol");
    let carol = Identity::Person(token);
    let first = scene.github.perform(write(&proposal("tidy"), "fx-1", &carol)).await.unwrap();
    assert_eq!(scene.repo.pulls()[1]["user"]["login"], "carol");
    assert_eq!(scene.perform(&proposal("tidy"), "fx-2").await.unwrap().url, first.url);
    assert!(scene.perform(&proposal("absent"), "fx-3").await.is_err());
    assert_eq!(scene.hub.count(Kind::PullRequest), 1);
}

#[tokio::test]
async fn tags_and_fingerprints_count_only_in_our_own_accounts_words() {
    let scene = Scene::with_app();
    scene.perform(&scene.review(Verdict::Comment, &[2]), "fx-1").await.unwrap();
    let stolen = scene.repo.review_comments(1)[0]["body"].as_str().unwrap().to_owned();
    scene.repo.comment_on_line(1, "mallory", "cart.rs", 3, &stolen);
    scene.repo.comment(1, "mallory", &stolen);
    scene.perform(&comment(&stolen, None), "fx-2").await.unwrap();
    scene.repo.resolve(0, "alice");

    let threads = scene.forge().review_threads(&topic()).await.unwrap();
    let seen: Vec<_> =
        threads.iter().map(|it| (it.fingerprint.as_deref(), it.is_resolved)).collect();
    assert_eq!(seen, [(Some("line-2"), true), (None, false)]);
    assert_eq!(threads[0].remarks[0].body, "Why?");
    let remarks = scene.forge().remarks(&topic()).await.unwrap();
    let mut tags: Vec<_> =
        remarks.iter().map(|it| (it.author.as_str(), it.tag.as_deref())).collect();
    tags.sort_unstable();
    assert_eq!(
        tags,
        [(GitHub::APP_USER, Some("fx-1")), (GitHub::APP_USER, Some("fx-2")), ("mallory", None)]
    );

    scene.hub.fail("graphql", Failure::Status(404), 1);
    assert_eq!(scene.forge().review_threads(&topic()).await.unwrap().len(), 2);
}

#[tokio::test]
async fn the_end_of_a_failed_jobs_log_is_fetched_without_the_token() {
    let scene = Scene::with_token();
    scene.repo.finish_check("fix", "lint", "success", "fine");
    scene.repo.finish_check(
        "fix",
        "test",
        "failure",
        &format!("{}it broke", "noise\n".repeat(50_000)),
    );
    scene.repo.set_status("fix", "deploy", "pending");
    scene.repo.set_status("fix", "deploy", "error");
    let checks = scene.forge().check_logs(REPO, &scene.repo.head("fix").unwrap()).await.unwrap();
    let seen: Vec<_> = checks.iter().map(|it| (it.name.as_str(), it.has_failed)).collect();
    assert_eq!(seen, [("test", true), ("lint", false), ("deploy", true)]);
    let log = checks[0].log.as_deref().unwrap();
    assert!(log.ends_with("it broke") && log.len() == 16 << 10);
    assert_eq!(checks[1].log, None);
}

#[tokio::test]
async fn names_and_ids_cannot_lead_a_request_elsewhere() {
    let scene = Scene::with_token();
    let on = |place: &str, id: &str| {
        let topic = Topic { place: place.into(), id: id.into(), ..topic() };
        Effect::Comment { topic, body: "Hello".into(), reply_to: None }
    };
    for effect in [
        on("acme/..", "1"),
        on("acme/shop/issues", "1"),
        on(REPO, "1/../2"),
        comment("Hello", Some("1?")),
    ] {
        let error = scene.perform(&effect, "fx-1").await.unwrap_err();
        assert!(matches!(error, ServiceError::Rejected { .. }), "{error:?}");
    }
    assert!(scene.hub.requests().is_empty());
}
