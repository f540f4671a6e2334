//! Setting Slack up, and working without a public address.

use drover_testkit::{ScriptedModel, Slack, Step};
use serde_json::json;

use super::team::Team;
use crate::support::{Fixture, Launch, assert_contains, wait_until};

#[test]
fn the_manifest_follows_the_servers_address() {
    let fixture = Fixture::new([]);
    let manifest =
        |args: &[&str]| fixture.command(&[&["slack", "manifest"], args].concat()).finish();
    assert_eq!(
        manifest(&[]).says("SLACK_APP_TOKEN").json()["settings"]["socket_mode_enabled"],
        true
    );
    manifest(&["--url", "http://drover.example"]).exits(2).says("https://");

    fixture.add_config("[server]\npublic_url = \"https://drover.example/\"");
    let settings = &manifest(&["--name", "Say \"hi\""]).json()["settings"];
    for feature in ["event_subscriptions", "interactivity"] {
        assert_eq!(settings[feature]["request_url"], "https://drover.example/hooks/slack");
    }
    assert!(!manifest(&["--socket"]).exits(0).stdout.contains("request_url"));
}

#[test]
fn a_mention_with_an_image_is_answered_once_through_the_socket_across_a_kill() {
    let model = ScriptedModel::respond_with(|_| Step::text("It is **red**, <!channel>."));
    let images = "[models.\"lab/coder\"]\nimages = true";
    let mut team = Team::stopped(model, |_, slack| format!("{images}\n{}", slack.socket_config()));
    team.restart();
    team.bot("helper", json!({"triggers": [{"on": "slack.mention", "channels": ["#eng"]}]}));
    let file = team.slack.add_file("shot.png", b"\x89PNG\r\n\x1a\nrest");
    let message = json!({"user": Slack::MEMBER, "text": "<@U0DROVER> colour?", "files": [file]});
    let asked = team.slack.post(Slack::CHANNEL, message);
    let mention = team.slack.mention_event(&asked);

    let envelope = team.slack.push(&mention);
    wait_until("it is acknowledged", || team.slack.is_acknowledged(&envelope));
    team.restart();
    wait_until("the socket is back", || team.slack.sockets_opened() == 2);
    team.slack.push(&mention);
    team.slack.push(&team.slack.message_event(&asked));
    wait_until("both events are routed", || {
        let deliveries = team.deliveries();
        deliveries.len() == 2 && deliveries.iter().all(|it| it["status"] != "pending")
    });
    team.admin().finish(&team.started("helper", 1));
    wait_until("it is answered", || !team.slack.posted().is_empty());

    assert_eq!(
        team.admin().get("/v1/automations/helper/runs").is(200)["items"].as_array().unwrap().len(),
        1
    );
    let [answer] = &team.slack.posted()[..] else { panic!("{:?}", team.slack.posted()) };
    assert_eq!(
        (&*answer.text, &answer.thread_ts),
        ("It is *red*, &lt;!channel&gt;.", &Some(asked.ts))
    );
    assert_contains(
        &team.model.requests().pop().unwrap().body.to_string(),
        "data:image/png;base64,",
    );
}
