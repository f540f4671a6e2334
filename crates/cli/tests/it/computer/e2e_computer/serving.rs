//! Which of a server's runs have the tools, and what ends a sandbox that lingers.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use drover_testkit::Step;
use serde_json::json;

use super::{Processes, computer, play, serve_site, shell};
use crate::automations::Team;
use crate::support::{Server, assert_contains, wait_until};

/// Its agents start an app, look at the desktop and change a file.
fn showing() -> Server {
    let look = computer(json!({"action": "screenshot"}), "");
    Server::start(play(&[serve_site(), look, shell("echo new > new", "")]))
}

#[test]
#[ignore = "needs Chromium and a desktop"]
fn a_bot_has_both_tools_without_asking_unless_it_has_no_shell() {
    let open = json!({"action": "navigate", "url": "about:blank", "timeout_ms": 120_000});
    let team = Team::start([
        Step::call("load_tools", json!({"names": ["browser", "computer"]})),
        Step::call("browser", open),
        Step::call("computer", json!({"action": "screenshot"})),
    ]);
    let run = |bot: &str, barred: &[&str]| {
        team.bot(bot, json!({"triggers": [{"on": "webhook"}], "disallowed_tools": barred}));
        team.admin().post(&format!("/v1/automations/{bot}/runs"), json!({}));
        team.admin().finish(&team.started(bot, 1));
        team.last_request()
    };
    let results = run("tester", &[]).tool_results();
    assert_contains(&results[1], "Tab 1:");
    assert_contains(&results[2], "The screen, 1280 by 800");

    let tools = run("reader", &["shell"]).tool_names();
    assert!(tools.iter().any(|it| it == "read"), "{tools:?}");
    assert!(tools.iter().all(|it| !["browser", "computer", "load_tools"].contains(&it.as_str())));
}

#[test]
#[ignore = "needs Chromium and a desktop"]
fn nothing_lingers_for_a_user_who_loses_a_grant_or_is_removed() {
    let server = showing();
    let remote = server.remote("shop");
    let [ada, bob] = ["ada", "bob"].map(|name| {
        let (user, _) = server.new_member(name, &[&remote.url]);
        user.finish(
            &user.create(json!({"prompt": {"text": "Go"}, "repos": [{"url": remote.url}]})),
        );
        Processes::of(&server.last_request())
    });
    assert!(ada.running().contains(&"python3"), "{ada:?}");
    server.admin().delete(&format!("/v1/users/ada/grants?pattern={}", remote.url)).is(200);
    assert_eq!(ada.running(), [""; 0]);

    assert!(bob.running().contains(&"python3"), "{bob:?}");
    server.admin().delete("/v1/users/bob").is(200);
    assert_eq!(bob.running(), [""; 0]);
}

#[test]
#[ignore = "needs Chromium and a desktop"]
fn nothing_lingers_of_an_agent_that_is_archived_during_a_slow_push() {
    let server = showing();
    let (remote, admin) = (server.remote("shop"), server.admin());
    let (hook, pushing) = (remote.path.join("hooks/pre-receive"), remote.path.join("pushing"));
    fs::write(&hook, "#!/bin/sh\n: > pushing; while [ -e pushing ]; do sleep 0.1; done").unwrap();
    fs::set_permissions(hook, PermissionsExt::from_mode(0o755)).unwrap();
    let started = admin.create(json!({"prompt": {"text": "Go"}, "repos": [{"url": remote.url}]}));
    wait_until("the push has begun", || pushing.exists());
    let processes = Processes::of(&server.last_request());
    assert!(processes.running().contains(&"python3"), "{processes:?}");

    admin.post(&format!("{}/archive", started.path()), json!({})).is(200);
    fs::remove_file(pushing).unwrap();
    admin.finish(&started);
    assert_eq!(processes.running(), [""; 0]);
}
