//! What both services' webhooks mean.

use drover_protocol::{Standing, Verdict};
use drover_testkit::hosted::{Note, Pull};

use super::{Scene, at};

#[tokio::test]
async fn a_pull_request_is_told_of_from_its_draft_to_its_merge() {
    for it in Scene::both() {
        let opened = it.complete(&it.opened).await;
        let (pull, head) = (opened.pull_request.unwrap(), it.head("fix").unwrap());
        assert_eq!((&*pull.author, &pull.head_commit, pull.is_from_fork), ("alice", &head, false));
        assert_eq!((opened.topic, opened.commit), (Some(it.topic()), Some(head.clone())));
        assert_eq!(opened.paths.unwrap(), ["cart.rs", "né w.md", "old.md"]);
        assert!(opened.marks.contains(&format!("commit:{head}")));
        assert_eq!(it.forge().repo_at(&pull.url), Some(it.repo()));
        assert_eq!(it.forge().repo_at(&it.forge().clone_url(&it.repo())), Some(it.repo()));

        it.push("next", "bob", &[("a", "1")]);
        let draft = it.open(Pull { is_draft: true, ..Pull::new("next", "bob", "Next") });
        assert_eq!(it.kind(&draft).await, "draft_opened");
        assert_eq!(it.kind(&it.retitle(2, "bob", "Later")).await, "");
        assert_eq!(it.kind(&it.mark_ready(2, "bob")).await, "pr_opened");
        let [to_branch, to_pull] = &it.push("next", "bob", &[("a", "2")])[..] else { panic!() };
        assert_eq!([it.kind(to_branch).await, it.kind(to_pull).await], ["", "pr_pushed"]);
        let mark = format!("commit:{}", it.head("next").unwrap());
        assert_eq!(it.complete(to_pull).await.marks, [mark]);

        let merged = it.complete(&it.merge(2, "alice")).await;
        assert_eq!(merged.kinds, [format!("{}.pr_merged", it.service())]);
        assert_eq!(merged.commit, it.head("main"));
        assert_eq!(merged.pull_request.unwrap().merge_commit, it.head("main"));
        assert!(!it.complete(to_pull).await.pull_request.unwrap().is_open);
    }
}

#[tokio::test]
async fn a_push_outside_a_pull_request_has_its_own_paths() {
    for it in Scene::both() {
        for (branch, path) in [("main", "a"), ("feat/x", "b"), ("feat/x", "c")] {
            let push = it.complete(&it.push(branch, "bob", &[(path, "1")])[0]).await;
            assert_eq!(push.kinds, [format!("{}.push", it.service())]);
            assert_eq!((push.branch.as_deref(), push.commit), (Some(branch), it.head(branch)));
            assert_eq!(
                (push.paths.unwrap(), &*push.actor.unwrap().name),
                (vec![path.into()], "bob")
            );
        }
    }
}

#[tokio::test]
async fn a_forks_branch_is_not_taken_for_one_of_the_same_name_here() {
    for it in Scene::both() {
        it.push("next", "stranger", &[("a", "1")]);
        let opened = it.open(Pull { is_from_fork: true, ..Pull::new("next", "stranger", "Mine") });
        assert!(it.complete(&opened).await.pull_request.unwrap().is_from_fork);
        assert_eq!(it.kind(&it.push("next", "bob", &[("a", "2")])[0]).await, "push");
    }
}

#[tokio::test]
async fn an_author_stands_by_their_access_and_a_copied_tag_counts_for_nothing() {
    for it in Scene::both() {
        it.perform(&it.say("Ours.", None), "fx-1").await.unwrap();
        let ours = it.last_note().body;
        for (by, body, standing) in [
            ("bob", "Hello", Standing::Member),
            ("reader", "Hello", Standing::Outsider),
            ("stranger", &ours, Standing::Outsider),
            ("robot", "Hello", Standing::Bot),
            ("drover-user", "By hand", Standing::Member),
        ] {
            let said = it.complete(&it.comment(1, by, body)).await;
            assert_eq!((said.actor.unwrap().standing, said.tag), (standing, None), "{by}");
        }
        let remarks = it.forge().remarks(&it.topic()).await.unwrap();
        let tags: Vec<_> = remarks.iter().filter_map(|it| it.tag.as_deref()).collect();
        assert_eq!((remarks.len(), tags), (6, vec!["fx-1"]));
        for (name, standing) in [("Bob", Standing::Member), ("nobody", Standing::Outsider)] {
            assert_eq!(it.forge().standing(&it.repo(), name).await.unwrap(), standing);
        }
    }
}

#[tokio::test]
async fn an_approval_is_a_review_and_no_part_of_our_own_is_a_persons() {
    for it in Scene::both() {
        let approval = it.complete(&it.approve(1, "bob")).await;
        assert_eq!(approval.kinds, [format!("{}.review_submitted", it.service())]);
        assert_eq!(
            (&*approval.facts["state"], &*approval.actor.unwrap().name),
            ("approved", "bob")
        );

        it.perform(&it.review(Verdict::Approve, &[at("cart.rs", 2)]), "fx-1").await.unwrap();
        assert_eq!(it.echoes().len(), 3);
        for echo in it.echoes() {
            assert_eq!(it.complete(&echo).await.actor.unwrap().standing, Standing::Ourselves);
        }
    }
}

#[tokio::test]
async fn an_inline_comment_comes_with_its_thread_and_is_answered_there() {
    for it in Scene::both() {
        it.comment(1, "carol", "Elsewhere");
        it.comment_inline("alice", "Why two?");
        let parent = Some(it.last_note().id);
        let hook = it.write(Note { parent, ..Note::new(1, "bob", "Please explain") });
        assert_eq!(it.kind(&hook).await, "review_comment");
        let asked = it.complete(&hook).await;
        let told = format!("{:?}", it.connector.background(&asked, None).await.unwrap().parts);
        assert!(told.contains("cart.rs, line 2") && told.contains("Why two?"), "{told}");
        assert!(told.contains("Please explain") && !told.contains("Elsewhere"), "{told}");

        it.perform(&it.say("Because.", asked.reply_to.as_deref()), "fx-1").await.unwrap();
        let [thread] = &it.forge().review_threads(&it.topic()).await.unwrap()[..] else { panic!() };
        let bodies: Vec<_> = thread.remarks.iter().map(|it| &it.body).collect();
        assert_eq!(bodies, ["Why two?", "Please explain", "Because."]);
    }
}

#[tokio::test]
async fn each_comment_that_all_may_see_is_shown_once() {
    for it in Scene::both() {
        it.comment(1, "carol", "First");
        assert!(
            it.read(&it.write(Note { is_hidden: true, ..Note::new(1, "bob", "Hush") })).is_err()
        );
        let mut seen = None;
        for (body, has_first) in [("Second", true), ("Third", false)] {
            let asked = it.complete(&it.comment(1, "bob", body)).await;
            assert_eq!((&*asked.text, &asked.reply_to), (body, &None));
            let background = it.connector.background(&asked, seen.as_deref()).await.unwrap();
            let told = format!("{:?}", background.parts);
            assert_eq!((told.contains("First"), told.contains("Hush")), (has_first, false));
            seen = background.seen;
        }
    }
}
