//! Images, made by real builders. Their one program is a static BusyBox, so they have no libc.

use drover_protocol::AgentId;
use drover_sandbox::Sandbox;
use drover_testkit::Site;
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::fixture::{
    Remote, World, assert_contains, environment_json, pushed, run, run_in, sh, spec,
};

const BASE: &str = r#"FROM scratch
COPY busybox /bin/
RUN ["/bin/busybox", "--install", "-s", "/bin"]
"#;
const ALLOWED: &str = "[environments.default.images]\nallow = \"build\"";
const BUILDING: &str = "Building the image";
const SECRET: &str = "a-secret-of-the-build";

fn dockerfile(steps: &str) -> String {
    format!("cat > .cursor/Dockerfile <<'END'\n{BASE}{steps}\nEND\n")
}

fn shop(world: &World, mut settings: Value, steps: &str) -> Remote {
    settings["build"] = json!({"dockerfile": "Dockerfile"});
    let files = environment_json(settings) + "cp /bin/busybox .cursor\n" + &dockerfile(steps);
    world.remote("shop", &files)
}

fn building(settings: &str) -> World {
    World::with(&format!("{settings}\n{ALLOWED}"))
}

/// A world for each builder that can be confined. `settings` goes on from the `images` table.
fn worlds(settings: &str) -> [World; 2] {
    ["buildah", "podman"]
        .map(|builder| World::with(&format!("{ALLOWED}\nbuilder = {builder:?}\n{settings}")))
}

async fn log_of(world: &World, agent: &str) -> String {
    world.workspaces.build_log(&AgentId::new(agent)).await.unwrap().unwrap()
}

#[tokio::test]
#[ignore = "needs buildah, podman and BusyBox"]
async fn an_image_is_built_once_for_each_change_of_what_goes_into_it() {
    for world in worlds("") {
        let steps = "COPY note /opt/\nENV GREETING=hello PATH=/opt/bin:/bin\nRUN rm /bin/vi";
        let remote = shop(&world, json!({}), steps);
        remote.push("main", "echo 1 > .cursor/note");
        let (spec, script) = (remote.spec(), "cat /opt/note; echo $GREETING; ls /bin/vi /lib || :");
        for seen in join_all(["a", "b", "c"].map(|name| world.look(name, &spec, script))).await {
            assert_eq!(seen, "1\nhello");
        }
        remote.push("main", "echo other > .cursor/unused");
        let path = world.look("d", &spec, "echo $PATH").await;
        assert_eq!((&path[..], world.steps(BUILDING)), ("/home/agent/.local/bin:/opt/bin:/bin", 1));
        assert_contains(&log_of(&world, "d").await, "RUN rm /bin/vi");

        remote.push("main", "echo 2 > .cursor/note");
        assert_eq!(world.look("e", &spec, script).await, "2\nhello");
        assert_eq!(world.look("a", &spec, script).await, "1\nhello");
        let fork = remote.pull_request(1, "echo fork > .cursor/note");
        assert_eq!(world.look("f", &fork, script).await, "2\nhello");
        assert_eq!(world.steps(BUILDING), 2);
        assert_eq!(pushed(&world.work("e", &spec, "echo new > file").await).len(), 1);
    }
}

#[tokio::test]
#[ignore = "needs buildah, podman and BusyBox"]
async fn install_changes_the_system_for_all_and_an_agent_only_for_itself() {
    let mut world = building("snapshot_after = \"1s\"");
    let steps = "RUN mkdir -p /home/dev /opt; echo theirs > /home/dev/.rc; \\\n \
                 echo dev:x:1000:1000::/home/dev:/bin/sh > /etc/passwd\n\
                 RUN mkdir /usr; mv /bin /usr; /usr/bin/busybox ln -s usr/bin /bin\nUSER dev";
    let spec = shop(&world, json!({"install": "echo installed > /opt/tool"}), steps).spec();
    let workspace = world.prepare("a", &spec).await;
    let script = "echo changed > /opt/tool; cat /opt/tool ~/.rc; id -u dev; whoami > /dev/null";
    assert_eq!(run(&workspace, script).await, "changed\ntheirs\n1000");
    let hooks = Sandbox::start(workspace.spec([]).companion(&[])).await.unwrap();
    assert_eq!(run_in(&hooks, "touch /opt/new || cat /opt/tool").await, "installed");
    let teams = Sandbox::start(workspace.spec([]).team_companion([])).await.unwrap();
    run_in(&teams, "git --version; ! test -e /opt/tool").await;
    drop((hooks, teams));
    workspace.close().await;
    assert_eq!(world.look("b", &spec, "cat /opt/tool").await, "installed");

    // A backup needs neither the image nor a builder.
    world.workspaces.back_up(&world.root.join("restored/workspaces")).await.unwrap();
    world.restart("restored", "");
    assert_eq!(world.look("b", &spec, "cat /opt/tool").await, "installed");
    assert_eq!((world.steps(BUILDING), world.installs()), (1, 1));
}

#[tokio::test]
#[ignore = "needs buildah, podman and BusyBox"]
async fn a_broken_dockerfile_fails_the_run_unless_an_earlier_image_can_stand_in() {
    let world = building("");
    let remote = shop(&world, json!({}), "RUN echo no such package; exit 3");
    let refusal = world.refusal("a", &remote.spec()).await;
    assert_contains(&refusal, "the image could not be made: buildah failed");
    assert_contains(&refusal, "\nno such package\n");

    // What a branch has built stands in for no other.
    remote.push("topic", &dockerfile("RUN echo topic > /made"));
    assert_eq!(world.look("b", &remote.spec_at("topic"), "cat /made").await, "topic");
    world.refusal("a", &remote.spec()).await;

    remote.push("main", &dockerfile("RUN echo main > /made"));
    world.prepare("a", &remote.spec()).await;
    remote.push("main", &dockerfile("FORM nothing"));
    for agent in ["c", "d"] {
        let workspace = world.prepare(agent, &remote.spec()).await;
        assert_contains(&workspace.warnings().concat(), "The last image that worked is used");
        assert_eq!(run(&workspace, "cat /made").await, "main");
        assert_contains(&log_of(&world, agent).await, "FORM");
    }
    assert_eq!(world.steps(BUILDING), 5);

    let age = |days: u32| {
        let script = format!("touch -d '{days} days ago' home/environments/image*/*");
        sh(&world.root, &script);
    };
    remote.push("main", &dockerfile("RUN echo mended > /made"));
    world.prepare("e", &remote.spec()).await;
    for (days, removed) in [(2, 0), (4, 1), (31, 2)] {
        age(days);
        assert_eq!(world.workspaces.collect().await.unwrap().images, removed, "{days} days");
    }
    assert_eq!(world.look("c", &remote.spec(), "cat /made").await, "main");
}

#[tokio::test]
#[ignore = "needs buildah, podman and BusyBox"]
async fn a_build_that_never_ends_gives_way_to_an_earlier_image() {
    let world = building("setup_timeout = \"2s\"");
    let remote = shop(&world, json!({}), "");
    world.prepare("a", &remote.spec()).await;
    remote.push("main", &dockerfile("RUN sleep 900"));
    let workspace = world.prepare("b", &remote.spec()).await;
    assert_contains(&workspace.warnings().concat(), "more than half of `setup_timeout`");
}

#[tokio::test]
#[ignore = "needs buildah, podman and BusyBox"]
async fn a_secret_is_in_neither_the_image_nor_the_log() {
    for mut world in worlds("") {
        world.build_variables.insert("TOKEN".into(), SECRET.into());
        let step = |line| format!("RUN --mount=type=secret,id=TOKEN {line}");
        let remote = shop(&world, json!({}), &step("cp /run/secrets/TOKEN /kept"));
        let refusal = world.refusal("a", &remote.spec()).await;
        assert!(refusal.ends_with("the secret TOKEN is in /kept"), "{refusal}");

        let uses = "cat /run/secrets/TOKEN; wc -c < /run/secrets/TOKEN > /length; env > /seen";
        remote.push("main", &dockerfile(&step(uses)));
        let seen = world.look("a", &remote.spec(), "cat /length /seen; env").await;
        assert!(seen.starts_with(&SECRET.len().to_string()), "{seen}");
        assert!(!seen.contains(SECRET) && !seen.contains("DROVER_") && !seen.contains("CARGO_PKG"));
        assert_contains(&log_of(&world, "a").await, "[REDACTED]");
        sh(&world.root, &format!("! grep -rs {SECRET} home/environments/image* home/*/builds"));
    }
}

#[tokio::test]
#[ignore = "needs buildah, podman and BusyBox"]
async fn a_build_reaches_only_the_hosts_that_agents_may() {
    let [open, closed] = [(); 2].map(|()| Site::start(|_| (200, "page".into())));
    let network = format!("[environments.default.network]\nallow = [{:?}]", open.host());
    for world in worlds(&network) {
        let (allowed, other) = (open.url("/"), closed.url("/"));
        let steps = format!(
            "RUN wget -qO /page {allowed} && ! wget {other} && ! wget -Y off {other}\nADD {other} /"
        );
        let remote = shop(&world, json!({}), &steps);
        let refusal = world.refusal("a", &remote.spec()).await;
        assert_contains(&refusal, &format!("ADD {other}"));
        assert_contains(refusal.lines().last().unwrap(), &closed.host());
    }
    assert_eq!((open.visits().len(), closed.visits().len()), (2, 0));
}

#[tokio::test]
#[ignore = "needs buildah, podman and BusyBox"]
async fn a_build_neither_reads_nor_writes_the_hosts_files() {
    for world in worlds("") {
        let root = world.root.display();
        let remote = shop(&world, json!({}), "");
        sh(&world.root, "mkdir outside; echo private > outside/note");
        let links = format!("ln -s {root}/outside .cursor/door; ln -s ../../outside .cursor/up");
        remote.push("main", &links);
        for steps in [
            "COPY ../README /".to_owned(),
            "COPY door/note /".into(),
            "COPY up/note /".into(),
            "RUN --mount=type=bind,source=door,target=/in cat /in/note".into(),
        ] {
            remote.push("main", &dockerfile(&steps));
            let refusal = world.refusal("a", &remote.spec()).await;
            assert_contains(&refusal, &format!("building at STEP \"{}", &steps[..10]));
            assert!(!refusal.contains("\nprivate"), "{refusal}");
        }

        let hostile = format!(
            "mkdir -p a b/door; ln -s {root}/outside a/door; echo planted > b/door/new
             tar -cf .cursor/hostile.tar -C a door -C ../b door/new; rm -r a b"
        );
        remote.push("main", &(dockerfile("ADD hostile.tar /") + &hostile));
        // Builders differ in whether they refuse it or keep it inside.
        match world.try_prepare("a", &remote.spec()).await {
            Ok(workspace) => drop(run(&workspace, "! cat /door/note").await),
            Err(error) => assert_contains(&error.to_string(), "building at STEP \"ADD hostile"),
        }
        assert_eq!(sh(&world.root, "ls outside"), "note");
    }
}

#[tokio::test]
#[ignore = "needs buildah, podman and BusyBox"]
async fn side_by_side_repositories_share_the_first_ones_image() {
    let world = building("");
    let first = shop(&world, json!({}), "RUN echo shop > /made");
    let second = world.remote("docs", &environment_json(json!({"image": "localhost/other"})));
    let workspace = world.prepare("a", &spec(&[&first.url, &second.url])).await;
    assert_eq!(run(&workspace, "cat /made docs/README").await, "shop\ndocs");
    assert_contains(&workspace.warnings().concat(), "`image` in docs/environment.json");
}
