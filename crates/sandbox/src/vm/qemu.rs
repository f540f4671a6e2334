//! QEMU's command line.

use std::fs::File;
use std::path::{Path, PathBuf};

use drover_config::VmSettings;
use rustix::process;

use super::initramfs::Initramfs;
use crate::plan::server::guest::{EXPORTED, Share};
use crate::{Command, wire};

pub(super) const KERNEL: &str = "/boot/kernel";
pub(super) const INITRAMFS: &str = "/boot/initramfs";
pub(super) const KVM: &str = "/dev/kvm";
/// A sandbox shows only the system's folders.
const PLACES: [&str; 2] = ["/usr/local/bin/qemu-system-x86_64", "/usr/bin/qemu-system-x86_64"];
/// For a run that has no limit.
const USUAL_MEMORY: u64 = 8 << 30;
const KERNELS_MEMORY: u64 = 192 << 20;

pub(super) struct Qemu {
    program: PathBuf,
    pub(super) has_kvm: bool,
    cpus: u8,
}

impl Qemu {
    /// The error says what is missing.
    pub(super) fn find(settings: &VmSettings) -> Result<Self, String> {
        if !cfg!(target_arch = "x86_64") {
            return Err("QEMU's microvm is for x86-64 alone".into());
        }
        let program = PLACES.into_iter().map(Path::new).find(|program| program.exists());
        let program =
            program.ok_or("qemu-system-x86_64 is in neither /usr/bin nor /usr/local/bin")?;
        let has_kvm =
            settings.may_use_kvm && File::options().read(true).write(true).open(KVM).is_ok();
        Ok(Self { program: program.into(), has_kvm, cpus: settings.cpus })
    }

    /// The guest's line to the host is its input and output, and the console its standard error.
    pub(super) fn command(&self, initramfs: &Initramfs, memory_limit: Option<u64>) -> Command {
        // The kernel takes a share for its tables, and holds the initramfs twice as it unpacks it.
        let memory = memory_limit.unwrap_or(USUAL_MEMORY);
        let memory = memory.saturating_add(memory / 32 + KERNELS_MEMORY + 2 * initramfs.size);
        let [accelerator, cpu] =
            if self.has_kvm { ["kvm", "host"] } else { ["tcg,tb-size=256", "max,la57=off"] };
        let mut command = Command::new(&self.program)
            .args(["-machine", "microvm,rtc=on", "-accel", accelerator, "-cpu", cpu])
            .args(["-smp", &self.cpus.to_string(), "-m", &format!("{}M", memory >> 20)])
            .args(["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"])
            .args(["-kernel", KERNEL, "-initrd", INITRAMFS])
            .args(["-append", &self.kernel_options(initramfs), "-serial", "file:/dev/stderr"])
            .args(["-chardev", "stdio,id=host,signal=off", "-device", "virtio-serial-device"])
            .args(["-device", "virtserialport,chardev=host,nr=1"]);
        for tag in Share::ALL.map(Share::tag) {
            let options = "security_model=none,multidevs=remap";
            command = command
                .args(["-fsdev", &format!("local,id={tag},path={EXPORTED}/{tag},{options}")])
                .args(["-device", &format!("virtio-9p-device,fsdev={tag},mount_tag={tag}")]);
        }
        command
    }

    fn kernel_options(&self, initramfs: &Initramfs) -> String {
        // With these and `-no-reboot`, QEMU ends whenever the guest does.
        let ending = "panic=-1 reboot=t";
        let quiet = "console=ttyS0 loglevel=1 edd=off cryptomgr.notests";
        let clock = if self.has_kvm { String::new() } else { emulated_clock() };
        let libraries = std::env::join_paths(&initramfs.library_folders).unwrap_or_default();
        format!(
            "{ending} {quiet} {clock} LD_LIBRARY_PATH=\"{}\" -- {} {} {} {}",
            libraries.display(),
            wire::HELPER_ARGUMENT,
            super::GUEST_ARGUMENT,
            process::geteuid().as_raw(),
            process::getegid().as_raw(),
        )
    }
}

/// An emulated guest counts the host's cycles. It cannot measure their rate if the host is busy,
/// and then hangs.
#[cfg(target_arch = "x86_64")]
fn emulated_clock() -> String {
    use std::time::{Duration, Instant};

    static KILOHERTZ: std::sync::LazyLock<u128> = std::sync::LazyLock::new(|| {
        // SAFETY: every x86-64 processor has the instruction, which touches no memory.
        let read = || (Instant::now(), unsafe { std::arch::x86_64::_rdtsc() });
        let mut rates = [(); 3].map(|()| {
            let (began, first) = read();
            std::thread::sleep(Duration::from_millis(10));
            let (ended, last) = read();
            u128::from(last.wrapping_sub(first)) * 1_000_000 / (ended - began).as_nanos()
        });
        rates.sort_unstable();
        rates[1]
    });
    format!("tsc_early_khz={} tsc=reliable no_timer_check", *KILOHERTZ)
}

#[cfg(not(target_arch = "x86_64"))]
fn emulated_clock() -> String {
    String::new()
}
