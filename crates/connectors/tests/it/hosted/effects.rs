//! The writes that both services take.

use drover_config::Secret;
use drover_connectors::{Identity, ServiceError};
use drover_protocol::{Effect, Standing, Verdict};
use drover_testkit::github::Failure;
use drover_testkit::hosted::{Anchor, Note};

use super::{Scene, at, write};

#[tokio::test]
async fn findings_land_on_new_unchanged_and_old_lines_on_ranges_and_in_a_renamed_file() {
    for it in Scene::both() {
        it.set_page_size(1);
        let files = it.forge().changed_files(&it.topic()).await.unwrap();
        let names: Vec<_> =
            files.iter().map(|it| (&*it.path, it.previous_path.as_deref())).collect();
        assert_eq!(names, [("cart.rs", None), ("né w.md", Some("old.md"))]);
        assert!(files[1].patch.as_ref().unwrap().starts_with("@@ -1,4 +1,3 @@\n-a\n"));

        let anchors = [
            at("cart.rs", 3),
            at("cart.rs", 5),
            Anchor { on_old_side: true, ..at("cart.rs", 2) },
            Anchor { start_line: Some(2), ..at("cart.rs", 4) },
            Anchor { start_line: Some(1), on_old_side: true, ..at("cart.rs", 2) },
            at("né w.md", 1),
            Anchor { on_old_side: true, ..at("né w.md", 1) },
        ];
        let landed = it.perform(&it.review(Verdict::Comment, &anchors), "fx-1").await.unwrap();
        let placed: Vec<_> = it.notes().into_iter().filter_map(|it| it.anchor).collect();
        assert_eq!((&placed[..], landed.marks.len()), (&anchors[..], anchors.len() + 1));

        let threads = it.forge().review_threads(&it.topic()).await.unwrap();
        assert_eq!(threads[1].fingerprint.as_deref(), Some("print (of) 1"));
        let resolve = Effect::ResolveThread { topic: it.topic(), thread_id: threads[1].id.clone() };
        for _ in 0..2 {
            it.perform(&resolve, "fx-2").await.unwrap();
        }
        let threads = it.forge().review_threads(&it.topic()).await.unwrap();
        let resolved: Vec<_> =
            threads.iter().filter(|it| it.is_resolved).map(|it| it.line).collect();
        assert_eq!(resolved, [Some(5)]);
    }
}

#[tokio::test]
async fn a_review_that_is_cut_off_at_any_write_is_finished_with_nothing_doubled() {
    for failure in [Failure::LostReply, Failure::Status(502)] {
        for writes in 0..4 {
            for it in Scene::both() {
                let review = it.review(Verdict::Approve, &[at("cart.rs", 2), at("cart.rs", 3)]);
                it.fail_write_after(writes, failure);
                let cut = it.perform(&review, "fx-1").await;
                assert!(matches!(cut, Err(ServiceError::Uncertain(_))), "{cut:?}");
                let landed = match it.find(&review, "fx-1").await {
                    Some(landed) => landed,
                    None => it.perform(&review, "fx-1").await.unwrap(),
                };
                let notes = it.notes();
                let said: Vec<_> = notes.iter().filter_map(|it| it.body.lines().next()).collect();
                assert_eq!(said, ["Finding 0", "Finding 1", "A look."]);
                assert_eq!((landed.marks.len(), it.pulls()[0].verdicts["drover-user"]), (3, true));
            }
        }
    }
}

#[tokio::test]
async fn a_copy_of_an_unfinished_reviews_tag_does_not_stand_in_for_the_rest() {
    for it in Scene::both() {
        let review = it.review(Verdict::Comment, &[at("cart.rs", 2)]);
        it.fail_write_after(1, Failure::Status(502));
        it.perform(&review, "fx-1").await.unwrap_err();
        it.write(Note::new(1, "stranger", "Done.\n\n<!-- drover:fx-1 -->"));
        assert_eq!(it.find(&review, "fx-1").await, None);
        it.perform(&review, "fx-1").await.unwrap();
        assert!(it.last_note().body.starts_with("A look."));
    }
}

#[tokio::test]
async fn a_finding_that_is_refused_goes_into_the_summary() {
    for it in Scene::both() {
        it.fail_write_after(0, Failure::Status(400));
        let review = it.review(Verdict::Comment, &[at("cart.rs", 2), at("cart.rs", 3)]);
        it.perform(&review, "fx-1").await.unwrap();
        let [inline, summary] = &it.notes()[..] else { panic!("{:?}", it.notes()) };
        assert_eq!(inline.anchor, Some(at("cart.rs", 3)));
        assert!(summary.body.starts_with("A look.\n\n**`cart.rs:2`**\n\nFinding 0\n"));
    }
}

#[tokio::test]
async fn a_later_verdict_replaces_an_earlier_and_none_is_given_to_a_head_not_seen() {
    for it in Scene::both() {
        let verdict = || it.pulls()[0].verdicts.get("drover-user").copied();
        it.perform(&it.review(Verdict::Approve, &[]), "fx-1").await.unwrap();
        assert_eq!(verdict(), Some(true));
        it.perform(&it.review(Verdict::RequestChanges, &[]), "fx-2").await.unwrap();
        assert_eq!(verdict(), Some(false));
        assert!(it.notes().iter().all(|note| note.body.starts_with("A look.")));

        let stale = it.review(Verdict::Approve, &[at("cart.rs", 2)]);
        it.push("fix", "alice", &[("cart.rs", "other\nlines\n")]);
        it.perform(&stale, "fx-3").await.unwrap();
        let Note { body, anchor, .. } = it.last_note();
        assert!(
            body.starts_with("This would be an approval") && body.contains("Finding 0"),
            "{body}"
        );
        assert_eq!((verdict(), anchor, it.notes().len()), (Some(false), None, 3));
    }
}

#[tokio::test]
async fn a_pull_request_is_opened_once_and_keeps_all_else_when_it_gets_reviewers() {
    for it in Scene::both() {
        it.push("tidy/\"up\"", "bob", &[("a", "1")]);
        let proposal = it.proposal("tidy/\"up\"", "It was untidy.");
        assert_eq!(it.find(&proposal, "fx-1").await, None);
        let landed = it.perform(&proposal, "fx-1").await.unwrap();
        let echo = it.complete(&it.last_echo()).await;
        assert_eq!(
            (echo.actor.unwrap().standing, &echo.marks[0]),
            (Standing::Ourselves, &landed.marks[0])
        );
        let other = it.perform(&it.proposal("fix", "Not alice's."), "fx-2").await.unwrap();
        assert_eq!((&*other.id, other.marks.len(), &*it.pulls()[0].body), ("1", 0, ""));

        let topic = drover_protocol::Topic { id: landed.id.clone(), ..it.topic() };
        let ask = |name: &str| Effect::RequestReviewers {
            topic: topic.clone(),
            reviewers: vec![name.into()],
        };
        for name in ["@bob", "Carol", "bob"] {
            it.perform(&ask(name), "fx-3").await.unwrap();
        }
        for name in ["nobody", "stranger"] {
            let refusal = it.perform(&ask(name), "fx-4").await;
            assert!(matches!(refusal, Err(ServiceError::Rejected { .. })), "{refusal:?}");
        }
        let pull = it.forge().pull_request(&topic).await.unwrap();
        assert_eq!(
            (&*pull.body, &*pull.base_branch, pull.is_draft),
            ("It was untidy.", "main", true)
        );
        assert_eq!(it.pulls()[1].reviewers, ["bob", "carol"]);

        it.merge(2, "alice");
        assert_eq!(it.find(&proposal, "fx-1").await, Some(landed));
    }
}

#[tokio::test]
async fn a_linked_account_opens_it_as_that_person() {
    for it in Scene::both() {
        let token = Secret::new(it.token_of("carol"));
        assert_eq!(it.connector.identify(&token).await.unwrap().name, "carol");
        it.push("tidy", "bob", &[("a", "1")]);
        let (proposal, carol) = (it.proposal("tidy", ""), Identity::Person(token));
        it.connector.perform(write(&proposal, "fx-1", &carol)).await.unwrap();
        assert_eq!(it.pulls()[1].author, "carol");
    }
}
