//! A server's workspaces, with real git and the real sandbox. Local worktrees are tested through
//! the binary.

#![cfg(test)]

mod checkouts;
mod e2e_images;
mod e2e_lfs;
mod environments;
mod fixture;
mod idle;
mod results;
mod transfers;

drover_sandbox::serve_as_helper_in_tests!();

/// Root gets an overlay and ignores modes, while anyone else gets a copy and does not.
#[test]
fn idle_workspaces_behave_alike_for_an_ordinary_user() {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::CommandExt;

    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o777)).unwrap();
    let program = folder.path().join("tests");
    fixture::sh(folder.path(), &format!("cp {:?} tests", std::env::current_exe().unwrap()));
    let mut command = std::process::Command::new(program);
    command.arg("idle::").current_dir(&folder).env("HOME", folder.path());
    if rustix::process::geteuid().is_root() {
        command.uid(65534).gid(65534);
    }
    let output = command.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && !report.contains(" 0 passed"), "{report}");
}
