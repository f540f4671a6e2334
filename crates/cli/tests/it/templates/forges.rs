//! The templates for pull requests work on every forge, with only their triggers changed.

use drover_testkit::hosted::Hosted;
use drover_testkit::{Received, ScriptedModel, Step};
use serde_json::json;

use super::{CART, calls_made, drover, review};
use crate::automations::{Team, other_forges};
use crate::support::{Launch, wait_until};

const RIGHT: &str = "pub fn total(prices: &[u32]) -> u32 {\n    prices.iter().sum()\n}\n";

fn expert(request: &Received) -> Step {
    let read = request.tool_results().pop().unwrap_or_default();
    match (request.system().contains("You fix failing"), calls_made(request)) {
        (false, 0) => Step::call("read_pr", json!({"part": "diff"})),
        (false, 1) if read.contains("+    prices.iter().product()") => {
            review(&[(CART, 2, "That multiplies.")])
        }
        (false, 1) if read.contains("+    start = number * size") => {
            review(&[("src/pages.py", 3, "This skips the first page.")])
        }
        (false, 1) => review(&[]),
        (true, 0) => Step::call("read_pr", json!({"part": "checks"})),
        (true, 1) if read.contains("expected 5") => {
            Step::shell(format!("sed -i s/product/sum/ {CART}"))
        }
        (true, 2) => Step::call("push_to_pr", json!({"message": "Add"})),
        (true, 3) => Step::call("comment_on_pr", json!({"body": "It multiplied."})),
        _ => Step::text("Done."),
    }
}

/// Returns the bot's name.
fn deploy<'a>(team: &Team, host: &Hosted, template: &'a str) -> &'a str {
    drover(team, &["init", template, "--template", template, "--repo", &host.repo()])
        .finish()
        .exits(0);
    let path = format!("{template}/bot/agent.toml");
    let settings =
        team.read(&path).replace("on = \"github.", &format!("on = \"{}.", host.service()));
    team.write(&path, settings);
    drover(team, &["deploy", "--dir", template]).finish().exits(0);
    template
}

fn works_on(host: &Hosted) {
    let team = Team::also_on(host, ScriptedModel::respond_with(expert));
    let [reviewer, guard, fixer] =
        ["pr-reviewer", "security-reviewer", "pr-autofixer"].map(|it| deploy(&team, host, it));
    host.push("fix", "alice", &[(CART, &RIGHT.replace("sum", "product"))]);
    assert_eq!(host.open_pr("fix", "alice", "Fix the total").send(), 202);
    for bot in [reviewer, guard] {
        team.admin().finish(&team.started(bot, 1));
    }
    let anchors: Vec<_> = host.notes().into_iter().filter_map(|it| it.anchor).collect();
    assert!(
        anchors.len() == 2 && anchors.iter().all(|it| (&*it.path, it.line) == (CART, 2)),
        "{anchors:?}"
    );

    assert_eq!(host.comment(1, "alice", "@drover autofix on").send(), 202);
    let has_said = |words| host.notes().iter().any(|it| it.body.starts_with(words));
    wait_until("autofix is on", || has_said("Autofix is on"));
    assert_eq!(host.end_check("fix", "test", false, Some("expected 5, got 6")).send(), 202);
    team.admin().finish(&team.started(fixer, 1));
    assert_eq!(host.file("fix", CART).unwrap(), RIGHT);
    assert!(has_said("It multiplied."));

    // Their evals still speak of GitHub, and reach no forge.
    let writes = || {
        host.requests()
            .iter()
            .filter(|it| it.method != "GET" && !it.path.contains("status"))
            .count()
    };
    let before = writes();
    let mut eval = drover(&team, &["eval", "review/off-by-one"]);
    eval.current_dir(team.fixture.repo.join(reviewer)).finish().exits(0);
    assert_eq!(writes(), before);
}

#[test]
fn they_review_and_fix_on_the_other_forges() {
    std::thread::scope(|scope| {
        for host in other_forges(&[(CART, RIGHT)]) {
            let thread = std::thread::Builder::new().name(host.service().into());
            thread.spawn_scoped(scope, move || works_on(&host)).unwrap();
        }
    });
}
