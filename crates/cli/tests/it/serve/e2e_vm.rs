//! Agents in VMs, under software emulation.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use drover_testkit::{Site, Step};
use serde_json::{Value, json};

use super::asking;
use crate::support::{Fixture, Server, Started, assert_contains, wait_until};

/// Several VMs boot in turn, and each slowly.
const PATIENCE: Duration = Duration::from_secs(900);

/// The settings, and the kernel's version. `cpus` tells a test's VMs from the others'.
fn emulated(cpus: u8) -> (String, String) {
    let boot = PathBuf::from(std::env::var_os("DROVER_E2E_UNPACKED").unwrap()).join("boot");
    let mut names =
        fs::read_dir(&boot).unwrap().flatten().flat_map(|it| it.file_name().into_string());
    let name = names.find(|name| name.starts_with("vmlinuz-")).unwrap();
    let settings = format!(
        "[environments.default]\nisolation = \"vm\"\nmemory_limit = \"1 GiB\"\n\
         vm = {{ kernel = {:?}, cpus = {cpus}, kvm = false }}\n",
        boot.join(&name)
    );
    (settings, name["vmlinuz-".len()..].to_owned())
}

fn vms_with(cpus: u8) -> usize {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let lines = processes.flat_map(|it| fs::read_to_string(it.path().join("cmdline")));
    lines
        .filter(|line| line.contains("microvm") && line.contains(&format!("-smp\0{cpus}\0")))
        .count()
}

fn at_length(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

fn finish(server: &Server, started: &Started) -> Value {
    let status = || server.admin().get(&started.run_path()).is(200)["status"].clone();
    at_length("the run has ended", || status() != "CREATING" && status() != "RUNNING");
    server.admin().finish(started)
}

#[test]
#[ignore = "needs QEMU, Debian's kernel, buildah and BusyBox"]
fn all_of_a_repositorys_code_runs_on_the_guests_kernel_and_the_work_is_pushed() {
    let [open, closed] = [(); 2].map(|()| Site::start(|_| (200, "the page\n".into())));
    let script = format!(
        "cat /made /installed hooked; echo agent $(uname -r) | tee seen
         wget -qO- {}; wget -qO- {1}; wget -Y off {1}",
        open.url("/"),
        closed.url("/")
    );
    let fixture = Fixture::new([Step::shell(script)]);
    let dockerfile = "FROM scratch\nCOPY busybox /bin/\n\
        RUN [\"/bin/busybox\", \"--install\", \"-s\", \"/bin\"]\nRUN echo image > /made; : > /installed";
    let build = json!({"dockerfileContents": dockerfile});
    let install = "echo install $(uname -r) > /installed";
    fixture
        .write(".cursor/environment.json", json!({"build": build, "install": install}).to_string());
    let hooks = json!({"beforeShellExecution": [{"command": "echo hook $(uname -r) > hooked"}]});
    fixture.write(".cursor/hooks.json", json!({"version": 1, "hooks": hooks}).to_string());
    fs::copy("/bin/busybox", fixture.repo.join(".cursor/busybox")).unwrap();
    let (settings, version) = emulated(1);
    let network = format!("network = {{ mode = \"allowlist\", allow = [{:?}] }}", open.host());
    let server = Server::with(fixture, &format!("{settings}images.allow = \"build\"\n{network}"));
    let remote = server.remote("shop");

    let started = server.admin().create(asking(json!({"repos": [{"url": remote.url}]})));
    let run = finish(&server, &started);
    let told = server.model.requests().last().unwrap().tool_results().concat();
    let expected = format!("image\ninstall {version}\nhook {version}\nagent {version}\nthe page\n");
    assert_contains(&told, &expected);
    assert_eq!((open.visits().len(), closed.visits().len()), (1, 0));
    let branch = run["git"]["branches"][0]["branch"].as_str().unwrap();
    let pushed = server.git_in(&remote, &["show", &format!("{branch}:seen")]);
    assert_eq!(pushed, format!("agent {version}\n"));
    let events = format!("{:?}", server.admin().events(&started));
    assert_contains(&events, "on the server's own kernel, and not in a VM");
    wait_until("no VM is left", || vms_with(1) == 0);
}

#[test]
#[ignore = "needs QEMU and Debian's kernel"]
fn a_vm_ends_with_a_killed_server() {
    let fixture = Fixture::new([Step::shell("touch ready; sleep 900")]);
    let mut server = Server::with(fixture, &emulated(4).0);
    let agent = server.admin().prompt("Wait.").agent;
    let files = server.drover_home.join("workspaces/agents").join(agent).join("plain/workspace");
    at_length("the command runs", || files.join("ready").exists());
    assert_eq!(vms_with(4), 1);
    server.kill();
    wait_until("the VM has ended", || vms_with(4) == 0);
}

#[test]
fn without_a_kernel_no_command_runs_and_doctor_says_what_is_missing() {
    let settings = "[environments.default]\nisolation = \"vm\"\nvm.kernel = \"vmlinuz-gone\"";
    let server = Server::with(Fixture::new([]), settings);
    let request = asking(json!({"repos": [{"url": server.remote("shop").url}]}));
    let run = server.admin().wait(&server.admin().create(request));
    assert_eq!(run["status"], "ERROR");
    let doctor = server.cli(&["doctor", "--cloud"]).output().unwrap();
    assert!(!doctor.status.success());
    for said in [run.to_string(), String::from_utf8(doctor.stdout).unwrap()] {
        assert_contains(&said, "vmlinuz-gone: No such file");
    }
    server.wait_for_log("vmlinuz-gone: No such file");
}
