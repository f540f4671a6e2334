//! Bots that every front serves.

use drover_testkit::Step;
use serde_json::{Value, json};

use crate::support::{Fixture, Fleet, Launch, Server, wait_until};

const TOOL: &str = r#"import { defineTool } from "@grok/agent-sdk/tools";
export default defineTool({ description: "Says", execute(input: any) {
  console.log(input.word);
  return "said";
} });
"#;

fn serving(steps: impl IntoIterator<Item = Step>) -> Fleet {
    let mut fleet = Fleet::stopped(Server::stopped(Fixture::new(steps), ""));
    fleet.write("helper/bot/instructions.md", "Help.");
    fleet.args = vec![format!("--bot={}", fleet.repo.join("helper").display())];
    fleet
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn fronts_that_start_together_make_one_admin_and_one_revision() {
    let mut fleet = serving([]);
    fleet.write("helper/bot/agent.toml", "[[triggers]]\non = \"webhook\"");
    let count = |fleet: &Fleet, table| fleet.sql(&format!("select count(*) from {table}"));
    fleet.add_fronts_together(3);
    let printed: String = fleet.fronts.iter().map(|it| it.process().stdout_so_far()).collect();
    let keys: Vec<_> =
        printed.split_whitespace().filter(|it| it.starts_with("drover_hook_")).collect();
    let [key] = keys[..] else { panic!("{printed}") };
    for front in &fleet.fronts {
        front.client(key).post("/hooks/bots/helper", json!({})).is(202);
    }
    assert_eq!(count(&fleet, "api_keys").trim(), "1");

    fleet.write("helper/bot/instructions.md", "Help more.");
    fleet.add_fronts_together(2);
    assert_eq!(count(&fleet, "bot_revisions").trim(), "2");
}

#[test]
#[ignore = "needs Temporal, PostgreSQL, SeaweedFS and Node"]
fn the_log_holds_what_the_code_printed_on_any_front_or_worker() {
    let mut fleet = serving([Step::call("say", json!({"word": "on a worker"}))]);
    fleet.write("helper/bot/tools/say.ts", TOOL);
    fleet.add(2, 1);
    let [here, there] = [0, 1].map(|front| fleet.fronts[front].admin());
    let following = fleet.cli(&["logs", "helper"]).start();
    let is_shown = |word: &str| wait_until(word, || following.stdout_so_far().contains(word));

    for (client, word) in [(&here, "on this front"), (&there, "on the other")] {
        client.post("/bots/helper/v1/tools/say", json!({"input": {"word": word}})).is(200);
        is_shown(word);
    }
    there.post("/bots/helper/v1/session", json!({"message": "Go"})).is(200);
    is_shown("on a worker");

    let lines = there.get("/bots/helper/v1/logs").is(200)["logs"].take();
    let line = |it: &Value| format!("{} {}", it["index"], it["text"].as_str().unwrap());
    let lines: Vec<_> = lines.as_array().unwrap().iter().map(line).collect();
    assert_eq!(lines, ["1 on this front", "2 on the other", "3 on a worker"]);
}
