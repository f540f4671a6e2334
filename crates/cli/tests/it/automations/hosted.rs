//! GitLab and Bitbucket from a webhook to a push, and `replay` on every forge but GitHub.

use drover_testkit::github::{Kind, Moment};
use drover_testkit::hosted::{Anchor, Hosted};
use drover_testkit::{ScriptedModel, Step};
use serde_json::json;

use super::Team;
use crate::support::{Launch, assert_contains, wait_until};

const FILES: &[(&str, &str)] = &[("README.md", "# Shop\n")];

/// A server that knows `host`, where alice's branch `fix` adds `NEW.md`.
fn team_of(host: &Hosted, steps: impl IntoIterator<Item = Step>) -> Team {
    host.push("fix", "alice", &[("NEW.md", "one\ntwo\n")]);
    let mut team = Team::stopped(ScriptedModel::start(steps), |_, _| host.settings());
    team.server.env.extend(Hosted::VARIABLES.map(|(name, value)| (name.into(), value.into())));
    restart(&mut team, host);
    team
}

fn restart(team: &mut Team, host: &Hosted) {
    team.restart();
    host.send_hooks_to(format!("{}/hooks/{}", team.url, host.service()));
}

fn reviews_once_across_a_crash_pushes_and_mends_a_check(host: &Hosted) {
    let finding = |line| json!({"path": "NEW.md", "line": line, "body": format!("Why {line}?")});
    let review = json!({"body": "A look.", "comments": [finding(1), finding(2)]});
    let mut team = team_of(
        host,
        [
            Step::call("review_pr", review),
            Step::text("Reviewed."),
            Step::shell("echo three >> NEW.md"),
            Step::call("push_to_pr", json!({"message": "Add three"})),
            Step::text("Pushed."),
            Step::shell("echo four >> NEW.md"),
            Step::call("push_to_pr", json!({"message": "Add four"})),
        ],
    );
    let on = |event| json!({"on": format!("{}.{event}", host.service())});
    team.bot(
        "reviewer",
        json!({
            "repos": [host.repo()], "extra_tools": ["review_pr", "push_to_pr"],
            "triggers": [on("pr_opened"), on("pr_comment"), on("review_comment")],
        }),
    );

    let first_finding = host.hold(Kind::Review, Moment::After);
    assert_eq!(host.open_pr("fix", "alice", "Add a file").send(), 202);
    let run = team.started("reviewer", 1);
    first_finding.wait_reached();
    team.server.kill();
    first_finding.abandon();
    restart(&mut team, host);
    team.admin().finish(&run);
    wait_until("the check has passed", || host.statuses().iter().any(|it| it.passed == Some(true)));
    wait_until("the summary is there", || host.notes().iter().any(|it| it.anchor.is_none()));
    let at = |line| Some(Anchor { path: "NEW.md".into(), line, ..Anchor::default() });
    let anchors: Vec<_> = host.notes().into_iter().map(|note| note.anchor).collect();
    assert_eq!(anchors, [at(1), at(2), None]);

    for echo in host.echoes() {
        assert_eq!(echo.send(), 202);
    }
    assert_eq!(host.comment(1, "bob", "Please add a third.").send(), 202);
    let asked = team.started("reviewer", 2);
    team.admin().finish(&asked);
    assert_eq!(asked.agent, run.agent);
    assert_contains(&team.last_request().user_texts().join("\n"), "Please add a third.");
    assert_eq!(host.file("fix", "NEW.md").as_deref(), Some("one\ntwo\nthree\n"));
    wait_until("it has answered", || host.notes().iter().any(|it| it.body.starts_with("Pushed.")));
    let outcomes = team.outcomes("reviewer", 5);
    assert_eq!(outcomes.iter().filter(|it| it["outcome"] == "started").count(), 2, "{outcomes:?}");

    assert_eq!(host.comment(1, "bob", "@drover autofix on").send(), 202);
    let has_said = |words| host.notes().iter().any(|it| it.body.starts_with(words));
    wait_until("autofix is on", || has_said("Autofix is on"));
    assert_eq!(host.end_check("fix", "unit", false, Some("expected four lines")).send(), 202);
    let fix = team.started("reviewer", 3);
    team.admin().finish(&fix);
    assert_eq!(fix.agent, run.agent);
    assert_contains(team.last_request().user_texts().last().unwrap(), "expected four lines");
    assert_eq!(host.file("fix", "NEW.md").as_deref(), Some("one\ntwo\nthree\nfour\n"));
}

#[test]
fn on_gitlab_a_bot_reviews_once_across_a_crash_pushes_and_mends_a_check() {
    reviews_once_across_a_crash_pushes_and_mends_a_check(&Hosted::gitlab(
        "acme/retail/shop",
        FILES,
    ));
}

#[test]
fn on_bitbucket_a_bot_reviews_once_across_a_crash_pushes_and_mends_a_check() {
    reviews_once_across_a_crash_pushes_and_mends_a_check(&Hosted::bitbucket("acme/shop", FILES));
}

#[test]
fn a_pull_request_is_replayed_as_each_forge_would_tell_of_it() {
    for (host, pulls) in [
        (Hosted::gitlab("acme/retail/shop", FILES), "-/merge_requests"),
        (Hosted::bitbucket("acme/shop", FILES), "pull-requests"),
        (Hosted::gitea("acme/shop", FILES), "pulls"),
    ] {
        let (team, service, repo) = (team_of(&host, []), host.service(), host.repo());
        let on = ["pr_opened", "pr_comment", "check_completed"];
        let triggers = on.map(|on| json!({"on": format!("{service}.{on}")}));
        team.bot("watcher", json!({"repos": [repo], "triggers": triggers}));
        // None of these webhooks is sent.
        host.open_pr("fix", "alice", "Add a file");
        host.comment(1, "bob", "Is it new?");
        host.end_check("fix", "jenkins", true, None);
        let replay = |args: &[&str]| {
            let mut command = team.cli(&[&[service, "replay"], args].concat());
            command.envs(Hosted::VARIABLES);
            command
        };
        let (url, short) = (host.url(&format!("/{repo}/{pulls}/1")), format!("{repo}#1"));
        replay(&[&url]).env(Hosted::VARIABLES[1].0, "another").finish().exits(1).says("401");
        replay(&[&repo]).finish().exits(2).says("not a pull request");
        let saved =
            replay(&[&url, "--events", "*", "--fixtures-dir", "f"]).finish().exits(0).stdout;
        assert_contains(&team.read(saved.lines().nth(1).unwrap()), "Is it new?");

        let sent: [(&[&str], &str); 4] = [
            (&[&url], "Add a file"),
            (&[&url, "--events", "issue_comment"], "Is it new?"),
            (&[&short, "--comment", "Is it safe?"], "Is it safe?"),
            (&[&url, "--events", "status", "--conclusion", "failure"], "jenkins: failure"),
        ];
        for (index, (args, told)) in sent.into_iter().enumerate() {
            replay(args).finish().exits(0);
            team.admin().finish(&team.started("watcher", index + 1));
            assert_contains(team.last_request().user_texts().last().unwrap(), told);
        }
    }
}
