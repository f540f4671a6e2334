use drover_config::Resources;
use drover_sandbox::{Machine, Sandbox, Spec, check_server};

use super::{Host, ROLE, UNLIMITED, again, is_in_vm, on_server, spec_of};
use crate::fixture::{self, fails, kernel, ok, on_own_thread, run};

fn limited(host: &Host, resources: Resources) -> Spec {
    spec_of(Machine { resources, ..host.own() })
}

/// Of limits that fall back. A VM has cgroups of its own.
async fn warnings_for(resources: Resources) -> String {
    let warnings = check_server(&[resources]).await.unwrap().concat();
    if is_in_vm() { String::new() } else { warnings }
}

/// A process finds out once whether it can make cgroups, so each user needs a process.
fn as_each_user(name: &str, test: impl AsyncFnOnce(Host) + Send) {
    let Some(role) = std::env::var_os(ROLE) else {
        for role in ["same", "ordinary"] {
            let output = again(&format!("server::limits::{name}"), role).output().unwrap();
            let [out, err] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
            assert!(out.contains("1 passed"), "{role}: {out}{err}");
        }
        return;
    };
    on_own_thread(name.into(), async || {
        if role == "ordinary" {
            kernel::become_ordinary_user();
        }
        test(Host(fixture::Machine::below("/tmp"))).await;
    });
}

#[test]
fn a_command_that_takes_too_much_memory_is_told_so() {
    as_each_user("a_command_that_takes_too_much_memory_is_told_so", async |host| {
        let resources = Resources { memory_bytes: Some(32 << 20), ..UNLIMITED };
        let warnings = warnings_for(resources).await;
        let sandbox = Sandbox::start(limited(&host, resources)).await.unwrap();
        let other = Sandbox::start(spec_of(Machine { resources, ..host.other() })).await;
        let hold = |size: &str| format!("head -c {size} /dev/zero | tail > /dev/null");

        let output = fails(&sandbox, &hold("100M")).await;
        assert!(output.contains("reached its memory limit of 32 MiB (`memory_limit`)"), "{output}");
        assert_eq!(output.contains("may have"), warnings.contains("`memory_limit`"));
        assert_eq!(ok(&sandbox, &hold("4M")).await, "");
        assert_eq!(ok(&other.unwrap(), &hold("4M")).await, "");
    });
}

#[test]
fn a_run_with_too_many_processes_is_told_so_and_can_end_them() {
    as_each_user("a_run_with_too_many_processes_is_told_so_and_can_end_them", async |host| {
        let resources = Resources { processes: Some(16), ..UNLIMITED };
        let warnings = warnings_for(resources).await;
        let spec = limited(&host, resources);
        let sandbox = Sandbox::start(spec.clone()).await.unwrap();
        let many = "exec sh -c 'for i in $(seq 30); do sleep 300 & echo $! >> pids; done'";
        if warnings.contains("not enforced") {
            return assert_eq!(ok(&sandbox, many).await, "");
        }

        let output = fails(&sandbox, many).await;
        assert!(output.contains("its limit of 16 processes (`process_limit`)"), "{output}");
        let other = Sandbox::start(spec_of(Machine { resources, ..host.other() })).await;
        let few = "exec sh -c 'sleep 0 | sleep 0 | sleep 0'";
        ok(&other.unwrap(), few).await;
        let companion = Sandbox::start(spec.companion(&[])).await.unwrap();
        let is_shared = !run(&companion, few).await.exit.unwrap().success();
        assert_eq!(is_shared, warnings.is_empty() && !is_in_vm());
        run(&sandbox, "while read pid; do kill $pid; done < pids").await;
        while !run(&sandbox, few).await.exit.unwrap().success() {}

        let own = ok(&sandbox, "grep -o 'drover-run-.*' /proc/self/cgroup || true").await;
        assert_eq!(own.is_empty(), !is_shared);
        sandbox.shutdown().await;
        companion.shutdown().await;
        let search = format!("find /sys/fs/cgroup -name '{}' || true", own.trim());
        assert_eq!(host.0.host(&search), "");
    });
}

#[test]
fn a_command_that_fills_the_disk_is_ended_and_deleting_makes_room() {
    on_server(async |host| {
        let resources = Resources { disk_bytes: Some(2 << 20), ..UNLIMITED };
        let sandbox = Sandbox::start(limited(&host, resources)).await.unwrap();
        let named = "reached its disk limit of 2 MiB (`disk_limit`)";

        let fill = "for i in 1 2 3; do head -c 1M /dev/zero > /tmp/part$i; done; sleep 300";
        assert!(fails(&sandbox, fill).await.contains(named));
        assert!(fails(&sandbox, "echo more > file").await.contains(named));
        assert_eq!(ok(&sandbox, "rm /tmp/part*").await, "");
        ok(&sandbox, "echo more > file").await;
        fails(&sandbox, "head -c 5M /dev/zero > large").await;
        assert!(host.0.get("workspace/large").unwrap().len() <= 2 << 20);
    });
}
