//! The playground of `drover dev`, and the demo.

use drover_testkit::Step;
use serde_json::json;

use super::browse;
use crate::dashboard::demo;
use crate::dashboard::playground::develop;
use crate::support::Fixture;

const TOOL: &str = r#"import { defineTool } from "@drover/sdk/tools";
export default defineTool({
  description: "Books a berth",
  inputSchema: { type: "object", properties: { boat: { type: "string" } }, required: ["boat"] },
  effect: "write",
  needsApproval: true,
  execute({ boat }: { boat: string }) {
    if (!boat) throw new Error("name the boat");
    return { booked: boat };
  },
});
"#;

#[test]
#[ignore = "needs Chromium"]
fn an_eval_is_run_and_its_failure_opened() {
    let steps = [Step::shell("echo 12:04").with_text("Let me look."), Step::text("At **12:04**.")];
    browse(&develop(Fixture::new(steps), &[]), "playground_evals", json!(null));
}

#[test]
#[ignore = "needs Chromium"]
fn a_bot_is_talked_to_and_its_tool_called_while_its_folder_changes() {
    let steps = [Step::call("book", json!({"boat": "Tern"})), Step::text("The Tern has a berth.")];
    let server = develop(Fixture::new(steps), &[("bot/tools/book.ts", TOOL)]);
    browse(&server, "playground_chat", json!({"folder": server.repo.join("helper/bot")}));
    assert_eq!(server.model.requests()[1].tool_results(), [r#"{"booked":"Tern"}"#]);
}

#[test]
#[ignore = "needs Chromium"]
fn the_demos_event_is_fired_and_watched_to_its_review() {
    browse(&demo::start(), "demo", json!(null));
}
