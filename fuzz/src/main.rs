//! Every fuzz target in one binary. `DROVER_FUZZ` names the one to run.

#![no_main]
#![expect(clippy::expect_used, reason = "a panic is how a target reports")]

mod bot;
mod common;
mod dashboard;
mod delivery;
mod gate;
mod mcp;
mod project;
mod reply;
mod secret;
mod settings;
mod slack;
mod stand_ins;
mod text;
mod tools;
mod trackers;

use std::sync::LazyLock;

use self::stand_ins::{ServiceError, error, lock};

type Target = fn(&[u8]);

const TARGETS: &[(&str, Target)] = &[
    ("bot", bot::bot),
    ("config", settings::config),
    ("delivery", delivery::delivery),
    ("edit", tools::edit),
    ("page", dashboard::page),
    ("patch", tools::patch),
    ("pattern", text::pattern),
    ("project", project::project),
    ("quoting", gate::quoting),
    ("remember", settings::remember),
    ("reply", reply::reply),
    ("schema", mcp::schema),
    ("secret", secret::secret),
    ("shell", gate::shell),
    ("slack", slack::slack),
    ("tag", common::tag),
    ("text", text::text),
    ("tracker", trackers::tracker),
];

static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("DROVER_FUZZ").unwrap_or_default();
    let found = TARGETS.iter().find(|(name, _)| *name == wanted);
    found.map(|(_, target)| *target).unwrap_or_else(|| {
        let names: Vec<_> = TARGETS.iter().map(|(name, _)| *name).collect();
        eprintln!("Set DROVER_FUZZ to one of: {}.", names.join(", "));
        std::process::exit(2)
    })
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&CHOSEN), |input: &[u8]| CHOSEN(input));

/// Parts the texts of one input, in a way that a seed can be read and written in any editor.
const SEPARATOR: &str = "\n====\n";

/// The texts of an input. Those that it lacks are empty.
fn parts<const N: usize>(input: &[u8]) -> [String; N] {
    let text = String::from_utf8_lossy(input);
    let mut parts = text.splitn(N, SEPARATOR);
    std::array::from_fn(|_| parts.next().unwrap_or_default().to_owned())
}
