//! Failed checks that come back to the agent that pushed.

use std::time::Duration;

use drover_testkit::{Latch, Received, ScriptedModel, Slack, Step};
use serde_json::{Value, json};

use super::{REPO, Team, run_of};
use crate::dashboard::Visitor;
use crate::support::{Client, Started, assert_contains, wait_until};

const ADMINS: &str = "autofix:admin";

/// Changes a file and pushes it, with the tool that fits, unless it is only asked to look.
fn work(request: &Received) -> Step {
    let history = request.history();
    let steps = history.iter().rev().take_while(|it| it["role"] != "user");
    let has = |tool: &str| request.tool_names().iter().any(|it| it == tool);
    match steps.filter(|it| it["role"] == "assistant").count() {
        _ if request.user_texts().last().unwrap().contains("only look") => Step::text("Looked."),
        0 => Step::shell("echo more >> README.md"),
        1 if has("push_to_pr") => Step::call("push_to_pr", json!({"message": "Mend"})),
        1 if has("create_pr") => Step::call("create_pr", json!({"title": "Mend"})),
        _ => Step::text("done"),
    }
}

fn team(settings: &str) -> Team {
    Team::with(ScriptedModel::respond_with(work), settings)
}

fn pusher() -> Value {
    let trigger = json!({"on": "github.pr_comment", "keywords": ["@drover"]});
    json!({"repos": [REPO], "extra_tools": ["push_to_pr"], "triggers": [trigger]})
}

impl Team {
    /// Pull request 1, which an agent of `owner` opens. Returns the run and the branch.
    fn open_by_agent(&self, owner: &Client, mut body: Value) -> (Started, String) {
        body["prompt"] = json!({"text": "Say more"});
        body["repos"] = json!([{"url": self.repo.clone_url()}]);
        body["autoCreatePR"] = json!(true);
        let run = owner.create(body);
        owner.finish(&run);
        (run, self.repo.pulls()[0]["head"]["ref"].as_str().unwrap().to_owned())
    }

    /// Pull request 1, from the branch `fix`.
    fn open_by_alice(&self) {
        let _ = self.repo.push("fix", "alice", &[("NOTES.md", "notes\n")]);
        self.repo.open_pr("fix", "alice", "Take notes").send();
    }

    fn fail(&self, branch: &str, check: &str) {
        let log = format!("{check}: assertion failed at line 7");
        assert_eq!(self.repo.finish_check(branch, check, "failure", &log).send(), 202);
    }

    #[track_caller]
    fn nth_outcome(&self, name: &str, nth: usize) -> Value {
        self.outcomes(name, nth).swap_remove(nth - 1)
    }

    #[track_caller]
    fn fixes(&self, name: &str, nth: usize) -> Started {
        let outcome = self.nth_outcome(name, nth);
        assert_eq!(outcome["outcome"], "started", "{outcome}");
        let run = run_of(&outcome);
        assert_eq!(self.admin().wait(&run)["status"], "FINISHED");
        run
    }

    #[track_caller]
    fn skips(&self, name: &str, nth: usize, why: &str) {
        let outcome = self.nth_outcome(name, nth);
        assert!(outcome["runId"].is_null(), "{outcome}");
        assert_contains(outcome["reason"].as_str().unwrap(), why);
    }

    /// What the server has commented on pull request `number`, once there are `count` of them.
    #[track_caller]
    fn said(&self, number: u64, count: usize) -> Vec<String> {
        let ours = || {
            let all = self.repo.comments(number).into_iter();
            let ours = all.filter(|it| it["user"]["login"] == "drover[bot]");
            ours.map(|it| it["body"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
        };
        wait_until("the server has commented", || {
            std::thread::sleep(Duration::from_millis(30));
            let waiting = self.admin().get("/v1/effects?state=waiting").is(200);
            ours().len() >= count && waiting["items"] == json!([])
        });
        ours()
    }

    fn last_prompt(&self) -> String {
        self.model.requests().last().unwrap().user_texts().pop().unwrap()
    }
}

#[test]
fn a_failed_check_continues_the_agent_that_opened_the_pull_request_with_the_log() {
    let team = team("");
    let (ada, _) = team.new_member("ada", &[&team.repo.clone_url()]);
    let (first, branch) = team.open_by_agent(&ada, json!({}));
    team.fail(&branch, "unit");

    assert_eq!(team.fixes("autofix:ada", 1).agent, first.agent);
    let prompt = team.last_prompt();
    let fenced = prompt.split("<untrusted").nth(1).unwrap().split("</untrusted").next().unwrap();
    assert_contains(fenced, "unit: assertion failed at line 7");
    assert_eq!(team.repo.file(&branch, "README.md").unwrap(), "# Shop\nmore\nmore\n");
    let seen_by = |user: &Client| user.get("/v1/deliveries").is(200)["items"].take();
    assert_eq!(seen_by(&ada)[0]["bots"][0]["agentId"], first.agent);
    assert_eq!(seen_by(&team.member("bob")), json!([]));
    let page = format!("/deliveries/{}", seen_by(&ada)[0]["id"].as_str().unwrap());
    // No bot has that name, so it is no link.
    assert_contains(&Visitor::user(&team, "ada").page(&page), ">autofix:ada</h3>");

    team.repo.set_status(&branch, "jenkins", "error").send();
    team.fixes("autofix:ada", 2);
    assert_contains(&team.last_prompt(), "follow-up 2 of at most 10");
    assert_eq!(team.repo.pulls().len(), 1);
}

#[test]
fn it_skips_a_failure_of_the_base_a_follow_up_and_a_persons_push_and_says_why() {
    let team = team("");
    let (first, branch) = team.open_by_agent(&team.admin(), json!({}));
    let _ = team.repo.finish_check("main", "lint", "failure", "old");
    team.fail(&branch, "lint");
    team.skips(ADMINS, 1, "also fails on the base commit");

    team.admin().finish(&team.admin().follow_up(&first, "Please only look"));
    team.fail(&branch, "unit");
    team.skips(ADMINS, 2, "has sent a follow-up");

    team.admin().finish(&team.admin().follow_up(&first, "Say more"));
    let late = team.repo.finish_check(&branch, "slow", "failure", "late");
    team.fail(&branch, "unit");
    team.fixes(ADMINS, 3);
    late.send();
    team.skips(ADMINS, 4, "has moved on");

    let _ = team.repo.push(&branch, "alice", &[("NOTES.md", "mine\n")]);
    team.fail(&branch, "unit");
    team.skips(ADMINS, 5, "a person has pushed");

    team.repo.comment(1, "alice", "@drover autofix on").send();
    assert_eq!(team.fixes(ADMINS, 6).agent, first.agent);
    assert_eq!(team.repo.file(&branch, "NOTES.md").unwrap(), "mine\n");
    assert_eq!(team.repo.file(&branch, "README.md").unwrap().matches("more").count(), 4);
}

#[test]
fn checks_that_fail_together_make_one_follow_up() {
    let latch = Latch::default();
    let held = latch.clone();
    let model = ScriptedModel::respond_with(move |request| {
        match request.user_texts().last().unwrap().contains("CI has failed") {
            true => Step::text("It is an outage.").held_until(&held),
            false => work(request),
        }
    });
    let team = Team::with(model, "");
    let (_, branch) = team.open_by_agent(&team.admin(), json!({}));
    let hooks = ["unit", "lint"].map(|it| team.repo.finish_check(&branch, it, "failure", it));
    for hook in [&hooks[0], &hooks[1], &hooks[0].with_new_id()] {
        hook.send();
    }
    team.outcomes_when(ADMINS, |all| all.len() == 3);
    latch.open();

    team.fixes(ADMINS, 1);
    team.skips(ADMINS, 2, "has had this failure already");
    team.skips(ADMINS, 3, "it repeats");
    assert_contains(&team.last_prompt(), "check: lint");
}

#[test]
fn a_comment_of_someone_who_may_write_switches_it_and_a_late_one_does_not() {
    let team = team("");
    let (_, branch) = team.open_by_agent(&team.admin(), json!({}));
    team.hub.set_permission("mallory", "read");
    let late = team.repo.comment(1, "alice", "@drover autofix on");
    team.repo.comment(1, "alice", "@drover autofix off").send();
    late.send();
    team.repo.comment(1, "mallory", "@drover autofix on").send();
    team.fail(&branch, "unit");
    team.skips(ADMINS, 2, "switched off");
    let reasons: Vec<_> = team.deliveries().iter().map(|it| it["reason"].to_string()).collect();
    assert_contains(&reasons.concat(), "only a person with write access");
    assert_contains(&reasons.concat(), "a later comment");

    team.repo.comment(1, "alice", "@drover autofix on").send();
    team.fixes(ADMINS, 3);
    let said = team.said(1, 2);
    assert_eq!(said.len(), 2, "{said:?}");
    assert!(said[0].starts_with("Autofix is off") && said[1].starts_with("Autofix is on"));
}

#[test]
fn a_persons_pull_request_is_fixed_only_once_it_opts_in() {
    let team = team("");
    let mut spec = pusher();
    spec["require"] = json!(["push_to_pr"]);
    team.bot("mender", spec);
    team.open_by_alice();
    team.repo.comment(1, "alice", "@drover say more").send();
    let first = team.fixes("mender", 1);
    team.fail("fix", "unit");
    team.skips("mender", 2, "nobody has switched it on");

    team.repo.comment(1, "alice", "@drover autofix on, and say more").send();
    team.fixes("mender", 3);
    team.fail("fix", "unit");
    assert_eq!(team.fixes("mender", 4).agent, first.agent);
    assert_contains(&team.last_prompt(), "with `push_to_pr`");
    assert_eq!(team.repo.file("fix", "README.md").unwrap().matches("more").count(), 3);

    team.repo.comment(1, "alice", "@drover autofix off").send();
    team.skips("mender", 5, "autofix is off");
    let checks = team.repo.checks();
    assert!(checks.iter().all(|it| it["name"] != "drover/mender"), "{checks:?}");
}

#[test]
fn where_no_agent_has_pushed_a_bot_steps_in_or_else_whoever_asked() {
    let team = team("");
    team.open_by_alice();
    team.fail("fix", "unit");
    team.repo.comment(1, "alice", "@drover autofix on").send();
    assert_contains(&team.said(1, 1)[0], "nobody can push here yet");

    let (alice, _) = team.new_member("alice", &[&team.repo.clone_url()]);
    let proof = json!({"token": team.hub.token_of("alice")});
    alice.send("PUT", "/v1/accounts/github", &proof.to_string()).is(200);
    team.repo.comment(1, "alice", "@drover autofix on").send();
    let first = team.fixes("autofix:alice", 1);
    alice.get(&first.path()).is(200);
    team.fail("fix", "unit");
    assert_eq!(team.fixes("autofix:alice", 2).agent, first.agent);
    assert_eq!(team.repo.file("fix", "README.md").unwrap(), "# Shop\nmore\nmore\n");

    team.bot("mender", pusher());
    let _ = team.repo.push("other", "alice", &[("OTHER.md", "other\n")]);
    team.repo.open_pr("other", "alice", "Another").send();
    team.repo.comment(2, "alice", "@drover autofix on").send();
    team.skips("mender", 1, "no check fails now");
    team.fail("other", "unit");
    team.fixes("mender", 2);
    assert_eq!(team.repo.file("other", "README.md").unwrap(), "# Shop\nmore\n");

    let _ = team.repo.push("theirs", "mallory", &[("EVIL.md", "evil\n")]);
    team.repo.open_fork_pr("theirs", "mallory", "From afar").send();
    team.repo.comment(3, "alice", "@drover autofix on").send();
    assert_contains(&team.said(3, 1)[0], "comes from a fork");
}

#[test]
fn a_fixer_whose_every_commit_fails_makes_one_branch_ten_tries_and_one_hand_off() {
    let mut team = team("");
    let trigger = json!({"on": "github.check_completed", "when": {"conclusion": ["failure"]}});
    team.bot("fixer", json!({"repos": [REPO], "require": ["create_pr"], "triggers": [trigger]}));
    team.fail("main", "nightly");
    let first = team.fixes("fixer", 1);
    let branch = team.repo.pulls()[0]["head"]["ref"].as_str().unwrap().to_owned();

    for attempt in 1..=10 {
        team.fail(&branch, "unit");
        if attempt % 3 == 1 {
            team.restart();
        }
        assert_eq!(team.fixes("fixer", attempt + 1).agent, first.agent);
    }
    for (nth, check) in [(12, "unit"), (13, "lint")] {
        team.fail(&branch, check);
        team.skips("fixer", nth, "its 10 follow-ups are used");
        team.restart();
    }

    assert_eq!((team.repo.branches().len(), team.repo.pulls().len()), (2, 1));
    let said = team.said(1, 1);
    assert_eq!(said.len(), 1, "{said:?}");
    assert_contains(&said[0], "autofix stops here");
    team.repo.comment(1, "alice", "@drover autofix on").send();
    assert_contains(&team.said(1, 2)[1], "cannot work here: its 10 follow-ups are used");
}

#[test]
fn follow_ups_share_the_limits_of_the_run_that_a_person_asked_for() {
    let model = ScriptedModel::respond_with(|request| work(request).with_usage(100_000, 10));
    let team = Team::with(model, "");
    let limits = json!({"limits": {"maxTokens": 350_000}});
    let (first, branch) = team.open_by_agent(&team.admin(), limits);
    team.fail(&branch, "unit");
    let follow_up = run_of(&team.nth_outcome(ADMINS, 1));
    assert_eq!(team.admin().wait(&follow_up)["status"], "ERROR");
    assert_eq!(team.model.requests().len(), 3);

    team.admin().finish(&team.admin().follow_up(&first, "Say more"));
}

#[test]
fn a_server_or_a_bot_can_go_without() {
    let team = team("[automations]\nautofix = false");
    let (_, branch) = team.open_by_agent(&team.admin(), json!({}));
    team.fail(&branch, "unit");
    team.skips(ADMINS, 1, "the server's `autofix` is false");

    for (number, name, wanted) in [(2, "keen", true), (3, "loath", false)] {
        team.bot(name, json!({"repos": [REPO], "autofix": wanted}));
        team.admin().post(&format!("/v1/automations/{name}/runs"), json!({}));
        team.fixes(name, 1);
        let pulls = team.repo.pulls();
        let pull = pulls.iter().find(|it| it["number"] == number).unwrap();
        team.fail(pull["head"]["ref"].as_str().unwrap(), "unit");
    }
    team.fixes("keen", 2);
    team.skips("loath", 2, "the bot's `autofix` is false");
}

#[test]
fn a_fix_stays_in_the_workspace_although_the_server_is_killed_after_its_push() {
    let latch = Latch::default();
    let held = latch.clone();
    let model = ScriptedModel::respond_with(move |request| {
        let is_fix = request.user_texts().last().unwrap().contains("CI has failed");
        let calls = request.history().iter().filter(|it| it["role"] == "tool").count();
        if is_fix && calls == 4 { work(request).held_until(&held) } else { work(request) }
    });
    let mut team = Team::with(model, "");
    team.bot("fixer", json!({"repos": [REPO]}));
    team.admin().post("/v1/automations/fixer/runs", json!({}));
    let first = team.fixes("fixer", 1);
    let branch = team.repo.pulls()[0]["head"]["ref"].as_str().unwrap().to_owned();
    team.fail(&branch, "unit");
    team.model.wait_for_requests(6);
    team.restart();
    latch.open();
    team.fixes("fixer", 2);

    team.admin().finish(&team.admin().follow_up(&first, "Say more"));
    assert_eq!(team.repo.file(&branch, "README.md").unwrap(), "# Shop\nmore\nmore\nmore\n");
    assert_eq!((team.repo.branches().len(), team.repo.pulls().len()), (2, 1));
}

#[test]
fn an_agents_pull_request_keeps_it_after_a_bot_has_pushed_there() {
    let team = team("");
    team.bot("mender", pusher());
    let (_, branch) = team.open_by_agent(&team.admin(), json!({}));
    team.repo.comment(1, "alice", "@drover say more").send();
    let asked = team.fixes("mender", 1);
    team.fail(&branch, "unit");
    assert_eq!(team.fixes("mender", 2).agent, asked.agent);
    assert_eq!(team.repo.file(&branch, "README.md").unwrap().matches("more").count(), 3);
}

#[test]
fn a_bot_that_slack_woke_fixes_its_pull_request_and_keeps_its_thread() {
    let team = team("");
    team.bot("helper", json!({"repos": [REPO], "triggers": [{"on": "slack.mention"}]}));
    let (slack, text) = (&team.slack, format!("<@{}> say more", Slack::BOT_USER));
    let message = slack.say(Slack::CHANNEL, Slack::MEMBER, &text);
    slack.mention_event(&message).send(&team.url);
    let first = team.fixes("helper", 1);
    let branch = team.repo.pulls()[0]["head"]["ref"].as_str().unwrap().to_owned();

    team.fail(&branch, "unit");
    assert_eq!(team.fixes("helper", 2).agent, first.agent);
    slack.mention_event(&slack.reply(&message, Slack::MEMBER, &text)).send(&team.url);
    assert_eq!(team.fixes("helper", 3).agent, first.agent);
    assert_eq!(team.repo.file(&branch, "README.md").unwrap().matches("more").count(), 3);
    assert_eq!(team.repo.pulls().len(), 1);
}

#[test]
fn switching_it_on_tries_a_failure_again_but_not_with_an_agent_that_may_only_answer() {
    let model = ScriptedModel::respond_with(|request| {
        match request.user_texts().last().unwrap().contains("follow-up 1 of") {
            true => Step::text("It is an outage."),
            false => work(request),
        }
    });
    let team = Team::with(model, "");
    let (first, branch) = team.open_by_agent(&team.admin(), json!({}));
    team.fail(&branch, "unit");
    team.fixes(ADMINS, 1);
    team.repo.comment(1, "alice", "@drover autofix on").send();
    team.fixes(ADMINS, 2);
    assert_eq!(team.repo.file(&branch, "README.md").unwrap(), "# Shop\nmore\nmore\n");

    let question = json!({"prompt": {"text": "Please only look"}, "mode": "ask"});
    let asked = team.admin().post(&format!("{}/runs", first.path()), question).is(201);
    team.admin().finish(&Started::of(&asked));
    let _ = team.repo.finish_check(&branch, "unit", "failure", "again");
    team.repo.comment(1, "alice", "@drover autofix on").send();
    team.skips(ADMINS, 3, "only to plan or to answer");
}

#[test]
fn a_new_agent_of_whoever_asked_has_a_limit() {
    let model = ScriptedModel::respond_with(|request| work(request).with_usage(100_000, 10));
    let team = Team::with(model, "[automations]\nroot_tokens = 50000");
    team.open_by_alice();
    let _ = team.repo.finish_check("fix", "unit", "failure", "red");
    let (alice, _) = team.new_member("alice", &[&team.repo.clone_url()]);
    let proof = json!({"token": team.hub.token_of("alice")});
    alice.send("PUT", "/v1/accounts/github", &proof.to_string()).is(200);
    team.repo.comment(1, "alice", "@drover autofix on").send();
    assert_eq!(alice.wait(&team.started("autofix:alice", 1))["status"], "ERROR");
    assert!(team.model.requests().len() < 2);
}

#[test]
fn it_waits_for_room_in_the_queue_without_asking_the_forge() {
    let latch = Latch::default();
    let held = latch.clone();
    let model = ScriptedModel::respond_with(move |request| {
        match request.user_texts().last().unwrap().contains("Take your time") {
            true => Step::text("Done.").held_until(&held),
            false => work(request),
        }
    });
    let team = Team::with(model, "max_runs = 1\nmax_queued_runs = 1");
    let (_, branch) = team.open_by_agent(&team.admin(), json!({}));
    let before = team.model.requests().len();
    team.admin().prompt("Take your time");
    team.model.wait_for_requests(before + 1);
    team.admin().prompt("Take your time");
    team.fail(&branch, "unit");
    team.outcomes_when(ADMINS, |all| all.len() == 1);
    latch.open();

    team.fixes(ADMINS, 1);
    let calls = team.hub.requests();
    let asked = calls.iter().filter(|call| call.path.contains("/check-runs"));
    assert_eq!(asked.count(), 2, "once for the head, and once for the base");
}

#[test]
fn a_test_run_with_a_past_failure_starts_no_real_fix() {
    let team = team("");
    let trigger = json!({"on": "github.check_completed", "when": {"conclusion": ["failure"]}});
    team.bot("fixer", json!({"repos": [REPO], "triggers": [trigger]}));
    team.fail("main", "nightly");
    let first = team.fixes("fixer", 1);
    let branch = team.repo.pulls()[0]["head"]["ref"].as_str().unwrap().to_owned();
    // It is skipped while the base fails too, so the failure is still there to be fixed.
    let _ = team.repo.finish_check("main", "unit", "failure", "old");
    team.fail(&branch, "unit");
    team.skips("fixer", 2, "also fails on the base");
    let _ = team.repo.push("main", "alice", &[("MENDED.md", "mended\n")]);

    let past = team.deliveries().pop().unwrap()["id"].take();
    team.admin().post("/v1/automations/fixer/tests", json!({"deliveryId": past})).is(202);
    assert_ne!(team.fixes("fixer", 3).agent, first.agent);
    assert_eq!(team.repo.file(&branch, "README.md").unwrap(), "# Shop\nmore\n");
    assert_eq!((team.repo.branches().len(), team.repo.pulls().len()), (2, 1));

    team.fail(&branch, "unit");
    assert_eq!(team.fixes("fixer", 4).agent, first.agent);
    assert_contains(&team.last_prompt(), "follow-up 1 of");
}

#[test]
fn a_bot_that_is_killed_after_its_second_push_to_a_pull_request_goes_on_from_that_push() {
    let latch = Latch::default();
    let held = latch.clone();
    let model = ScriptedModel::respond_with(move |request| match request.tool_results().len() {
        4 if request.user_texts().len() == 2 => {
            Step::shell("echo last >> README.md").held_until(&held)
        }
        5 => Step::call("push_to_pr", json!({"message": "Finish"})),
        _ => work(request),
    });
    let mut team = Team::with(model, "");
    team.bot("mender", pusher());
    team.open_by_alice();
    team.repo.comment(1, "alice", "@drover say more").send();
    team.fixes("mender", 1);
    team.repo.comment(1, "alice", "@drover and more").send();
    team.model.wait_for_requests(6);
    team.restart();
    latch.open();

    team.fixes("mender", 2);
    assert_eq!(team.repo.file("fix", "README.md").unwrap(), "# Shop\nmore\nmore\nlast\n");
    assert_eq!(team.repo.branches().len(), 2);
}
