use drover_protocol::CloudSpec;
use drover_sandbox::Sandbox;
use futures_util::future::join_all;
use serde_json::json;

use crate::fixture::{Remote, World, assert_contains, environment_json, pushed, run_in, sh, spec};

fn installing(world: &World, command: &str, script: &str) -> Remote {
    world.remote("shop", &(environment_json(json!({"install": command})) + script))
}

#[tokio::test]
async fn install_runs_once_for_each_change_of_its_inputs() {
    let mut world = World::new();
    let files = "mkdir -p tools apps/web; echo 1 > apps/web/yarn.lock; echo 'echo 1 > ~/cache' > tools/more.sh
        printf '#!/bin/sh\\ncp apps/web/*.lock installed; . \"$(dirname \"$0\")/more.sh\"' > tools/setup; chmod +x tools/setup";
    let remote = installing(&world, "tools/setup", files);
    let changes = [
        (":> a", 1, "1\n1"),
        ("echo more >> README", 1, "1\n1"),
        ("echo 2 > apps/web/yarn.lock", 2, "2\n1"),
        ("echo 'echo 2 > ~/cache' > tools/more.sh", 3, "2\n2"),
        (&environment_json(json!({"install": "tools/setup", "start": "true"})), 3, "2\n2"),
        (&environment_json(json!({"install": "./tools/setup"})), 4, "2\n2"),
    ];
    for (number, (change, installs, seen)) in changes.into_iter().enumerate() {
        let head = remote.push("main", change);
        let script = "cat installed ~/cache; git status --short; git rev-parse HEAD origin/main";
        let printed = world.look(&number.to_string(), &remote.spec(), script).await;
        assert_eq!(
            (printed, world.installs()),
            (format!("{seen}\n{head}\n{head}"), installs),
            "{change}"
        );
    }
    world.restart("home", "");
    world.prepare("restarted", &remote.spec()).await;
    assert_eq!(world.installs(), 4);
    world.build_variables.insert("KEY".into(), "rotated".into());
    world.prepare("secret", &remote.spec()).await;
    world.restart("home", &format!("[environments.default]\ntoolchains = [{:?}]", remote.clone));
    world.prepare("toolchain", &remote.spec()).await;
    assert_eq!(world.installs(), 6);
}

#[tokio::test]
async fn agents_share_a_build_and_not_their_changes() {
    let world = World::new();
    let remote =
        installing(&world, "mkdir deps; echo 1 > deps/a", "mkdir src; echo 1 > src/a").spec();
    let script = "git mv src lib; mv deps old; echo 2 >> old/a; cat lib/a old/a";
    let names = ["a", "b", "c", "d", "e", "f"];
    for seen in join_all(names.map(|name| world.look(name, &remote, script))).await {
        assert_eq!(seen, "1\n1\n2");
    }
    assert_eq!(world.installs(), 1);
}

#[tokio::test]
async fn what_a_pull_request_builds_serves_nobody_else() {
    let world = World::new();
    let remote =
        installing(&world, "cat data/* > built", "mkdir data; echo main > data/a; :> uv.lock");
    let quiet = remote.pull_request(1, "echo first > data/a");
    let loud = remote.pull_request(2, "echo second > data/a; echo new > uv.lock");
    assert_eq!(world.look("a", &quiet, "cat built data/a").await, "main\nfirst");
    assert_eq!(world.look("b", &loud, "cat built").await, "second");
    assert_eq!(world.look("c", &loud, "cat built").await, "second");
    assert_eq!(world.installs(), 2);
    remote.push("topic", "echo topic > data/a; echo new > uv.lock");
    assert_eq!(world.look("d", &remote.spec_at("topic"), "cat built").await, "topic");
    remote.push("main", "echo new > uv.lock");
    assert_eq!(world.look("e", &remote.spec(), "cat built").await, "main");
}

#[tokio::test]
async fn the_install_of_a_fork_gets_no_secret() {
    let mut world = World::new();
    world.build_variables.insert("KEY".into(), "given".into());
    let remote = installing(&world, "echo ${KEY:-withheld} > built", ":> uv.lock");
    let request = remote.pull_request(1, "echo new > uv.lock");
    assert_eq!(world.look("a", &request, "cat built").await, "withheld");
    remote.git("branch topic refs/pull/1/head");
    assert_eq!(world.look("b", &request, "cat built").await, "given");
}

#[tokio::test]
async fn a_failing_install_says_why_and_is_tried_again() {
    let mut world = World::new();
    world.build_variables.insert("KEY".into(), "s3cret-value".into());
    let remote =
        installing(&world, "seq 9999; echo no luck with $KEY >&2; test -e ok.* || exit 3", "");
    let main = remote.spec();
    for error in join_all(["a", "b", "c"].map(|name| world.refusal(name, &main))).await {
        assert_contains(&error, "exit code 3");
        assert!(error.ends_with("9999\nno luck with [REDACTED]") && error.len() < 5000, "{error}");
    }
    assert_eq!(world.installs(), 1);
    remote.push("fix", ":> ok.txt");
    assert_eq!(world.look("a", &remote.spec_at("fix"), "echo ${KEY:-unset}").await, "unset");
    world.refusal("b", &main).await;
}

#[tokio::test]
async fn a_build_that_is_given_up_is_not_taken_for_whole() {
    let world = World::new();
    let remote = installing(&world, ":> begun; test -e ok.* || sleep 600; :> done", "");
    let begun = async {
        while sh(&world.root, "find home/environments -name begun 2>/dev/null || :").is_empty() {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    let main = remote.spec();
    tokio::select! {
        _ = world.prepare("a", &main) => panic!("it cannot have finished"),
        () = begun => {}
    }
    remote.push("main", ":> ok.txt");
    assert_eq!(world.look("a", &main, "ls done").await, "done");
}

#[tokio::test]
async fn what_install_leaves_is_not_the_agents_work() {
    let world = World::new();
    let remote =
        installing(&world, "echo x >> README; mkdir deps; :> deps/a; :> 'a [b]'; sleep 600 &", "");
    assert_contains(&world.prepare("a", &remote.spec()).await.warnings()[0], "put back: README");
    assert!(pushed(&world.work("a", &remote.spec(), "ls deps/a 'a [b]'").await).is_empty());
}

#[tokio::test]
async fn the_environment_stands_in_for_a_missing_file() {
    let world = World::with("[environments.named]\ninstall = \"echo $HOME > ~/made\"");
    for (agent, spec) in [("a", spec(&[])), ("b", world.remote("shop", "").spec())] {
        let spec = CloudSpec { environment: Some("named".into()), ..spec };
        assert_eq!(world.look(agent, &spec, "cat ~/made").await, "/home/agent");
    }
}

#[tokio::test]
async fn start_and_terminals_run_in_the_agents_sandbox() {
    let world = World::new();
    let terminals = json!([{"name": "web", "command": "cat started; sleep 600"}]);
    let json = json!({"user": "node", "start": "echo up > started; echo oops; exit 4", "terminals": terminals});
    let workspace = world.prepare("a", &world.remote("shop", &environment_json(json)).spec()).await;
    assert_contains(&workspace.warnings()[0], "`user`");
    assert_contains(
        &workspace.description(),
        "(web) runs in the background and prints to $TMPDIR/terminals/1.log",
    );
    let sandbox = Sandbox::start(workspace.spec([])).await.unwrap();
    assert_contains(&workspace.start(&sandbox).await.unwrap()[0], "failed with 4: oops");
    let script =
        "cd $TMPDIR; until test -s terminals/1.log; do sleep 0.02; done; cat terminals/1.log";
    assert_eq!(run_in(&sandbox, script).await, "up");
}

#[tokio::test]
async fn an_image_that_cannot_be_asked_for_is_refused_before_any_builder_runs() {
    let mut world = World::new();
    let remote = world.remote("shop", "mkdir .cursor; ln -s /etc/hosts .cursor/Linked");
    let inline = json!({"build": {"dockerfileContents": "FROM scratch"}});
    let only = |what: &str| format!("[environments.default.images]\nallow = {what:?}");
    for (settings, file, expected) in [
        (String::new(), json!({"image": "--help"}), "is not the name of an image"),
        (String::new(), json!({"image": "dir:/srv/image"}), "is not the name of an image"),
        (only("build"), json!({"build": {"dockerfile": "Missing"}}), "not in the repository"),
        (only("build"), json!({"build": {"dockerfile": "Linked"}}), "not in the repository"),
        (only("build"), json!({"build": {"dockerfile": "../../x"}}), "outside the repository"),
        (only("none"), json!({"image": "base"}), "does not allow `image`"),
        (only("pull"), inline.clone(), "does not allow `build`"),
        ("[environments.default]\nisolation = \"vm\"".into(), inline, "does not allow `build`"),
    ] {
        world.restart("home", &settings);
        remote.push("main", &format!("{}date +%N > changed", environment_json(file)));
        assert_contains(&world.refusal("a", &remote.spec()).await, expected);
    }
}
