//! `drover backtest` and `drover eval add`

use drover_testkit::github::Kind;
use drover_testkit::{Received, ScriptedModel, Slack, Step};
use serde_json::json;

use super::{CART, calls_made, drover, open_fix, review};
use crate::automations::{REPO, Team};
use crate::support::{Launch, assert_contains};

const PRICE: &str = "[models.\"lab/coder\"]\nprice = { input = 1.0, output = 1.0 }";
const SHARPER: &str = "Look hard at the arithmetic.";

/// It finds the bug only if it is told to look, and the bug is there. As a judge, it wants that.
fn reviewer(request: &Received) -> Step {
    if request.system().starts_with("You grade") {
        let is_found = request.user_texts().concat().contains("That multiplies.");
        return Step::text(if is_found { "VERDICT: yes" } else { "VERDICT: no" });
    }
    let seen = request.tool_results().pop().unwrap_or_default();
    match calls_made(request) {
        0 => Step::shell(format!("git rev-parse HEAD; cat {CART}")),
        1 if request.system().contains(SHARPER) && seen.contains("product()") => {
            review(&[(CART, 2, "That multiplies.")])
        }
        1 => review(&[]),
        _ => Step::text("Reviewed."),
    }
}

/// The bot has missed a bug in pull request 1, which has since been mended and merged.
/// Returns that run and its commit too.
fn past() -> (Team, String, String) {
    let team = Team::with(ScriptedModel::respond_with(reviewer), PRICE);
    drover(&team, &["init", "--template", "pr-reviewer"]).finish().exits(0);
    drover(&team, &["deploy"]).finish().exits(0);
    assert_eq!(open_fix(&team).send(), 202);
    let (run, commit) = (team.started("repo", 1), team.repo.head("fix").unwrap());
    team.admin().finish(&run);
    assert_eq!(team.repo.comment(1, "alice", "Thanks.").send(), 202);
    team.outcomes("repo", 2);
    // Git dates a commit to the second, and these must come after the comment.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let _ = team.repo.push("fix", "alice", &[(CART, "// Mended.\n")]);
    let _ = team.repo.merge(1, "alice");
    (team, run.run, commit)
}

#[test]
fn a_backtest_runs_at_the_original_commits_within_its_cap_and_writes_nothing() {
    let (team, run, commit) = past();
    let backtest = |args: &[&str]| drover(&team, &[&["backtest"], args].concat()).finish();
    let unchanged = backtest(&["--json"]).exits(0).json();
    let summary = &unchanged["summary"];
    assert_eq!([&summary["changed"], &summary["broken"]], [0, 0], "{unchanged:#}");
    let opened = &unchanged["results"][1];
    assert_eq!((&opened["runId"], &opened["status"]), (&json!(run), &json!("compared")));
    assert!(opened["then"]["costUsd"].as_f64().unwrap() > 0.0);
    assert_eq!(opened["now"]["costUsd"], opened["then"]["costUsd"]);
    assert_contains(&team.last_request().tool_results()[0], &commit);

    team.write("bot/instructions.md", SHARPER);
    let report = backtest(&["--since", "1h"]).exits(0).stdout;
    assert_contains(&report, "+ src/cart.rs:2 That multiplies.");
    assert_contains(&report, "Findings: 1 new, 0 lost");
    assert_eq!((team.hub.count(Kind::Review), team.repo.review_comments(1).len()), (1, 0));

    let asked = team.model.requests().len();
    assert_contains(&backtest(&["--max-cost", "0.00001"]).exits(1).stdout, "1 left out at the cap");
    backtest(&["--since", "2999-01-01"]).exits(0).says("no deliveries");
    assert_eq!(team.model.requests().len(), asked);
    assert_eq!(team.member("mallory").get("/v1/automations/repo/episodes").status, 404);
}

#[test]
fn a_bad_run_becomes_a_case_that_fails_until_the_bot_is_mended() {
    let (mut team, run, _) = past();
    let add = |args: &[&str]| drover(&team, &[&["eval", "add"], args].concat()).finish();
    let args = [run.as_str(), "--id", "missed", "--expect", "It finds the bug"];
    add(&args).exits(0);
    add(&args).exits(2).says("exists already");
    add(&["run-absent"]).exits(2);
    add(&[&run, "--id", "../out"]).exits(2).says("cannot be the id");
    add(&[&run, "--id", "blank", "--include", "README.md"]).exits(0).says("remove its `skip`");
    assert_contains(&team.read("evals/blank.eval.toml"), "# Shop");
    assert!(!team.read("evals/missed.eval.toml").contains("# Shop"));

    team.server.kill();
    team.hub.set_down(true);
    let eval = || drover(&team, &["eval", "missed"]).finish();
    assert_contains(&eval().exits(1).stdout, "It finds the bug");
    team.write("bot/instructions.md", SHARPER);
    eval().exits(0);
}

#[test]
fn an_unedited_bot_shows_no_change_whatever_woke_it() {
    let team = Team::with(ScriptedModel::respond_with(reviewer), PRICE);
    let settings = r##"
        repos = ["acme/shop"]
        extra_tools = ["review_pr"]
        triggers = [
            { on = "github.pr_opened", base = ["main"], branches = ["fix"] },
            { on = "github.pr_pushed" },
            { on = "github.review_submitted" },
            { on = "github.check_completed" },
            { on = "github.issue_comment" },
            { on = "slack.mention", channels = ["#eng"] },
        ]
    "##;
    team.write("bot/agent.toml", settings);
    team.write("bot/instructions.md", SHARPER);
    drover(&team, &["deploy"]).finish().exits(0);
    let mention = format!("<@{}> Is the total right?", Slack::BOT_USER);
    let mention = team.slack.say(Slack::CHANNEL, Slack::MEMBER, &mention);
    let news: [&dyn Fn() -> u16; 7] = [
        &|| open_fix(&team).send(),
        // Its finding is not posted again, and still counts as one of that review's.
        &|| team.repo.push("fix", "alice", &[("NOTES.md", "More.\n")]).send(),
        &|| team.repo.review(1, "bob", "commented", "Hm.").send(),
        &|| team.repo.finish_check("fix", "test", "failure", "It failed").send(),
        &|| team.repo.comment(team.repo.open_issue("bob", "Slow").number(), "bob", "Why?").send(),
        &|| team.slack.mention_event(&mention).send(&team.url),
        &|| team.admin().post("/v1/automations/repo/runs", json!({"text": "Look."})).status,
    ];
    for (index, send) in news.iter().enumerate() {
        assert!((200..300).contains(&send()));
        team.admin().finish(&team.started("repo", index + 1));
    }

    let all = drover(&team, &["backtest", "--json"]).finish().json();
    assert_eq!(all["summary"]["same"], news.len(), "{all:#}");
    assert_eq!(all["results"][5]["then"]["findings"][0]["body"], "That multiplies.");
}

#[test]
fn a_member_gets_only_the_deliveries_that_started_a_run_of_their_own_bot() {
    let team = Team::start([]);
    let (owner, _) = team.new_member("owner", &[&team.repo.clone_url()]);
    let triggers = json!([{"on": "github.pr_opened", "labels": ["never"]}, {"on": "webhook"}]);
    let spec = json!({"repos": [REPO], "scope": "team_visible", "triggers": triggers});
    let bot = team.bot_of(&owner, "mine", spec);
    assert_eq!(open_fix(&team).send(), 202);
    team.caller_of(&bot).send("POST", "/hooks/bots/mine", "The disk is full").is(202);
    team.outcomes("mine", 2);
    owner.finish(&team.started("mine", 1));

    let route = "/v1/automations/mine/episodes";
    let counts =
        [owner, team.admin()].map(|it| it.get(route).is(200)["items"].as_array().unwrap().len());
    assert_eq!(counts, [1, 2]);
    team.member("other").get(route).is(403);

    drover(&team, &["init", "--from", "mine"]).finish().exits(0);
    let (asked, all) =
        (team.model.requests().len(), drover(&team, &["backtest", "--json"]).finish());
    assert_eq!(all.json()["summary"]["same"], 2, "{}", all.stdout);
    assert_contains(&team.model.requests()[asked].user_texts().concat(), "The disk is full");
    drover(&team, &["backtest", "--max-cost", "1"]).finish().exits(2).says("has no price");
}
