//! What wakes a folder's code, and what that code can ask of the server.

mod e2e_bots;

use drover_testkit::{ScriptedModel, Step};

use super::Team;
use super::clock::Clock;
use crate::support::assert_contains;

const BOT: &str = "helper";

/// With the folder `helper` to serve, whose `files` are below `bot/`.
fn stopped(model: ScriptedModel, files: &[(&str, &str)]) -> Team {
    let mut team =
        Team::stopped(model, |hub, slack| format!("{}\n{}", hub.app_settings(), slack.config()));
    let folder = team.root.join(BOT);
    for (path, text) in [("instructions.md", "Help.")].iter().chain(files) {
        team.write(folder.join("bot").join(path), text);
    }
    team.server.args.extend(["--bot".to_owned(), folder.display().to_string()]);
    team
}

#[test]
fn each_tick_of_a_markdown_schedule_is_a_task_of_its_own() {
    let schedule = "---\ncron: \"0 9 * * *\"\n---\nWrite the digest.\n";
    let mut team =
        stopped(ScriptedModel::start([Step::text("One")]), &[("schedules/digest.md", schedule)]);
    let clock = Clock::of(&mut team.server, "2027-03-01T08:00:00Z");
    team.restart();
    let runs = [(1, "2027-03-01T09:00:00Z"), (2, "2027-03-02T09:00:00Z")].map(|(nth, time)| {
        clock.set(time);
        let run = team.started(BOT, nth);
        team.admin().finish(&run);
        run
    });
    assert_ne!(runs[0].agent, runs[1].agent);
    for request in team.model.requests() {
        assert_contains(&request.user_texts().concat(), "Write the digest.");
    }
}
