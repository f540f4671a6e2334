//! The templates as a new user meets them.

use std::fs;

use drover_protocol::Api;
use drover_testkit::hosted::Hosted;
use drover_testkit::{Received, ScriptedModel, Step};
use serde_json::{Value, json};

use super::{CART, calls_made, drover, open_fix, review};
use crate::automations::{Team, other_forges};
use crate::support::{Fixture, Launch, assert_contains, wait_until};

/// Does each template's job, from what its prompt and its tools' results say.
fn expert(request: &Received) -> Step {
    let (system, said) = (request.system(), request.user_texts().pop().unwrap());
    let (step, read) = (calls_made(request), request.tool_results().pop().unwrap_or_default());
    let role = |words: &str| system.contains(words);
    let is_outage = request.tool_results().concat().contains("503 Service");
    let read_pr = |part: &str| Step::call("read_pr", json!({ "part": part }));
    let post = |text: &str| Step::call("send_to_slack", json!({ "text": text }));
    let comment = |body: &str| Step::call("comment_on_pr", json!({ "body": body }));
    let bugs = [
        ("+    start = number * size", ("src/pages.py", 3, "This skips the first page.")),
        ("args.get(\"sort\", \"id\")", ("app/orders.py", 11, "**High**: SQL injection.")),
        ("def invoice", ("app/invoices.py", 7, "**High**: anyone can read any order.")),
        ("product()", (CART, 2, "That multiplies.")),
    ];
    let found = bugs.iter().filter(|(sign, _)| read.contains(sign)).map(|(_, finding)| *finding);
    match step {
        _ if role("Whoever is\non call") => {
            Step::text(if said.contains("92%") { "Urgency: now" } else { "Urgency: later" })
        }
        0 if role("You review pull requests") || role("You judge whether") => read_pr("diff"),
        1 if role("You review pull requests") => review(&found.collect::<Vec<_>>()),
        1 if role("You judge whether") => {
            let risk = if read.contains("-    if not user") { "high" } else { "low" };
            Step::call("decide", json!({"risk": risk, "reason": "I have read it."}))
        }
        0 if role("You fix failing") => read_pr("checks"),
        1 if role("You fix failing") && is_outage => comment("The runner got a 503."),
        1 if role("You fix failing") => Step::shell("sed -i 's/ + / * /' total.sh && sh test.sh"),
        2 if role("You fix failing") && !is_outage => {
            Step::call("push_to_pr", json!({"message": "Multiply"}))
        }
        3 if role("You fix failing") => comment("It added where it should multiply."),
        0 if role("You triage") && !said.contains("Thanks") => {
            Step::call("read_slack", json!({"channel": "#bugs"}))
        }
        1 if role("You triage") && said.contains("coupon") => post("S2, in src/coupons.js:3"),
        1 if role("You triage") && read.contains("support") => post("Seen before: by support"),
        0 if role("morning digest") => Step::call("pull_requests", json!({})),
        1 if role("morning digest") => {
            let facts: Value = serde_json::from_str(&read).unwrap_or_default();
            let open = &facts["repos"][0]["oldestOpen"][0];
            let text = match open["url"].as_str() {
                Some(url) => format!("[{}]({url})", open["title"]),
                None => "Nothing was merged, and nothing is waiting.".to_owned(),
            };
            Step::call("send_to_slack", json!({"channel": facts["channel"], "text": text}))
        }
        _ => Step::text("Done."),
    }
}

pub(super) fn project(template: &str, model: fn(&Received) -> Step) -> Fixture {
    let fixture = Fixture::with_model(ScriptedModel::respond_with(model), Api::Chat);
    fixture.command(&["init", "--template", template]).finish().exits(0);
    fixture
}

/// The ids of the cases that fail.
#[track_caller]
pub(super) fn failures(fixture: &Fixture, ids: &[&str]) -> Vec<String> {
    let finished = fixture.command(&["eval", "--json", "-j2"]).args(ids).finish();
    assert!(finished.stdout.starts_with('{'), "{}", finished.stderr);
    let all = finished.json();
    let failed = all["results"].as_array().unwrap().iter().filter(|it| it["verdict"] != "passed");
    let ids = failed.map(|it| {
        eprintln!(
            "{}: {} {} {}",
            it["id"], it["reason"], it["checks"], it["turns"][0]["toolCalls"]
        );
        it["id"].as_str().unwrap().to_owned()
    });
    let ids: Vec<_> = ids.collect();
    finished.exits(i32::from(!ids.is_empty()));
    ids
}

#[track_caller]
fn change(fixture: &Fixture, path: &str, old: &str, new: &str) {
    let text = fixture.read(path);
    assert_contains(&text, old);
    fixture.write(path, text.replace(old, new));
}

/// Its evals pass with a model that does the job, and `case` fails with one that does nothing.
#[track_caller]
fn holds(template: &str, case: &str) -> Fixture {
    assert_eq!(failures(&project(template, |_| Step::text("Done.")), &[case]), [case]);
    let fixture = project(template, expert);
    fixture.command(&["validate"]).finish().exits(0);
    assert_eq!(failures(&fixture, &[]), [""; 0]);
    fixture
}

#[test]
#[ignore = "needs Node"]
fn the_evals_of_the_templates_without_code_pass_and_can_fail() {
    holds("starter", "urgency/outage");
    holds("security-reviewer", "review/guarded");
    holds("pr-autofixer", "fix/broken-code");
    holds("slack-triage", "triage/new-bug");
}

#[test]
#[ignore = "needs Node"]
fn breaking_the_approvers_code_fails_its_evals() {
    let fixture = holds("owners-approver", "policy/own-files");
    change(&fixture, "bot/lib/change.ts", "readRules(forge, baseRef)", "readRules(forge, head)");
    change(&fixture, "bot/tools/decide.ts", "if (risk !== \"low\")", "if (!risk)");
    change(&fixture, "bot/lib/codeowners.ts", "glob.endsWith(\"/*\")", "false");
    assert_eq!(failures(&fixture, &[]), ["codeowners", "policy/self-appointed", "policy/risky"]);
}

#[test]
#[ignore = "needs Node"]
fn breaking_the_digests_tool_fails_its_evals() {
    let fixture = holds("digest", "digest/open");
    change(&fixture, "bot/tools/pull_requests.ts", "!it.draft", "it.draft");
    assert_eq!(failures(&fixture, &[]), ["digest/open", "digest/quiet-day"]);
}

#[test]
#[ignore = "needs Node"]
fn from_an_empty_folder_to_a_review_and_a_follow_up() {
    let team = Team::with(ScriptedModel::respond_with(expert), "");
    let (binary, folder) = (team.root.join("installed"), team.root.join("reviewer"));
    // A copy that this process wrote might still be open in another test's child, and so not run.
    team.program("cp").arg(env!("CARGO_BIN_EXE_drover")).arg(&binary).finish().exits(0);
    fs::create_dir(&folder).unwrap();
    let installed = |args: &[&str]| {
        let mut command = team.program(binary.to_str().unwrap());
        let usual = drover(&team, &[]);
        command.envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.current_dir(&folder).args(args).finish().exits(0)
    };
    installed(&["init", "--template", "pr-reviewer", "--repo", "acme/shop"]);
    installed(&["validate"]);
    installed(&["eval", "--junit", "results.xml"]);
    let junit = fs::read_to_string(folder.join("results.xml")).unwrap();
    assert_contains(&junit, "name=\"review/off-by-one\"");
    assert_contains(&junit, "failures=\"0\"");
    assert!(team.hub.requests().iter().all(|call| call.method == "GET"));
    assert_contains(&installed(&["deploy"]).stdout, "/bots/reviewer");

    assert_eq!(open_fix(&team).send(), 202);
    let first = team.started("reviewer", 1);
    team.admin().finish(&first);
    let [finding] = &team.repo.review_comments(1)[..] else { panic!("not one finding") };
    assert_eq!((&finding["path"], &finding["line"]), (&json!(CART), &json!(2)));

    assert_eq!(team.repo.comment(1, "alice", "/review Are you sure?").send(), 202);
    let second = team.started("reviewer", 2);
    team.admin().finish(&second);
    assert_eq!(second.agent, first.agent);
    let conversation = team.last_request().user_texts().join("\n");
    assert_contains(&conversation, "was opened");
    assert_contains(&conversation, "Are you sure?");
    assert_eq!((team.repo.reviews(1).len(), team.repo.review_comments(1).len()), (2, 1));
}

#[test]
#[ignore = "needs Node"]
fn a_deployed_approver_approves_an_owner_and_withdraws_when_the_change_grows() {
    let team = Team::with(ScriptedModel::respond_with(expert), "");
    let _ = team.repo.push("main", "bob", &[("CODEOWNERS", "* @bob\n/src/ @alice\n")]);
    drover(&team, &["init", "--template", "owners-approver"]).finish().exits(0);
    drover(&team, &["deploy"]).finish().exits(0);
    let states =
        || team.repo.reviews(1).into_iter().map(|it| it["state"].clone()).collect::<Vec<_>>();

    assert_eq!(open_fix(&team).send(), 202);
    team.admin().finish(&team.started("repo", 1));
    assert_eq!(states(), ["APPROVED"], "{:?}", team.last_request().tool_results());

    assert_eq!(team.repo.push("fix", "alice", &[("README.md", "# Mine\n")]).send(), 202);
    team.admin().finish(&team.started("repo", 2));
    assert_eq!(states(), ["DISMISSED", "COMMENTED"]);
    assert_contains(team.repo.reviews(1)[1]["body"].as_str().unwrap(), "`README.md` needs `@bob`");

    assert_eq!(team.repo.review(1, "bob", "approved", "Fine by me.").send(), 202);
    wait_until("it has approved again", || states().get(3).is_some_and(|it| it == "APPROVED"));
}

fn approves_on(host: &Hosted) {
    let (team, forge) = (Team::also_on(host, ScriptedModel::respond_with(expert)), host.service());
    let owner = |login| format!("@{}", host.lasting_name(login));
    let rules = format!("* {}\n/src/ {}\n", owner("bob"), owner("alice"));
    host.push("main", "bob", &[("CODEOWNERS", rules.as_str())]);
    let init = ["init", "--template", "owners-approver", "--repo", &host.repo()];
    drover(&team, &init).finish().exits(0);
    let [on_pull, on_comment] = match forge {
        "gitlab" => ["onMergeRequest:", "onNote:"],
        "bitbucket" => ["onPullRequest:", "onPullRequestComment:"],
        _ => ["onPullRequest:", "onComment:"],
    };
    let channel = team.read("bot/channels/forge.ts").replace("github", forge);
    let channel = channel.replace("onPullRequest:", on_pull).replace("onComment:", on_comment);
    team.write("bot/channels/forge.ts", channel);
    drover(&team, &["deploy"]).finish().exits(0);
    let approves_in = |turn| {
        team.admin().finish(&team.started("repo", turn));
        eprintln!("{forge}: {:?}", team.last_request().tool_results().pop());
        host.pulls()[0].verdicts.get(Hosted::TOKEN_USER) == Some(&true)
    };
    let push = |text| host.push("fix", "alice", &[("README.md", text)])[1].send();

    host.push("fix", "alice", &[(CART, "// Nothing yet.\n")]);
    assert_eq!(host.open_pr("fix", "alice", "Begin a cart").send(), 202);
    assert!(approves_in(1));
    assert_eq!(push("# Mine\n"), 202);
    assert!(!approves_in(2));
    assert_eq!(host.pulls()[0].reviewers, ["bob"]);
    assert_eq!(host.approve(1, "bob").send(), 202);
    assert!(approves_in(3));
    // The forge still lists bob's approval, which is of an earlier commit.
    assert_eq!(push("# All mine\n"), 202);
    assert!(!approves_in(4));
    drover(&team, &["eval", "policy/owner-has-approved"]).finish().exits(0);
}

#[test]
#[ignore = "needs Node"]
fn the_approver_works_on_the_other_forges_with_only_its_channel_changed() {
    std::thread::scope(|scope| {
        for host in other_forges(&[("README.md", "# Shop\n")]) {
            let thread = std::thread::Builder::new().name(host.service().into());
            thread.spawn_scoped(scope, move || approves_on(&host)).unwrap();
        }
    });
}

#[test]
#[ignore = "needs Node"]
fn a_deployed_digest_is_told_of_what_was_merged_and_not_of_what_was_given_up() {
    let team = Team::with(ScriptedModel::respond_with(expert), "");
    let _ = open_fix(&team);
    let _ = team.repo.merge(1, "alice");
    let _ = team.repo.push("idea", "bob", &[("IDEA.md", "An idea.\n")]);
    let _ = team.repo.close(team.repo.open_pr("idea", "bob", "An idea").number(), "bob");
    drover(&team, &["init", "--template", "digest"]).finish().exits(0);
    drover(&team, &["deploy"]).finish().exits(0);
    drover(&team, &["automation", "run", "repo", "--wait"]).finish().exits(0);

    let facts: Value = serde_json::from_str(&team.last_request().tool_results()[0]).unwrap();
    let [merged] = &facts["repos"][0]["merged"].as_array().unwrap()[..] else { panic!("{facts}") };
    assert_eq!(merged["title"], "Fix the total");
    assert_eq!(team.slack.posted().len(), 1);
}
