use drover_testkit::{Slack, Step};
use serde_json::json;

use crate::automations::Team;

#[test]
#[ignore = "needs Chromium"]
fn an_automation_is_created_tested_and_fired_and_its_result_is_read() {
    let say = |text: &str| Step::call("send_to_slack", json!({"text": text}));
    let team = Team::start([
        say("Only a **drill**."),
        Step::text("The drill is over."),
        say("Checkout is down."),
        Step::text("I have told the team."),
    ]);
    super::browse(&team, "automations", json!({"channel": Slack::CHANNEL}));

    let posted: Vec<_> = team.slack.posted().into_iter().map(|message| message.text).collect();
    assert_eq!(posted, ["Checkout is down."]);
}
