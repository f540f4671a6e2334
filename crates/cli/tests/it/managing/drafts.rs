use drover_testkit::Step;
use serde_json::{Value, json};

use super::{ALL, at, column};
use crate::support::{Fixture, Launch, Server, Terminal, assert_contains};

const WISH: &str = "every weekday at 9, post yesterday's merged PRs to #eng";

fn draft(schedule: &str) -> Step {
    let draft = json!({
        "name": "merged-prs", "instructions": "Post what was merged.", "channels": ["#eng"],
        "extra_tools": ["send_to_slack"], "triggers": [{"on": "cron", "schedule": schedule}],
    });
    Step::text(format!("Here it is {{as asked}}:\n```json\n{draft:#}\n```\nEnjoy."))
}

#[test]
fn the_model_mends_what_is_refused_and_nothing_is_saved_unasked() {
    let server = Server::start(Fixture::new([
        draft("9 o'clock"),
        draft("0 9 * * 1-5"),
        draft("0 9 * * 1-5"),
    ]));
    let unasked = server.cli(&["automate", WISH]).env("TZ", "Europe/Berlin").finish();
    assert_contains(
        &unasked.exits(1).says("Nothing was saved").stdout,
        "schedule = \"0 9 * * 1-5\"",
    );
    assert!(column(&server.admin(), ALL, "name").is_empty());
    let [first, second] = &server.model.requests()[..] else { panic!() };
    assert_eq!(first.tool_names(), [""; 0]);
    assert_contains(&first.system(), "slack.mention");
    assert_contains(&first.user_texts().concat(), WISH);
    assert_contains(&first.user_texts().concat(), "Europe/Berlin");
    assert_contains(
        &second.user_texts().concat(),
        "`triggers[0].schedule`: this is not a cron line",
    );

    let mut terminal = Terminal::start(&server.cli(&["automate", WISH, "--scope", "team_visible"]));
    terminal.wait_for("Save it?");
    terminal.press("y\r");
    assert_contains(&terminal.exits(0), "Created merged-prs (revision 1, team_visible)");
    let runs = column(&server.admin(), "/v1/usage", "runs");
    assert_eq!(runs.iter().filter_map(Value::as_u64).sum::<u64>(), 3);
}

#[test]
fn a_draft_that_stays_bad_or_lacks_a_fact_is_not_offered() {
    let question = Step::text(r#"{"question": "Which repository?"}"#);
    let down = Step::error(401, json!({"error": {"message": "bad key"}}));
    let server =
        Server::start(Fixture::new([Step::text("Sure!"), draft("a"), draft("b"), question, down]));
    let automate = || server.cli(&["automate", "--yes", WISH]).finish();
    automate().exits(2).says("`triggers[0].schedule`");
    assert_eq!(server.model.requests().len(), 3);
    automate().exits(2).says("Which repository?");
    automate().exits(1).says("the model gave no draft");
    assert!(column(&server.admin(), ALL, "name").is_empty());
}

#[test]
fn a_conversation_becomes_an_automation() {
    let server =
        Server::start(Fixture::new([Step::text("Three were merged."), draft("0 9 * * 1-5")]));
    let mut terminal = Terminal::start(&server.cli(&["run"]));
    terminal.wait_for_prompt_after("lab/coder");
    terminal.press("List the merged PRs\r");
    terminal.wait_for_prompt_after("Three were merged.");
    terminal.press("/automate do this on weekdays\r");
    terminal.wait_for_prompt_after("Save it?");
    terminal.press("y\r");
    terminal.wait_for_prompt_after("Created merged-prs");
    terminal.press("\x04");
    terminal.exits(0);
    let asked = server.last_request().user_texts().concat();
    assert_contains(&asked, "User: List the merged PRs\nAgent: Three were merged.");
    assert_eq!(server.admin().get(&at("merged-prs")).is(200)["channels"], json!(["#eng"]));
}
