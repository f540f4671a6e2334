//! Checkouts, environments and pushes, from a request to the remote.

use drover_protocol::EventBody;
use drover_testkit::{Forge, Site, Step};
use serde_json::{Value, json};

use super::asking;
use crate::support::{Fixture, Server, Started, assert_contains, wait_until};

fn start_in(server: &Server, url: &str) -> Started {
    server.admin().create(asking(json!({"repos": [{"url": url}]})))
}

fn branch(run: &Value) -> &str {
    run["git"]["branches"][0]["branch"].as_str().unwrap()
}

fn told(server: &Server) -> Vec<String> {
    server.model.requests().last().unwrap().tool_results()
}

fn set_environment(fixture: &Fixture, environment: Value) {
    fixture.write(".cursor/environment.json", environment.to_string());
}

#[test]
fn a_closed_network_gets_its_checkout_and_stays_closed() {
    let other = Site::start(|_| (200, String::new()));
    let knock = format!("git ls-remote {} 2>&1", other.url("/repo"));
    let fixture = Fixture::new([Step::shell(format!(
        "cat tried; {knock}; git ls-remote origin; env; git config --list; echo hi > hi.txt"
    ))]);
    set_environment(
        &fixture,
        json!({"install": format!("{knock} | tee tried"), "egressMode": "allow_all"}),
    );
    let forge = Forge::start(&fixture.root.join("remotes"));
    let settings =
        forge.settings() + "[environments.default.network]\nmode = \"allowlist\"\nallow = []\n";
    let mut server = Server::stopped(fixture, &settings);
    server.env.push((Forge::TOKEN_VARIABLE.into(), Forge::TOKEN.into()));
    let remote = server.remote("shop");
    server.restart();

    let run = server.admin().finish(&start_in(&server, &forge.url("/shop.git")));
    assert_eq!(server.git_in(&remote, &["show", &format!("{}:hi.txt", branch(&run))]), "hi\n");
    let result = told(&server).remove(0);
    assert_eq!(result.matches("fatal: unable to access").count(), 3, "{result}");
    assert!(!result.contains(Forge::TOKEN));
    assert!(other.visits().is_empty());
}

#[test]
fn a_rule_that_the_sandbox_cannot_wholly_enforce_is_reported_before_the_model_is_asked() {
    let fixture = Fixture::new([Step::text("Done.")]);
    let deny = json!({"permissions": {"deny": ["Write(**/*.lock)"]}});
    fixture.write(".cursor/cli.json", deny.to_string());
    let server = Server::with(fixture, "");
    let started = start_in(&server, &server.remote("shop").url);
    server.admin().finish(&started);

    let events = server.admin().events(&started);
    let mut early = events.iter().take_while(|it| !matches!(it.body, EventBody::ModelUsed { .. }));
    let warns = |text: &str| text.contains("Commands can still create new files");
    assert!(early.any(|it| matches!(&it.body, EventBody::Warning { text } if warns(text))));
}

#[test]
fn a_follow_up_after_a_snapshot_and_a_restart_finds_its_files_and_adds_to_its_branch() {
    let fixture = Fixture::new([
        Step::shell("cat ~/built started > ignored.log; git mv src lib"),
        Step::text("Moved."),
        Step::shell("cat ~/built | cmp - ignored.log && git status --short && echo new > lib/b"),
    ]);
    set_environment(&fixture, json!({"install": "date +%N > ~/built", "start": ": > started"}));
    fixture.write(".gitignore", "*.log\nstarted\n");
    fixture.write("src/a", "a");
    let mut server = Server::with(fixture, "snapshot_after = \"1s\"");
    let remote = server.remote("shop");
    let first = start_in(&server, &remote.url);
    let pushed = branch(&server.admin().finish(&first)).to_owned();
    let folder = server.worker_home().join("workspaces/agents").join(&first.agent);
    wait_until("the workspace is put away", || match server.tenancy() {
        Some(_) => !folder.exists(),
        None => folder.join("snapshot.tar.zst").exists(),
    });

    server.restart();
    let admin = server.admin();
    assert_eq!(branch(&admin.finish(&admin.follow_up(&first, "More"))), pushed);
    let files = server.git_in(&remote, &["ls-tree", "-r", "--name-only", &pushed, "lib", "src"]);
    assert_eq!(files, "lib/a\nlib/b\n", "{:?}", told(&server));
}

#[test]
fn a_workspace_that_cannot_be_made_fails_its_run_and_says_why() {
    let fixture = Fixture::new([]);
    set_environment(&fixture, json!({"install": "echo no such package; exit 7"}));
    let server = Server::start(fixture);
    let (remote, admin) = (server.remote("shop"), server.admin());
    for (start, cause) in [("HEAD", "no such package"), ("nope", "\"nope\" is not a branch")] {
        let repos = json!({"repos": [{"url": remote.url, "startingRef": start}]});
        let run = admin.wait(&admin.create(asking(repos)));
        assert_eq!(run["status"], "ERROR");
        assert_contains(run["error"]["message"].as_str().unwrap(), cause);
    }
    assert!(server.model.requests().is_empty());
}

#[test]
fn a_server_that_is_killed_during_install_builds_again() {
    let gate =
        "echo half > state; until test -e $GATE/open; do sleep 0.05; done; echo whole > state";
    let fixture = Fixture::new([Step::shell("cat state")]);
    let tools = fixture.root.join("tools");
    std::fs::create_dir(&tools).unwrap();
    set_environment(&fixture, json!({"install": format!("GATE={tools:?}; {gate}")}));
    let mut server =
        Server::with(fixture, &format!("[environments.default]\ntoolchains = [{tools:?}]"));
    let started = start_in(&server, &server.remote("shop").url);
    let builds = || {
        std::fs::read_dir(server.worker_home().join("environments/builds")).into_iter().flatten()
    };
    wait_until("install to begin", || {
        builds().any(|build| build.unwrap().path().join("disk/workspace/state").exists())
    });
    server.kill();
    std::fs::write(tools.join("open"), "").unwrap();
    server.restart();
    server.admin().finish(&started);
    assert_contains(&told(&server)[0], "whole");
}
