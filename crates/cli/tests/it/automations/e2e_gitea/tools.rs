//! Each write is made, found again and known in its echo.

use drover_connectors::{Identity, ServiceError, Write};
use drover_protocol::{CheckState, Effect, Finding, Landed, Standing, Topic, Verdict};
use jiff::Timestamp;
use serde_json::json;

use super::REPO;
use super::events::Ear;
use crate::support::assert_contains;

impl Ear {
    fn perform(&self, effect: &Effect, tag: &str) -> Result<Landed, ServiceError> {
        let write = Write { effect, tag, identity: &Identity::Server, since: Timestamp::now() };
        self.runtime.block_on(self.connector.perform(write))
    }

    /// It is not found before it is made, and is found after.
    #[track_caller]
    fn land(&self, effect: &Effect, tag: &str) -> Landed {
        let write = Write { effect, tag, identity: &Identity::Server, since: Timestamp::now() };
        assert_eq!(self.runtime.block_on(self.connector.find(write)).unwrap(), None);
        let landed = self.perform(effect, tag).unwrap();
        let found = self.runtime.block_on(self.connector.find(write)).unwrap().unwrap();
        assert_eq!((&found.id, &found.marks), (&landed.id, &landed.marks));
        landed
    }
}

fn review(topic: &Topic, commit: &str, verdict: Verdict, fingerprints: &[&str]) -> Effect {
    let finding = |fingerprint: &&str| Finding {
        path: "cart.rs".into(),
        start_line: Some(1),
        line: 2,
        on_old_side: false,
        body: "Why?".into(),
        fingerprint: (*fingerprint).to_owned(),
    };
    let findings = fingerprints.iter().map(finding).collect();
    Effect::Review {
        topic: topic.clone(),
        commit: commit.into(),
        verdict,
        body: "A look.".into(),
        findings,
    }
}

#[test]
#[ignore = "needs Gitea"]
fn each_write_lands_and_is_found_again() {
    let ear = Ear::start();
    let (gitea, forge, wait) = (&ear.gitea, ear.connector.forge().unwrap(), &ear.runtime);
    assert_eq!(wait.block_on(ear.connector.check()).unwrap(), "drover");
    gitea.open_fix("Add a cart");
    let (topic, commit) = (ear.hear("pr_opened").topic.unwrap(), gitea.head("fix"));
    let files = wait.block_on(forge.changed_files(&topic)).unwrap();
    assert_eq!(files[0].patch.as_deref(), Some("@@ -0,0 +1,3 @@\n+one\n+two\n+three"));
    let is_ours = |kind| ear.hear(kind).actor.unwrap().standing == Standing::Ourselves;
    let say = |body: &str, reply_to| Effect::Comment {
        topic: topic.clone(),
        body: body.into(),
        reply_to,
    };
    ear.land(&say("Hello", None), "fx-comment");
    assert!(is_ours("pr_comment"));

    // What a request that broke half-way leaves behind, and then a person's own draft.
    let pend = |body: &str| {
        let comments = json!([{"path": "cart.rs", "new_position": 2, "body": body}]);
        gitea
            .repo("drover")
            .post("/pulls/1/reviews", json!({"body": body, "comments": comments}))
            .is(200)
    };
    let effect = review(&topic, &commit, Verdict::RequestChanges, &["first", "second"]);
    let draft = pend("My own words");
    assert_contains(&ear.perform(&effect, "fx-review").unwrap_err().to_string(), "pending");
    gitea.repo("drover").delete(&format!("/pulls/1/reviews/{}", draft["id"])).is(204);
    pend("Why?\n\n<!-- drover:fx-review finding=first -->");
    let objection = ear.land(&effect, "fx-review");
    assert!(is_ours("review_submitted"));

    let threads = || wait.block_on(forge.review_threads(&topic)).unwrap();
    let [first, second] = &threads()[..] else { panic!("{:?}", threads()) };
    assert_eq!((first.fingerprint.as_deref(), first.line), (Some("first"), Some(2)));
    ear.land(&say("An answer", Some(second.id.clone())), "fx-reply");
    assert!(is_ours("review_submitted"));
    ear.land(
        &Effect::ResolveThread { topic: topic.clone(), thread_id: first.id.clone() },
        "fx-resolve",
    );
    let states: Vec<_> = threads().iter().map(|it| (it.is_resolved, it.remarks.len())).collect();
    assert_eq!(states, [(true, 2), (false, 2)]);

    let (review_id, reason) = (objection.id, "It is mended.".to_owned());
    ear.land(&Effect::DismissReview { topic: topic.clone(), review_id, reason }, "fx-dismiss");
    ear.land(&review(&topic, &commit, Verdict::Approve, &[]), "fx-approve");
    ear.land(
        &Effect::RequestReviewers { topic: topic.clone(), reviewers: vec!["@bob".into()] },
        "fx-ask",
    );
    let remarks = wait.block_on(forge.remarks(&topic)).unwrap();
    let states: Vec<_> = remarks.iter().map(|it| it.review_state.as_deref()).collect();
    assert_eq!(states, [None, Some("dismissed"), Some("approved")]);

    for state in [CheckState::Running, CheckState::Passed, CheckState::Failed] {
        let [service, repo, commit, name, key, summary, url] =
            ["gitea", REPO, &commit, "reviewer", "run-1", "One\nfinding", "https://drover.test/1"]
                .map(Into::into);
        ear.land(
            &Effect::Check { service, repo, commit, name, key, state, summary, url },
            "fx-check",
        );
    }
    let checks = wait.block_on(forge.check_logs(REPO, &commit)).unwrap();
    assert_eq!(
        (checks.len(), &*checks[0].name, checks[0].has_failed),
        (1, "drover/reviewer", true)
    );

    for branch in ["tidy/a", "tidy/b", "tidy/c"] {
        gitea.add_file("tidy.rs", "tidy\n", json!({"new_branch": branch}));
        let [service, repo, head, title, body] =
            ["gitea", REPO, branch, "Tidy", "Why."].map(Into::into);
        let proposal =
            Effect::OpenPullRequest { service, repo, head, base: None, title, body, draft: true };
        let opened = ear.land(&proposal, &branch.replace('/', "-"));
        assert!(is_ours("draft_opened"));
        assert_eq!(ear.perform(&proposal, "fx-again").unwrap().id, opened.id);
    }
    let oldest = wait.block_on(forge.pull_request_from(REPO, "fix", &Identity::Server)).unwrap();
    assert_eq!(oldest.unwrap().number, 1);
    let own = Topic { id: "2".into(), ..topic.clone() };
    ear.land(&review(&own, &gitea.head("tidy/a"), Verdict::Approve, &[]), "fx-own");
    assert_contains(
        &wait.block_on(forge.remarks(&own)).unwrap()[0].body,
        "This would be an approval",
    );

    gitea.allow("drover", "write");
    let refusal = wait.block_on(forge.standing(REPO, "alice")).unwrap_err();
    assert_contains(&refusal.help().unwrap(), "administrator of the repository");
}
