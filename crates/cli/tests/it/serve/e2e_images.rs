//! Images, from a request to the agent's shell.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use drover_protocol::EventBody;
use drover_testkit::Step;
use serde_json::{Value, json};

use super::asking;
use crate::support::{Fixture, Remote, Server, Started, assert_contains, wait_until};

const LISTED: &str =
    "[environments.default.images]\nallow = \"build\"\nlocal = [\"localhost/base\"]\n";
/// So that a builder which looks for a missing image gets no further than the proxy.
const CLOSED: &str = "[environments.default.network]\nmode = \"allowlist\"\nallow = []\n";

/// Its user's own store has the images `localhost/base` and `localhost/private`.
fn with_local_images(fixture: Fixture, settings: &str) -> Server {
    let mut server = Server::stopped(fixture, &format!("{settings}{CLOSED}"));
    let store = server.root.join("store");
    let file = server.root.join("storage.conf");
    let places = format!("graphroot = {store:?}\nrunroot = {:?}", server.root.join("run"));
    std::fs::write(&file, format!("[storage]\ndriver = \"vfs\"\n{places}")).unwrap();
    let script = r#"mkdir -p base/bin; cp /bin/busybox base/bin
        for name in $(busybox --list | grep -vx busybox); do ln -s busybox base/bin/$name; done
        work=$(buildah from scratch); buildah add $work base /; buildah config --env OF=base $work
        buildah commit $work localhost/base; buildah tag localhost/base localhost/private"#;
    let mut making = Command::new("sh");
    making.args(["-ec", script]).current_dir(&server.root).env("CONTAINERS_STORAGE_CONF", &file);
    let made = making.output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    server.env.push(("CONTAINERS_STORAGE_CONF".into(), file.display().to_string()));
    server.restart();
    server
}

fn asking_for(server: &Server, name: &str, environment: Value) -> Remote {
    server.write(".cursor/environment.json", environment.to_string());
    server.remote(name)
}

fn building(dockerfile: &str) -> Value {
    json!({"build": {"dockerfileContents": dockerfile}})
}

fn start_in(server: &Server, remote: &Remote) -> Started {
    server.admin().create(asking(json!({"repos": [{"url": remote.url}]})))
}

fn steps(server: &Server, started: &Started) -> String {
    let events = server.admin().events(started).into_iter();
    let steps = events.filter_map(|event| match event.body {
        EventBody::WorkspaceStep { text } => Some(text + "\n"),
        _ => None,
    });
    steps.collect()
}

fn told(server: &Server) -> String {
    server.model.requests().last().unwrap().tool_results().concat()
}

fn only_on_path(server: &mut Server, programs: &[(&str, &str)]) {
    let folder = server.root.join("bin");
    std::fs::create_dir(&folder).unwrap();
    for (name, program) in programs.iter().chain(&[("git", "git")]) {
        let path = std::env::var_os("PATH").unwrap();
        let found = std::env::split_paths(&path).map(|it| it.join(program)).find(|it| it.exists());
        symlink(found.unwrap(), folder.join(name)).unwrap();
    }
    server.env.push(("PATH".into(), folder.display().to_string()));
}

#[test]
#[ignore = "needs buildah and BusyBox"]
fn an_image_built_on_a_local_base_runs_agents_and_a_second_start_builds_nothing() {
    let look = || [Step::shell("echo $OF $(cat /made) > seen; cat seen"), Step::text("Done.")];
    let mut server =
        with_local_images(Fixture::new([look(), look()].into_iter().flatten()), LISTED);
    let dockerfile = "FROM localhost/base\nRUN echo making; echo built > /made";
    let remote = asking_for(&server, "shop", building(dockerfile));
    for is_first in [true, false] {
        let started = start_in(&server, &remote);
        let run = server.admin().finish(&started);
        assert_contains(&told(&server), "base built");
        let branch = run["git"]["branches"][0]["branch"].as_str().unwrap();
        assert_eq!(server.git_in(&remote, &["show", &format!("{branch}:seen")]), "base built\n");
        assert_eq!(steps(&server, &started).contains("Building the image"), is_first);

        let printed = server.cli(&["agent", "build-log", &started.agent]).output().unwrap();
        assert_contains(&String::from_utf8_lossy(&printed.stdout), "\nmaking\n");
        let path = format!("{}/build-log", started.path());
        server.member(&format!("other-{is_first}")).get(&path).is(404);
        server.restart();
    }
}

#[test]
#[ignore = "needs buildah and BusyBox"]
fn a_repository_can_name_only_the_local_images_that_are_listed() {
    let server = with_local_images(Fixture::new([Step::shell("echo in $OF")]), LISTED);
    let from_file = building("FROM localhost/base\nFROM docker-archive:local-0.tar");
    for (name, environment, cause) in [
        ("named", json!({"image": "localhost/private"}), "docker://localhost/private"),
        ("base", building("FROM localhost/private"), "docker://localhost/private"),
        ("file", from_file, "rejected by policy"),
    ] {
        let run = server.admin().wait(&start_in(&server, &asking_for(&server, name, environment)));
        assert_eq!(run["status"], "ERROR");
        assert_contains(&run.to_string(), cause);
    }
    let remote = asking_for(&server, "c", json!({"image": "localhost/base"}));
    server.admin().finish(&start_in(&server, &remote));
    assert_contains(&told(&server), "in base");
}

#[test]
#[ignore = "needs buildah and BusyBox"]
fn a_build_ends_with_a_killed_server() {
    let mut server = with_local_images(Fixture::new([]), LISTED);
    let seconds = format!("900.{}", std::process::id());
    let dockerfile = format!("FROM localhost/base\nRUN [\"sleep\", \"{seconds}\"]");
    start_in(&server, &asking_for(&server, "shop", building(&dockerfile)));
    let step_runs = || {
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        let mut lines = processes.flat_map(|it| std::fs::read(it.path().join("cmdline")));
        lines.any(|line| line.ends_with(format!("sleep\0{seconds}\0").as_bytes()))
    };
    wait_until("the step runs", step_runs);
    server.kill();
    wait_until("the step has ended", || !step_runs());
    let mounts = std::fs::read_to_string("/proc/self/mountinfo").unwrap();
    assert!(!mounts.contains(server.root.to_str().unwrap()));
}

#[test]
#[ignore = "needs buildah and BusyBox"]
fn a_builder_cannot_write_the_hosts_files() {
    // The builder would not see the temp folder at all.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (builder, mark) = (folder.path().join("buildah"), folder.path().join("mark"));
    let script =
        format!("#!/bin/sh\n[ $1 != --root ] || touch {mark:?}\nexec /usr/bin/buildah \"$@\"");
    std::fs::write(&builder, script).unwrap();
    std::fs::set_permissions(builder, PermissionsExt::from_mode(0o755)).unwrap();
    let mut server = with_local_images(Fixture::new([]), LISTED);
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    server.env.push(("PATH".into(), path));
    server.restart();

    let remote = asking_for(&server, "shop", building("FROM localhost/base\nRUN touch /made"));
    let started = start_in(&server, &remote);
    server.admin().finish(&started);
    let log = server.admin().get(&format!("{}/build-log", started.path())).text;
    assert_contains(&log, "Read-only file system");
    assert!(!mark.exists());
    let events = format!("{:?}", server.admin().events(&started));
    assert_eq!(events.contains("The server is root"), rustix::process::geteuid().is_root());
}

#[test]
#[ignore = "needs buildah and BusyBox"]
fn an_image_without_chromium_has_no_browser_whatever_the_host_has() {
    let server = with_local_images(Fixture::new([]), LISTED);
    let remote = asking_for(&server, "shop", json!({"image": "localhost/base"}));
    server.admin().finish(&start_in(&server, &remote));
    let tools = server.last_request().tool_names();
    assert!(tools.iter().all(|it| !["browser", "computer", "load_tools"].contains(&it.as_str())));

    let insisting = asking(json!({"repos": [{"url": remote.url}], "tools": ["browser"]}));
    let run = server.admin().wait(&server.admin().create(insisting));
    assert_eq!(run["status"], "ERROR");
    assert_contains(&run.to_string(), "the tool `browser` needs chromium");
}

/// Podman takes Docker's commands, and stands in for it.
#[test]
#[ignore = "needs podman"]
fn docker_is_used_only_where_an_admin_has_chosen_it() {
    let mut server = Server::stopped(Fixture::new([]), LISTED);
    only_on_path(&mut server, &[("docker", "podman")]);
    server.restart();
    let remote = asking_for(&server, "shop", building("FROM scratch"));
    let run = server.admin().wait(&start_in(&server, &remote)).to_string();
    assert_contains(&run, "it has only docker, whose builds it cannot confine");

    let chosen = format!("{LISTED}builder = \"docker\"\n");
    let mut server = with_local_images(Fixture::new([Step::shell("cat /links")]), &chosen);
    only_on_path(&mut server, &[("docker", "podman"), ("runc", "runc")]);
    server.restart();
    let dockerfile = "FROM localhost/base\nRUN echo links: $(ls /sys/class/net). > /links";
    let started = start_in(&server, &asking_for(&server, "shop", building(dockerfile)));
    server.admin().finish(&started);
    assert_contains(&told(&server), "links: lo.");
    let events = format!("{:?}", server.admin().events(&started));
    assert_contains(&events, "Docker's daemon makes the image");
}

#[test]
fn with_no_builder_the_run_fails_and_says_what_to_install() {
    let mut server = Server::stopped(Fixture::new([]), "");
    only_on_path(&mut server, &[]);
    server.restart();
    let started = start_in(&server, &asking_for(&server, "shop", json!({"image": "base"})));
    let run = server.admin().wait(&started);
    assert_eq!(run["status"], "ERROR");
    let doctor = server.cli(&["doctor", "--cloud"]).output().unwrap().stdout;
    for said in [run.to_string(), String::from_utf8(doctor).unwrap()] {
        assert_contains(&said, "neither buildah nor podman is on its PATH");
        assert_contains(&said, "An admin can install");
    }
}
