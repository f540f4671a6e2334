use drover_protocol::SandboxLevel;
use drover_sandbox::{Expect, Machine, Sandbox, SandboxError, check_server};

use super::{Host, on_server, spec_of};
use crate::fixture::{self, fails, kernel, ok, on_own_thread, refusal, run, warns};

const GIT: &str = "git -c user.name=Test -c user.email=test@example.com";

#[test]
fn commands_get_their_disk_the_system_and_only_the_given_variables() {
    on_server(async |host| {
        host.0.put("../home/tools/bin/greet", "#!/bin/sh\necho hello\n");
        host.0.put("../state/mirror/object", "shared");
        host.0.host("chmod +x ../home/tools/bin/greet");
        let tools = host.0.home.join("tools");
        let variables = [("GIVEN_TOKEN".to_owned(), "given".to_owned())].into();
        let machine = Machine { toolchains: vec![tools.clone()], variables, ..host.own() };
        let spec = spec_of(machine).environment([("OF_THE_SERVER", "private")]);
        let spec = spec.show(host.0.state.join("mirror"), "/mirrors/a").unconfined();
        let sandbox = Sandbox::start(spec).await.unwrap();

        assert_eq!((sandbox.level(), sandbox.warnings()), (SandboxLevel::Full, &[][..]));
        let script = "pwd; echo ~ $GIVEN_TOKEN $OF_THE_SERVER; greet; cat /mirrors/a/object";
        assert_eq!(ok(&sandbox, script).await, "/workspace\n/home/agent given\nhello\nshared");
        ok(&sandbox, "whoami && echo 'int main(){}' > a.c && cc a.c && ./a.out; touch ~/kept")
            .await;
        assert!(host.0.has("workspace/a.out") && host.0.has("home/kept"));
        for folder in ["/", "/usr", "/etc", "/mirrors/a", tools.to_str().unwrap()] {
            fails(&sandbox, &format!("touch {folder}/new")).await;
        }
        fails(&sandbox, &format!("cat {}/.gitconfig", host.0.home.display())).await;
        assert_eq!(ok(&sandbox, "ls /home; find /etc -type f ! -perm -004").await, "agent\n");
        fails(&sandbox, "test -e /etc/shadow -o -e /etc/ssh -o -e /run -o -e /sys").await;
    });
}

#[test]
fn an_agent_finds_nothing_of_anothers_or_of_the_servers() {
    on_server(async |host| {
        host.0.put("../state/drover.db", "the server's");
        host.0.put("../state/other/workspace/socket.c", include_str!("../socket.c"));
        host.0.put("workspace/socket.c", include_str!("../socket.c"));
        let other = Sandbox::start(spec_of(host.other())).await.unwrap();
        let serve = "cc -o theirs socket.c; echo private | tee note ~/note /tmp/note /dev/shm/note
            for at in 'tcp 8080' 'unix @shared' 'unix /tmp/socket'; do
                { ./theirs serve $at & } | head -1
            done";
        ok(&other, serve).await;
        let state = host.0.state.display();
        host.0.host(&format!("ln -s {state}/other/workspace/note workspace/link"));
        let sandbox = Sandbox::start(host.spec()).await.unwrap();

        for path in [
            format!("{state}/other/workspace/note"),
            format!("{state}/tmp/other/agent/note"),
            format!("{state}/drover.db"),
            format!("/proc/1/root{state}/drover.db"),
            format!("/proc/{}/environ", std::process::id()),
        ]
        .into_iter()
        .chain(["link", "/home/agent/note", "/tmp/note", "/dev/shm/note"].map(String::from))
        {
            fails(&sandbox, &format!("cat {path}")).await;
            assert!(sandbox.read(&path, 1000).await.is_err(), "{path}");
        }
        let processes = "cat /proc/[0-9]*/comm";
        assert!(ok(&other, processes).await.contains("theirs"));
        assert!(!ok(&sandbox, processes).await.contains("theirs"));
        ok(&sandbox, "cc -o socket socket.c").await;
        for at in ["tcp 8080", "unix @shared", "unix /tmp/socket"] {
            fails(&sandbox, &format!("./socket connect {at}")).await;
            ok(&other, &format!("./theirs connect {at}")).await;
        }
    });
}

#[test]
fn the_hosts_ports_are_out_of_reach_and_the_file_tools_work() {
    on_server(async |host| {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        host.0.put("workspace/socket.c", include_str!("../socket.c"));
        let sandbox = Sandbox::start(host.spec()).await.unwrap();
        assert_eq!(ok(&sandbox, "cc -o socket socket.c; grep -c : /proc/net/dev").await, "1\n");
        let port = listener.local_addr().unwrap().port();
        fails(&sandbox, &format!("./socket connect tcp {port}")).await;

        let large: Vec<_> = (0..1 << 20).map(|number| (number % 251) as u8).collect();
        sandbox.write("new/large", large.clone(), Expect::Absent).await.unwrap();
        assert!(sandbox.read("new/large", 1 << 20).await.unwrap() == large);
        assert!(std::fs::read(host.0.workspace.join("workspace/new/large")).unwrap() == large);
        assert_eq!(sandbox.shutdown().await, [""; 0]);
    });
}

#[test]
fn the_servers_state_stays_hidden_inside_a_toolchain() {
    on_server(async |host| {
        host.0.put("../state/drover.db", "the server's");
        host.0.put("../home/.cargo/credentials.toml", "a token");
        let machine = Machine { toolchains: vec![host.0.root.clone()], ..host.own() };
        let spec = spec_of(machine).environment(host.0.env.clone());
        let sandbox = Sandbox::start(spec.hide([host.0.state.clone()])).await.unwrap();
        let script = format!("cd {}; ls -A state; cat home/.cargo/*", host.0.root.display());
        assert_eq!(ok(&sandbox, &script).await, "");
    });
}

#[test]
fn settings_guard_each_checkout_and_cannot_turn_the_sandbox_off() {
    for tops in [&["."][..], &["one", "two"]] {
        on_server(async |host| {
            let setup = Sandbox::start(host.spec()).await.unwrap();
            for top in tops {
                ok(&setup, &format!("git init -q {top}; cd {top}; git config a.b c")).await;
            }
            ok(&setup, "echo private > .env").await;
            let off = (".cursor/sandbox.json", r#"{"type": "insecure_none"}"#);
            let settings = host.settings(&[off, (".cursorignore", ".env")]);
            let sandbox = Sandbox::start(host.spec().settings(&settings)).await.unwrap();

            assert_eq!(sandbox.level(), SandboxLevel::Full);
            assert!(!warns(&sandbox, "no sandbox"));
            for top in tops {
                let work = format!("cd {top}; echo a > a; git add -A && {GIT} commit -qm a");
                ok(&sandbox, &work).await;
                for change in ["git config a.b d", "touch .git/hooks/x", "mv .git moved"] {
                    fails(&sandbox, &format!("cd {top}; {change}")).await;
                }
            }
            assert_eq!(ok(&sandbox, "cat .env").await, "");
            refusal(sandbox.read(".env", 100).await);
            refusal(sandbox.write(".cursor/hooks.json", b"{}".to_vec(), Expect::Anything).await);
            let report = run(&sandbox, "mkdir .cursor; echo {} > .cursor/hooks.json").await;
            assert_eq!(report.undone, [".cursor/hooks.json"]);
        });
    }
}

#[test]
fn a_git_pointer_opens_nothing_of_the_hosts() {
    on_server(async |host| {
        let theirs = host.0.state.join("theirs");
        host.0.host(&format!(
            "git init -q --bare {0}; git -C {0} config core.worktree /workspace
             mkdir workspace; echo 'gitdir: {0}' > workspace/.git",
            theirs.display()
        ));
        let sandbox = Sandbox::start(host.spec().settings(&host.settings(&[]))).await.unwrap();
        fails(&sandbox, &format!("ls {}", theirs.display())).await;
    });
}

#[test]
fn a_read_only_sandbox_writes_only_to_its_temp_folder() {
    on_server(async |host| {
        let spec = host.spec().settings(&host.settings(&[])).read_only();
        let sandbox = Sandbox::start(spec).await.unwrap();
        fails(&sandbox, "touch new || touch ~/new").await;
        ok(&sandbox, "touch /tmp/new").await;
    });
}

#[test]
fn it_does_not_start_where_it_cannot_be_full() {
    let lacks = [libc::SYS_unshare, libc::SYS_landlock_create_ruleset, libc::SYS_mount];
    for call in lacks {
        on_own_thread(format!("without call {call}"), async || {
            kernel::deny(call, libc::ENOSYS);
            let host = Host(fixture::Machine::below("/tmp"));
            let error = Sandbox::start(host.spec()).await.unwrap_err();
            assert!(matches!(error, SandboxError::NotFull(_)), "{error}");
            assert!(error.help().unwrap().contains("user namespaces"));
            assert_eq!(check_server(&[]).await, Err(error));
        });
    }
}
