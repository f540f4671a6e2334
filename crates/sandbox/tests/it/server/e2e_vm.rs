//! A server's sandboxes in VMs, under software emulation.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use drover_config::{Resources, VmSettings};
use drover_sandbox::{Machine, Sandbox, SandboxError, Spec, check_vm};

use super::{Host, KERNEL, UNLIMITED, emulated};
use crate::fixture::{self, ok, processes_with, until};

fn debians_kernel() -> PathBuf {
    let unpacked = PathBuf::from(std::env::var_os("DROVER_E2E_UNPACKED").unwrap());
    let mut files = fs::read_dir(unpacked.join("boot")).unwrap().flatten();
    files.find(|file| file.file_name().to_string_lossy().starts_with("vmlinuz-")).unwrap().path()
}

/// Runs the ordinary tests of that module again, with each of their sandboxes in a VM.
fn in_vms(module: &str) {
    let mut tests = Command::new("/proc/self/exe");
    tests.args([&format!("server::{module}::"), "--test-threads=1"]).env(KERNEL, debians_kernel());
    let output = tests.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && !report.contains(" 0 passed"), "{report}");
}

macro_rules! again_in_vms {
    ($($module:ident),*) => {$(
        #[test]
        #[ignore = "needs QEMU and Debian's kernel"]
        fn $module() {
            in_vms(stringify!($module));
        }
    )*};
}
again_in_vms!(brokered, companions, disks, limits, view);

#[tokio::test]
#[ignore = "needs QEMU and Debian's kernel"]
async fn a_guest_has_its_own_kernel_processors_and_memory_and_its_qemu_is_confined() {
    let (host, kernel) = (Host(fixture::Machine::below("/tmp")), debians_kernel());
    let resources = Resources { memory_bytes: Some(200 << 20), ..UNLIMITED };
    let settings = VmSettings { cpus: 3, ..emulated(kernel.clone()) };
    let spec = Spec::server(Machine { resources, ..host.own() }).vm(settings, &host.0.state);
    let sandbox = Sandbox::start(spec).await.unwrap();
    assert_eq!(sandbox.warnings(), [""; 0]);

    let version = ok(&sandbox, "uname -r").await;
    assert!(kernel.ends_with(format!("vmlinuz-{}", version.trim())), "{version}");
    assert_eq!(ok(&sandbox, "nproc").await, "3\n");
    let kilobytes = ok(&sandbox, "read _ total _ < /proc/meminfo; printf $total").await;
    assert!((200_000..600_000).contains(&kilobytes.parse::<u32>().unwrap()), "{kilobytes}");

    let [qemu] = processes_with("\0-smp\x003\0")[..] else { panic!("there is not one QEMU") };
    let devices = fs::read_to_string(format!("/proc/{qemu}/net/dev")).unwrap();
    assert_eq!(devices.matches(':').count(), 1, "{devices}");
    assert!(fs::metadata(format!("/proc/{qemu}/root/shares/live/workspace")).is_ok());
    assert!(fs::metadata(format!("/proc/{qemu}/root{}", host.0.state.display())).is_err());
    drop(sandbox);
    until("QEMU has ended", || processes_with("\0-smp\x003\0").is_empty()).await;
}

#[tokio::test]
#[ignore = "needs QEMU and Debian's kernel"]
async fn a_kernel_that_will_not_do_is_named() {
    let (host, debians) = (Host(fixture::Machine::below("/tmp")), debians_kernel());
    let broken = host.0.root.join("boot").join(debians.file_name().unwrap());
    let refusal = async || {
        let spec = host.spec().vm(emulated(broken.clone()), &host.0.state);
        let error = Sandbox::start(spec).await.unwrap_err();
        assert!(matches!(error, SandboxError::Vm(_)), "{error}");
        error.to_string()
    };
    assert!(refusal().await.contains("cannot read"));
    host.0.put(&broken, "no kernel");
    let error = check_vm(&emulated(broken.clone())).unwrap_err().to_string();
    assert!(error.contains("has no modules"), "{error}");
    host.0.host(&format!("ln -s {}/lib ..", debians.ancestors().nth(2).unwrap().display()));
    let error = refusal().await;
    assert!(error.contains("it ended while it booted. Its console ended:\nqemu"), "{error}");
}
