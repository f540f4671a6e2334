//! What /proc says about memory.

use std::fs;

use anyhow::Result;

/// All that grows with processes, but for the cache of files that they share.
const KINDS: [&str; 7] =
    ["AnonPages:", "Shmem:", "Slab:", "KernelStack:", "PageTables:", "Percpu:", "SecPageTables:"];

/// Of a process and its descendants, in MiB.
#[derive(Default)]
pub(super) struct Memory {
    /// Each page is divided among the processes that share it, and so counts once.
    pub proportional: f64,
    /// The sum of each one's highest resident size, in which shared pages count again and again.
    pub peaks: f64,
}

impl Memory {
    /// Keeps the higher of what it has and what there is now.
    pub(super) fn watch(&mut self, pid: u32) {
        let tree = tree(pid);
        let sum = |file, label| tree.iter().filter_map(|&pid| mib(pid, file, label)).sum::<f64>();
        self.proportional = self.proportional.max(sum("smaps_rollup", "Pss:"));
        self.peaks = self.peaks.max(sum("status", "VmHWM:"));
    }
}

/// In MiB. The scripted model's threads are in it too.
pub(super) fn of_machine() -> Result<f64> {
    let info = fs::read_to_string("/proc/meminfo")?;
    let sizes = info.lines().filter_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|kind| KINDS.contains(kind))?;
        words.next()?.parse::<f64>().ok()
    });
    Ok(sizes.sum::<f64>() / 1024.0)
}

/// One line of a file in /proc. `None` if the process has ended.
fn mib(pid: u32, file: &str, label: &str) -> Option<f64> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
    let size = text.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix("kB"))?;
    Some(size.trim().parse::<f64>().ok()? / 1024.0)
}

/// A child that has yet to leave its parent's memory, between `vfork` and `exec`, is left out.
fn tree(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut all = vec![pid];
    for thread in threads.map(|thread| thread.path()) {
        let children = fs::read_to_string(thread.join("children")).unwrap_or_default();
        let sizes = |pid| fs::read_to_string(format!("/proc/{pid}/statm")).ok();
        let children = children.split_whitespace().filter_map(|child| child.parse().ok());
        all.extend(children.filter(|&child| sizes(child) != sizes(pid)).flat_map(tree));
    }
    all
}
