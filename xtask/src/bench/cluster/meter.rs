//! The CPU time and memory of a process and all below it, from /proc.

use std::fs;

/// Linux gives CPU time in hundredths of a second on every machine.
const MS_A_TICK: f64 = 10.0;

/// With that of the children that have ended, if their parent waited for them.
pub(super) fn cpu_ms(root: u32) -> f64 {
    let ticks = family(root).into_iter().flat_map(|process| {
        let stat = read(process, "stat");
        let after_name = stat.rsplit_once(") ").unwrap_or_default().1;
        let times = after_name.split(' ').skip(11).take(4);
        times.filter_map(|time| time.parse::<f64>().ok()).collect::<Vec<_>>()
    });
    ticks.sum::<f64>() * MS_A_TICK
}

/// Shared pages are divided among those who share them.
pub(super) fn memory_mib(root: u32) -> f64 {
    let sizes = family(root).into_iter().filter_map(|process| {
        let sums = read(process, "smaps_rollup");
        sums.split_once("\nPss:")?.1.split_whitespace().next()?.parse::<f64>().ok()
    });
    sizes.sum::<f64>() / 1024.0
}

fn family(root: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{root}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok());
    let children: String = lists.collect();
    let children = children.split_whitespace().filter_map(|child| child.parse().ok());
    std::iter::once(root).chain(children.flat_map(family)).collect()
}

/// Empty if the process has just ended.
fn read(process: u32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default()
}
