use std::fs;
use std::path::Path;
use std::process::Stdio;

use drover_config::Resources;
use drover_sandbox::{Disk, Machine, OverlaySupport, Sandbox, SandboxError};

use super::{Host, ROLE, UNLIMITED, again, on_server, spec_of};
use crate::fixture::{self, kernel, ok, on_own_thread, run, until};

fn overlay(root: &Path) -> Result<Disk, SandboxError> {
    Disk::overlay(&root.join("work"), &root.join("state/lay,ers: a"))
}

fn is_mounted(root: &Path) -> bool {
    let mut tables = fs::read_dir("/proc").unwrap().flatten();
    let merged = root.join("state/lay,ers");
    tables.any(|process| {
        let table = fs::read_to_string(process.path().join("mountinfo")).unwrap_or_default();
        table.contains(merged.to_str().unwrap())
    })
}

#[test]
fn the_host_and_all_sandboxes_share_one_overlay_whose_changes_last() {
    on_server(async |host| {
        host.0.put("workspace/folder/file", "lower\n");
        host.0.put("workspace/gone/file", "");
        let support = Disk::overlay_support(&host.0.state);
        let Ok(disk) = overlay(&host.0.root) else {
            return assert_eq!(support, OverlaySupport::None);
        };
        let spec = spec_of(host.machine(disk.clone(), "own"));
        let agent = Sandbox::start(spec.clone()).await.unwrap();
        let companion = Sandbox::start(spec.companion(&[])).await.unwrap();

        ok(&companion, "cat folder/file; ! test -e new").await;
        ok(&agent, "echo agent >> folder/file; rm -r gone").await;
        fs::write(disk.path().join("workspace/new"), "host\n").unwrap();
        assert_eq!(ok(&companion, "cat folder/file new").await, "lower\nagent\nhost\n");
        let script = "git init -q; git add -A; git mv folder renamed";
        let renames = run(&agent, script).await.exit.unwrap().success();
        assert_eq!(support, if renames { OverlaySupport::Full } else { OverlaySupport::NoRenames });
        assert_eq!(host.names("workspace"), ["folder", "gone"]);
        assert_eq!(host.0.get("workspace/folder/file").unwrap(), "lower\n");

        let files = ok(&agent, "ls; cat */file").await;
        drop((agent, companion, disk));
        let root = host.0.root.clone();
        let disk = tokio::task::spawn_blocking(move || overlay(&root)).await.unwrap().unwrap();
        let again = Sandbox::start(spec_of(host.machine(disk, "own"))).await.unwrap();
        assert_eq!(ok(&again, "ls; cat */file").await, files);
        again.shutdown().await;
        fs::remove_dir_all(&host.0.state).unwrap();
    });
}

#[test]
fn where_nothing_can_be_mounted_there_is_no_overlay() {
    on_own_thread("without namespaces".into(), async || {
        kernel::deny_namespaces();
        let scratch = fixture::Machine::below("/tmp");
        assert_eq!(Disk::overlay_support(&scratch.state), OverlaySupport::None);
        let error = overlay(&scratch.root).unwrap_err();
        assert!(matches!(&error, SandboxError::Overlay(cause) if cause.contains("namespaces")));
    });
}

#[tokio::test]
async fn a_killed_server_leaves_its_files_and_no_mount_or_cgroup() {
    let host = Host(fixture::Machine::below("/tmp"));
    let disk = |root: &Path| overlay(root).unwrap_or_else(|_| Disk::folder(root.join("work")));
    if let Some(root) = std::env::var_os(ROLE) {
        let root = Path::new(&root);
        let resources =
            Resources { memory_bytes: Some(64 << 20), processes: Some(20), ..UNLIMITED };
        let machine = Machine { resources, temp: root.join("tmp"), ..host.machine(disk(root), "") };
        drop(host);
        let sandbox = Sandbox::start(spec_of(machine)).await.unwrap();
        ok(&sandbox, "echo kept > file; sleep 300 &").await;
        fs::write(root.join("ready"), "").unwrap();
        return std::future::pending().await;
    }
    let root = &host.0.root;
    let name = "server::disks::a_killed_server_leaves_its_files_and_no_mount_or_cgroup";
    let mut server = again(name, root).stdout(Stdio::null()).spawn().unwrap();
    until("it is at work", || root.join("ready").exists()).await;
    let search = format!("find /sys/fs/cgroup -name 'drover-run-{}-*' || true", server.id());
    let cgroups = host.0.host(&search);
    server.kill().unwrap();
    server.wait().unwrap();

    until("its cgroups are gone", || cgroups.lines().all(|at| !Path::new(at).exists())).await;
    assert!(!is_mounted(root));
    // This waits for the lock, which the last of the old mount's holders releases.
    let disk = disk(root);
    assert_eq!(fs::read_to_string(disk.path().join("workspace/file")).unwrap(), "kept\n");
}
