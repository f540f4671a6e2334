//! The real binary in a container of runc's, whose root shows this machine's programs.

use std::fs;
use std::os::unix::fs::{chown, symlink};
use std::process::Command;

use drover_testkit::Step;
use serde_json::{Value, json};

use super::{compose, deploy};
use crate::support::{ADMIN_KEY, Fixture, Launch, Server, assert_contains};

const NOBODY: u32 = 65534;

/// It goes when this is dropped, which killing runc would not do.
struct Container {
    server: Server,
    spec: Value,
}

impl Container {
    /// With runc's masks over /proc, no capability, and a root that cannot be written.
    fn new(fixture: Fixture) -> Self {
        let server = Server::stopped(fixture, "[environments.default]\ndisk = \"fast\"");
        let (root, remotes) = (server.root.join("rootfs"), server.root.join("remotes"));
        fs::create_dir(&root).unwrap();
        for folder in ["bin", "lib", "lib64", "sbin"] {
            symlink(format!("usr/{folder}"), root.join(folder)).unwrap();
        }
        chown(&server.drover_home, Some(NOBODY), Some(NOBODY)).unwrap();
        server.program("runc").arg("spec").finish().exits(0);
        let mut spec: Value = serde_json::from_str(&server.read("config.json")).unwrap();
        spec["root"] = json!({"path": root, "readonly": true});
        spec["process"] = json!({
            "args": ["/drover", "serve", "--listen", "127.0.0.1:0"],
            "env": [
                "PATH=/usr/bin",
                "DROVER_HOME=/var/lib/drover",
                format!("DROVER_ADMIN_KEY={ADMIN_KEY}"),
            ],
            "cwd": "/",
            "user": {"uid": NOBODY, "gid": NOBODY},
            "capabilities": {},
            "noNewPrivileges": true,
        });
        let binds = [
            ("/usr", "/usr", "ro"),
            ("/etc", "/etc", "ro"),
            (env!("CARGO_BIN_EXE_drover"), "/drover", "ro"),
            (server.drover_home.to_str().unwrap(), "/var/lib/drover", "rw"),
            (remotes.to_str().unwrap(), remotes.to_str().unwrap(), "rw"),
        ];
        spec["mounts"].as_array_mut().unwrap().extend(binds.map(|(from, to, mode)| {
            json!({"source": from, "destination": to, "options": ["rbind", mode]})
        }));
        // The model and the client are on this machine's loopback.
        spec["linux"]["namespaces"].as_array_mut().unwrap().retain(|it| it["type"] != "network");
        Self { server, spec }
    }

    /// One of a Compose service's `security_opt`.
    fn apply(&mut self, option: &str) {
        let linux = &mut self.spec["linux"];
        match option.split_once(['=', ':']).unwrap() {
            ("seccomp", file) => {
                let profile = fs::read(deploy("compose").join(file)).unwrap();
                linux["seccomp"] = serde_json::from_slice(&profile).unwrap();
            }
            ("systempaths", "unconfined") => {
                (linux["maskedPaths"], linux["readonlyPaths"]) = (json!([]), json!([]));
            }
            ("apparmor", "unconfined") | ("no-new-privileges", "true") => {}
            _ => panic!("this test does not know {option}"),
        }
    }

    fn runc(&self, args: &[&str]) -> Command {
        let mut runc = self.server.program("runc");
        runc.arg("--root").arg(self.server.root.join("runc")).args(args);
        runc.arg(self.server.root.file_name().unwrap());
        runc
    }

    fn run(&self) -> Command {
        self.server.write("config.json", self.spec.to_string());
        self.runc(&["run", "--bundle", self.server.repo.to_str().unwrap()])
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        let _ = self.runc(&["delete", "--force"]).output();
    }
}

#[test]
#[ignore = "needs runc and root"]
fn a_server_says_which_of_a_containers_defaults_stops_it() {
    let mut container = Container::new(Fixture::new([]));
    container.run().finish().exits(1).says("cannot mount /proc");

    container.apply("systempaths=unconfined");
    container.spec["linux"]["seccomp"] = json!({
        "defaultAction": "SCMP_ACT_ALLOW",
        "syscalls": [{"names": ["unshare"], "action": "SCMP_ACT_ERRNO"}],
    });
    container.run().finish().exits(1).says("cannot create namespaces");
}

#[test]
#[ignore = "needs Docker Compose, runc and root"]
fn with_the_compose_files_options_an_agent_works_on_an_overlay_and_pushes() {
    let look = "echo new > made; grep ' /workspace' /proc/mounts; ls /var/lib/drover /drover";
    let mut container = Container::new(Fixture::new([Step::shell(look)]));
    let remote = container.server.remote("shop");
    let owner = format!("{NOBODY}:{NOBODY}");
    container.server.program("chown").args(["-R", &owner]).arg(&remote.path).finish().exits(0);
    let services = compose::services(&container.server);
    assert_eq!(services["front"]["security_opt"], services["worker"]["security_opt"]);
    for option in services["worker"]["security_opt"].as_array().unwrap() {
        container.apply(option.as_str().unwrap());
    }
    container.server.launch(container.run());

    let (server, admin) = (&container.server, container.server.admin());
    let started = admin.create(json!({"prompt": {"text": "Go"}, "repos": [{"url": remote.url}]}));
    let run = admin.finish(&started);
    let seen = &server.last_request().tool_results()[0];
    assert_contains(seen, " overlay ");
    assert_eq!(seen.matches("No such file").count(), 2, "{seen}");
    let made = format!("{}:made", run["git"]["branches"][0]["branch"].as_str().unwrap());
    assert_eq!(server.git_in(&remote, &["show", &made]), "new\n");
}
