//! How a bot's run ends, and who hears of it.

use drover_testkit::github::{Failure, Kind};
use drover_testkit::{Latch, RemoteMcp, Slack, Step};
use serde_json::json;

use super::{Team, by_hand, model, on_mentions, on_pull_requests, review, text};
use crate::support::assert_contains;

fn refusal() -> Step {
    Step::error(400, json!({"error": {"message": "No such model."}}))
}

#[test]
fn a_denied_review_fails_the_run_and_its_check_but_not_a_follow_up() {
    let team = Team::with(model([review(json!([])), Step::text("All done!")]), "");
    let deny = json!({"permission": "deny", "agent_message": "Not today."});
    let hooks =
        json!({"version": 1, "hooks": {"preToolUse": [{"command": format!("echo '{deny}'")}]}});
    let _ = team.repo.push("main", "alice", &[(".cursor/hooks.json", &hooks.to_string())]);
    team.bot("critic", on_pull_requests(&["review_pr"], &["review_pr"]));
    team.open_fix();
    let run = team.started("critic", 1);
    let error = &team.admin().wait(&run)["error"];
    assert_eq!(error["code"], "unmet");
    assert_contains(text(&error["message"]), "`review_pr`, which was denied: Denied by a hook");
    let check = &team.ended_checks(1)[0];
    assert_eq!(
        [&check["conclusion"], &check["output"]["summary"]],
        [&json!("failure"), &error["message"]]
    );

    team.admin().finish(&team.admin().follow_up(&run, "Thanks"));
    assert_eq!([Kind::Review, Kind::Check, Kind::Push].map(|it| team.hub.count(it)), [0, 1, 0]);
}

#[test]
fn a_review_that_is_never_made_or_is_refused_is_no_success() {
    let team = Team::with(model([Step::text("Looks good."), review(json!([]))]), "");
    team.bot("critic", on_pull_requests(&["review_pr"], &["review_pr"]));
    team.open_fix();
    let cause = |nth| team.admin().wait(&team.started("critic", nth))["error"]["message"].clone();
    assert_eq!(cause(1), "the bot requires `review_pr`, which was never called");

    team.hub.fail("POST /repos/acme/shop/pulls/1/reviews", Failure::Status(422), 10);
    team.repo.push("fix", "alice", &[("b.txt", "b\n")]).send();
    assert_contains(text(&cause(2)), "`review_pr`, which did not land");
}

#[test]
fn whoever_asked_gets_one_answer() {
    let own = Step::call("send_to_slack", json!({"text": "My own words."}));
    let team = Team::with(model([Step::text("It is 4."), own]), "");
    team.bot("helper", json!({"extra_tools": ["send_to_slack"], "triggers": on_mentions()}));
    let asked = team.mention("2 + 2?");
    team.admin().finish(&team.started("helper", 1));
    let again = team.slack.reply(&asked, Slack::MEMBER, &format!("<@{}> sure?", Slack::BOT_USER));
    team.slack.mention_event(&again).send(&team.url);
    let run = team.started("helper", 2);
    team.admin().finish(&run);
    team.admin().finish(&team.admin().follow_up(&run, "This is between us."));

    let posted = team.slack.posted();
    assert_eq!(posted.iter().map(|it| &it.text).collect::<Vec<_>>(), ["It is 4.", "My own words."]);
    assert!(posted.iter().all(|it| it.thread_ts.as_ref() == Some(&asked.ts)));
}

#[test]
fn a_mention_that_steers_a_quiet_run_is_answered() {
    let latch = Latch::new();
    let team =
        Team::with(model([Step::shell("true").held_until(&latch), Step::text("The disk.")]), "");
    let triggers = json!([
        {"on": "slack.mention", "channels": [Slack::CHANNEL], "busy": "steer"},
        {"on": "slack.reaction", "channels": [Slack::CHANNEL]},
    ]);
    team.bot("triage", json!({"triggers": triggers}));
    let alert = team.slack.say(Slack::CHANNEL, Slack::MEMBER, "The site is down");
    team.slack.reaction_event(&alert, Slack::MEMBER, "eyes").send(&team.url);
    team.model.wait_for_requests(1);
    let asked = team.slack.reply(&alert, Slack::MEMBER, &format!("<@{}> why?", Slack::BOT_USER));
    team.slack.mention_event(&asked).send(&team.url);
    assert_eq!(team.outcomes("triage", 2)[1]["outcome"], "steered");
    latch.open();
    team.admin().finish(&team.started("triage", 1));
    assert_eq!(team.slack.posted().iter().map(|it| &it.text).collect::<Vec<_>>(), ["The disk."]);
}

#[test]
fn a_spent_budget_is_explained_where_the_bot_was_asked() {
    let team = Team::with(model([]), "");
    let triggers = json!([{"on": "github.issue_comment"}]);
    let budget = json!({"run_tokens": 100});
    team.bot("helper", json!({"repos": [super::REPO], "budget": budget, "triggers": triggers}));
    let number = team.repo.open_issue("alice", "Slow").number();
    team.repo.comment(number, "alice", "Why?").send();
    let run = team.started("helper", 1);
    assert_eq!(team.admin().wait(&run)["error"]["code"], "over_budget");
    team.wait_for("it is explained", |team| team.hub.count(Kind::Comment) == 1);
    let explanation = team.repo.comments(number).pop().unwrap();
    assert_contains(text(&explanation["body"]), "I had to stop: over budget");
    let link = format!("/agents/{}", run.agent);
    assert_contains(text(&explanation["body"]), &format!("{}{link}", team.url));
    assert_ne!(team.anonymous().get(&link).status, 404);
}

#[test]
fn the_owner_is_told_once_for_each_streak_of_failures() {
    let steps = [refusal(), refusal(), refusal(), Step::text("Fine."), refusal(), refusal()];
    let model = drover_testkit::ScriptedModel::start(steps);
    let team = Team::with(model, "[automations]\nfailures_before_notice = 2");
    team.link_slack(&team.admin());
    team.bot("flaky", json!({"triggers": by_hand()}));
    for nth in 1..=6 {
        team.admin().wait(&team.run_now("flaky", nth));
    }
    let audited = |team: &Team| {
        let entries = team.admin().get("/v1/audit?action=automation.failing").is(200);
        entries["items"].as_array().unwrap().len()
    };
    team.wait_for("both streaks are told of", |team| audited(team) >= 2);
    team.wait_until_all_is_sent();
    let posted = team.slack.posted();
    assert_eq!((posted.len(), audited(&team)), (3, 2), "a code and two notices");
    for notice in &posted[1..] {
        assert_contains(&notice.text, "has failed 2 times in a row");
        assert_eq!(notice.channel, posted[0].channel);
    }
}

#[test]
fn a_bots_mcp_server_is_used_and_a_missing_login_is_told_at_once() {
    let (open, guarded) = (RemoteMcp::open(), RemoteMcp::guarded());
    let team = Team::with(model([]), "[network]\nallow = [\"127.0.0.1\"]");
    for (name, remote) in [("open", &open), ("guarded", &guarded)] {
        let servers = json!({"lab": {"url": remote.url(), "required": true}});
        team.bot(
            name,
            json!({"mcp_servers": servers, "channels": ["#eng"], "triggers": by_hand()}),
        );
    }
    assert_eq!(team.admin().wait(&team.run_now("guarded", 1))["error"]["code"], "setup");
    team.wait_for("the owner is told", |team| team.slack.posted().len() == 1);
    assert_contains(&team.slack.posted()[0].text, "cannot start: a required server is missing");
    assert!(team.model.requests().is_empty());

    team.admin().finish(&team.run_now("open", 1));
    assert!(team.model.requests()[0].tool_names().contains(&"lab__whoami".to_owned()));
}

#[test]
fn a_review_of_another_pull_request_does_not_pass_this_ones_check() {
    let team = Team::with(model([Step::call("review_pr", json!({"number": 1}))]), "");
    let _ = team.repo.push("other", "alice", &[("b.txt", "b\n")]);
    let _ = team.repo.open_pr("other", "alice", "Harmless");
    team.bot("critic", on_pull_requests(&["review_pr"], &["review_pr"]));
    team.open_fix();
    let check = &team.ended_checks(1)[0];
    assert_eq!((team.repo.reviews(1).len(), text(&check["conclusion"])), (1, "failure"));
    assert_contains(text(&check["output"]["summary"]), "only on another pull request");
}

#[test]
fn cancelling_a_run_does_not_pass_the_check_of_a_required_review() {
    let team = Team::with(model([Step::hang()]), "");
    team.bot("critic", on_pull_requests(&["review_pr"], &["review_pr"]));
    team.bot("idler", on_pull_requests(&[], &[]));
    team.open_fix();
    team.model.wait_for_requests(2);
    for bot in ["critic", "idler"] {
        let cancel = format!("{}/cancel", team.started(bot, 1).run_path());
        team.admin().post(&cancel, json!({})).is(200);
    }
    for check in team.ended_checks(2) {
        let wanted = if check["name"] == "drover/critic" { "failure" } else { "neutral" };
        assert_eq!(check["conclusion"], wanted, "{check}");
    }
}

#[test]
fn a_question_that_a_quiet_run_ends_too_soon_to_read_is_answered_by_the_next() {
    let latch = Latch::new();
    let steps = [refusal().held_until(&latch), Step::text("The disk.")];
    let team = Team::start(steps);
    let triggers = json!([{"on": "slack.mention", "busy": "steer"}, {"on": "slack.message"}]);
    team.bot("triage", json!({"triggers": triggers}));
    let alert = team.slack.say(Slack::CHANNEL, Slack::MEMBER, "The site is down");
    team.slack.message_event(&alert).send(&team.url);
    team.model.wait_for_requests(1);
    let asked = team.slack.reply(&alert, Slack::MEMBER, &format!("<@{}> why?", Slack::BOT_USER));
    team.slack.mention_event(&asked).send(&team.url);
    assert_eq!(team.outcomes("triage", 2)[1]["outcome"], "steered");
    latch.open();

    let outcomes = team.outcomes_when("triage", |all| all[1]["runId"] != all[0]["runId"]);
    team.admin().finish(&super::super::run_of(&outcomes[1]));
    assert_eq!(team.slack.posted().iter().map(|it| &it.text).collect::<Vec<_>>(), ["The disk."]);
}
