//! Each kind of effect lands once, wherever the server is killed and however the service fails.

use std::sync::{Arc, OnceLock};

use drover_protocol::{EventBody, Outcome, RunId};
use drover_testkit::github::{Failure, Kind, Moment};
use drover_testkit::{Latch, ScriptedModel, Slack, SlackHold, Step};
use serde_json::{Value, json};

use super::{REPO, Team, by_hand, model, on_mentions, on_pull_requests, review, text};
use crate::support::{Launch, assert_contains};

const POST: &str = "chat.postMessage";

fn say(text: &str) -> Step {
    Step::call("send_to_slack", json!({"text": text}))
}

fn announcer(team: &Team, required: &[&str]) {
    let (tools, channels) = (["send_to_slack"], [Slack::CHANNEL]);
    let spec = json!({"extra_tools": tools, "channels": channels, "require": required});
    team.bot("crier", woken_by(spec, by_hand()));
}

fn woken_by(mut spec: Value, triggers: Value) -> Value {
    spec["triggers"] = triggers;
    spec
}

/// Lets the run go as far as its next write of this kind, and kills the server there.
fn kill_at(team: &mut Team, kind: Kind, moment: Moment, go: impl FnOnce(&Team)) {
    let hold = team.hub.hold(kind, moment);
    go(team);
    hold.wait_reached();
    team.server.kill();
    hold.abandon();
    team.restart();
}

fn on_github(moment: Moment) {
    let gates: [Latch; 7] = std::array::from_fn(|_| Latch::new());
    let finding = json!({"path": "src/cart.rs", "line": 2, "body": "Wrong."});
    let dismissal = Arc::new(OnceLock::<u64>::new());
    let steps = [
        review(json!([finding])).held_until(&gates[0]),
        Step::call("comment_on_pr", json!({"body": "A comment."})).held_until(&gates[1]),
        Step::call("request_reviewers", json!({"reviewers": ["bob"]})).held_until(&gates[2]),
        Step::text("This step is the dismissal, once the review's id is known."),
        Step::shell("echo more >> README.md"),
        Step::call("push_to_pr", json!({"message": "Say more"})).held_until(&gates[4]),
        Step::text("One").held_until(&gates[5]),
        review(json!([])).held_until(&gates[6]),
    ];
    let (id, gate) = (dismissal.clone(), gates[3].clone());
    let model = ScriptedModel::respond_with(move |request| {
        match request.history().iter().filter(|it| it["role"] == "assistant").count() {
            3 => Step::call("dismiss_review", json!({"review_id": id.get(), "reason": "Done."}))
                .held_until(&gate),
            replies => steps.get(replies).cloned().unwrap_or_else(|| Step::text("done")),
        }
    });
    let mut team = Team::with(model, "");
    let tools = ["review_pr", "comment_on_pr", "request_reviewers", "dismiss_review", "push_to_pr"];
    let mut spec = on_pull_requests(&tools, &["review_pr"]);
    spec["allow_approvals"] = json!(true);
    team.bot("all", spec);

    kill_at(&mut team, Kind::Check, moment, Team::open_fix);
    let theirs = team.repo.review(1, "bob", "changes_requested", "No.");
    dismissal.set(theirs.payload["review"]["id"].as_u64().unwrap()).unwrap();
    let kinds = [
        Kind::Review,
        Kind::Comment,
        Kind::Reviewers,
        Kind::Dismissal,
        Kind::Push,
        Kind::CheckUpdate,
    ];
    for (kind, gate) in kinds.into_iter().zip(&gates) {
        if kind == Kind::CheckUpdate {
            team.wait_until_all_is_sent();
        }
        kill_at(&mut team, kind, moment, |_| gate.open());
    }
    team.admin().finish(&team.started("all", 1));
    assert_eq!(team.ended_checks(1)[0]["conclusion"], "success");
    team.wait_until_all_is_sent();
    for kind in kinds.into_iter().chain([Kind::Check]) {
        assert_eq!(team.hub.count(kind), 1, "{kind:?}");
    }
    let told = team.told();
    for index in [0, 1, 2, 3] {
        assert!(told[index].starts_with("Done."), "{told:?}");
    }
    assert_contains(&told[5], &format!("Pushed {}", team.repo.head("fix").unwrap()));
    assert_eq!(team.repo.file("fix", "README.md").unwrap(), "# Shop\nmore\n");

    team.repo.push("fix", "alice", &[("new.txt", "new\n")]).send();
    kill_at(&mut team, Kind::Resolution, moment, |_| gates[6].open());
    team.admin().finish(&team.started("all", 2));
    team.wait_until_all_is_sent();
    assert_eq!([Kind::Resolution, Kind::Review].map(|kind| team.hub.count(kind)), [1, 2]);
}

#[test]
fn a_kill_before_each_write_to_github_loses_none() {
    on_github(Moment::Before);
}

#[test]
fn a_kill_after_each_write_to_github_doubles_none() {
    on_github(Moment::After);
}

#[test]
fn a_kill_around_a_push_and_its_pull_request_leaves_one_of_each() {
    for moment in [Moment::Before, Moment::After] {
        let create = Step::call("create_pr", json!({"title": "Say more", "body": "Why."}));
        let mut team = Team::with(model([Step::shell("echo more >> README.md"), create]), "");
        let spec = json!({"repos": [REPO], "require": ["create_pr"]});
        team.bot("writer", woken_by(spec, by_hand()));
        let opening = team.hub.hold(Kind::PullRequest, moment);
        kill_at(&mut team, Kind::Push, moment, |team| drop(team.run_now("writer", 1)));
        opening.wait_reached();
        team.server.kill();
        opening.abandon();
        team.restart();

        let run = team.admin().finish(&team.started("writer", 1));
        assert_eq!([Kind::Push, Kind::PullRequest].map(|kind| team.hub.count(kind)), [1, 1]);
        let url = text(&team.repo.pulls()[0]["html_url"]).to_owned();
        assert_eq!(run["git"]["branches"][0]["prUrl"], url);
        assert_contains(&team.told()[1], &url);
    }
}

fn in_slack(hold: fn(&Slack, &str) -> SlackHold) {
    let (second, last) = (Latch::new(), Latch::new());
    let message = Step::call("send_to_slack", json!({"text": "News.", "channel": "#eng"}));
    let refusal = Step::error(400, json!({"error": {"message": "No such model."}}));
    let steps = [
        Step::shell("true"),
        message.held_until(&second),
        Step::text("Answer.").held_until(&last),
        refusal,
    ];
    let mut team = Team::with(model(steps), "[automations]\nfailures_before_notice = 1");
    let spec = json!({"extra_tools": ["send_to_slack"], "channels": ["#eng"], "ask": ["shell"]});
    team.bot("helper", woken_by(spec, on_mentions()));
    let mut kill = |go: &dyn Fn(&Team)| {
        let held = hold(&team.slack, POST);
        go(&team);
        held.wait_reached();
        team.server.kill();
        held.abandon();
        team.restart();
        team.wait_until_all_is_sent();
    };

    let asked = OnceLock::new();
    kill(&|team| drop(asked.set(team.mention("help"))));
    kill(&|team| {
        let question = &team.admin().get("/v1/approvals").is(200)["items"][0];
        let path = format!("/v1/approvals/{}", text(&question["id"]));
        team.admin().post(&path, json!({"allow": true})).is(200);
        second.open();
    });
    kill(&|_| last.open());
    kill(&|team| {
        team.admin().finish(&team.started("helper", 1));
        let again = format!("<@{}> again", Slack::BOT_USER);
        let again = team.slack.reply(asked.get().unwrap(), Slack::MEMBER, &again);
        team.slack.mention_event(&again).send(&team.url);
    });

    team.wait_for("the owner is told", |team| team.slack.posted().len() >= 5);
    team.wait_until_all_is_sent();
    let posted: Vec<_> = team.slack.posted().into_iter().map(|message| message.text).collect();
    assert_eq!(posted.len(), 5, "{posted:#?}");
    for wanted in ["wants to", "News.", "Answer.", "I could not finish", "no more of this"] {
        assert_eq!(posted.iter().filter(|it| it.contains(wanted)).count(), 1, "{posted:#?}");
    }
}

#[test]
fn a_kill_before_each_kind_of_message_loses_none() {
    in_slack(Slack::hold_before);
}

#[test]
fn a_kill_after_each_kind_of_message_doubles_none() {
    in_slack(Slack::hold_after);
}

#[test]
fn a_run_that_ended_as_the_server_died_is_reported_at_the_next_start() {
    let mut team = Team::with(model([Step::hang()]), "");
    team.bot("critic", on_pull_requests(&["review_pr"], &[]));
    team.open_fix();
    let run = RunId::new(team.started("critic", 1).run);
    team.model.wait_for_requests(1);
    team.server.kill();
    super::with_store(&team, async |store| {
        let drover_store::RunRecord { options, attempts, .. } = store.run(&run).await.unwrap();
        let end = EventBody::RunEnded { outcome: Outcome::Cancelled };
        store.resume_run(&run, attempts, &options, vec![end]).await.unwrap();
    });
    team.restart();
    assert_eq!(team.ended_checks(1)[0]["conclusion"], "neutral");
    assert_eq!(team.hub.count(Kind::Check), 1);
}

#[test]
fn a_lost_reply_and_a_rate_limit_only_delay_a_write() {
    let comment = |body| Step::call("comment_on_pr", json!({"body": body}));
    let team = Team::with(model([comment("First."), comment("Second.")]), "");
    team.bot("critic", on_pull_requests(&["comment_on_pr"], &["comment_on_pr"]));
    let posting = "POST /repos/acme/shop/issues/1/comments";
    team.hub.fail(posting, Failure::LostReply, 1);
    team.hub.fail(posting, Failure::SecondaryLimit(1), 1);
    team.open_fix();
    team.admin().finish(&team.started("critic", 1));
    team.wait_until_all_is_sent();
    let comments = team.repo.comments(1);
    assert_eq!(comments.len(), 2);
    assert_contains(text(&comments[0]["body"]), "First.");
    assert_contains(text(&comments[1]["body"]), "Second.");
}

#[test]
fn an_outage_that_outlasts_the_run_the_server_and_a_pause_loses_nothing() {
    let mut team = Team::with(model([say("News.")]), "setup_timeout = \"5s\"");
    announcer(&team, &["send_to_slack"]);
    team.slack.set_down(true);
    let run = team.admin().wait(&team.run_now("crier", 1));
    assert_contains(&team.told()[0], "do not send it again");
    assert_contains(text(&run["error"]["message"]), "has not landed yet");
    let listed = team.cli(&["effect", "list"]).start().wait().exits(0).stdout;
    assert_contains(&listed, "waiting");
    assert_contains(&listed, "a message to C0123ABCD");

    team.admin().post("/v1/pause", json!({"bot": "crier"})).is(200);
    team.restart();
    team.slack.set_down(false);
    let id = text(&team.effects("waiting")[0]["id"]).to_owned();
    team.admin().post(&format!("/v1/effects/{id}/retry"), json!({})).is(200);
    // A later write of another bot's, in the same channel, passes the paused one's.
    let spec = json!({"extra_tools": ["send_to_slack"], "channels": [Slack::CHANNEL]});
    team.bot("other", woken_by(spec, by_hand()));
    team.admin().finish(&team.run_now("other", 1));
    assert_eq!((team.slack.posted().len(), team.effects("waiting").len()), (1, 1));
    team.admin().post("/v1/resume", json!({"bot": "crier"})).is(200);
    team.wait_until_all_is_sent();
    assert_eq!(team.slack.posted().len(), 2);
}

#[test]
fn what_cannot_be_looked_for_is_unknown_until_a_person_decides() {
    let team = Team::with(model([say("One."), say("Two.")]), "");
    announcer(&team, &[]);
    team.slack.fail_method("conversations.history", "missing_scope");
    team.slack.lose_reply(POST);
    let run = team.run_now("crier", 1);
    team.admin().finish(&run);
    assert_contains(&team.told()[0], "Outcome unknown");
    assert_contains(&team.warnings(&run), "is unknown");
    assert_eq!(team.slack.calls(POST), 2);

    let id = text(&team.effects("unknown")[0]["id"]).to_owned();
    let stranger = team.member("eve");
    assert_eq!(stranger.get("/v1/effects").is(200)["items"], json!([]));
    stranger.post(&format!("/v1/effects/{id}/retry"), json!({})).fails(404, "not_found");
    team.admin().get("/v1/effects?state=lost").fails(400, "validation_error");
    team.cli(&["effect", "retry", &id]).start().wait().exits(0);
    team.wait_until_all_is_sent();
    assert_eq!(team.slack.calls(POST), 3);
    team.cli(&["effect", "drop", &id]).start().wait().says("the effect is landed");
}

#[test]
fn dropping_an_effect_lets_its_call_and_its_lane_go_on() {
    let next = Latch::new();
    let team = Team::with(model([say("One."), say("Two.").held_until(&next)]), "");
    announcer(&team, &[]);
    team.slack.set_down(true);
    let run = team.run_now("crier", 1);
    team.wait_for("a try has failed", |team| {
        team.effects("waiting").first().is_some_and(|it| it["cause"].is_string())
    });
    let id = text(&team.effects("waiting")[0]["id"]).to_owned();
    team.cli(&["effect", "drop", &id]).start().wait().exits(0);
    team.model.wait_for_requests(2);
    team.slack.set_down(false);
    next.open();
    team.admin().finish(&run);
    let posted: Vec<_> = team.slack.posted().into_iter().map(|message| message.text).collect();
    assert_eq!(posted, ["Two."]);
}
