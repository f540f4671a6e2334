//! Checks, as autofix needs them of both services.

use drover_protocol::{CheckState, Effect};

use super::Scene;

pub(super) fn own_check(it: &Scene, state: CheckState) -> Effect {
    Effect::Check {
        service: it.service().into(),
        repo: it.repo(),
        commit: it.head("fix").unwrap(),
        name: "a-reviewer-with-a-name-that-is-too-long-for-a-key".into(),
        key: "run-1".into(),
        state,
        summary: "Many\nwords ".repeat(100),
        url: "https://drover.test/agents/1".into(),
    }
}

#[tokio::test]
async fn a_failed_check_names_its_pull_request_and_has_the_same_name_in_any_commits_logs() {
    for it in Scene::both() {
        let log = format!("{}the end\n", "noise\n".repeat(10_000));
        it.end_check("main", "test", true, Some("fine"));
        for (name, log) in [("test", Some(&*log)), ("jenkins", None)] {
            let ended = it.complete(&it.end_check("fix", name, false, log)).await;
            assert_eq!(ended.kinds, [format!("{}.check_completed", it.service())]);
            assert_eq!((&*ended.facts["conclusion"], &ended.commit), ("failure", &it.head("fix")));
            assert_eq!(ended.pull_request.map(|it| it.head_commit), it.head("fix"));

            let (repo, name) = (it.repo(), &ended.facts["name"]);
            let logs = it.forge().check_logs(&repo, &ended.commit.unwrap()).await.unwrap();
            let failed = logs.iter().find(|it| it.name == *name && it.has_failed).unwrap();
            let told = failed.log.as_deref().unwrap();
            if log.is_none() {
                assert_eq!((&**name, told), ("jenkins", "jenkins has ended"));
                continue;
            }
            assert!(told.trim_end().ends_with("the end") && told.len() < 17_000);
            let base = it.forge().check_logs(&repo, &it.head("main").unwrap()).await.unwrap();
            assert_eq!((&base[0].name, base[0].has_failed, &base[0].log), (name, false, &None));
        }
        let on_main = it.complete(&it.end_check("main", "lint", true, None)).await;
        assert_eq!((&*on_main.facts["conclusion"], on_main.topic), ("success", None));
    }
}

#[tokio::test]
async fn our_own_status_is_one_on_the_commit_and_wakes_no_bot() {
    for it in Scene::both() {
        for state in
            [CheckState::Running, CheckState::Running, CheckState::Failed, CheckState::Neutral]
        {
            it.perform(&own_check(&it, state), "fx-1").await.unwrap();
            assert_eq!(it.kind(&it.last_echo()).await, "");
        }
        let [status] = &it.statuses()[..] else { panic!("{:?}", it.statuses()) };
        assert!(status.name.starts_with("drover/a-reviewer") && status.passed == Some(true));
    }
}
