//! The commands, flags and values that the help shows, and the exit statuses.

use drover_testkit::Step;
use rustix::process::Signal;
use serde_json::json;

use super::{Items, pin};
use crate::help::reference;
use crate::support::Fixture;

#[test]
fn commands_and_flags() {
    let (mut items, mut command, mut subject) = (Items::new(), "", String::new());
    let reference = reference(&Fixture::new([]), &[]);
    for line in reference.lines() {
        if let Some(heading) = line.strip_prefix("### ") {
            command = heading.trim_matches('`');
            items.insert(command.to_owned());
            continue;
        }
        // A description begins after two spaces, or further in on a line of its own.
        let (names, indent) = (line.trim_start(), line.len() - line.trim_start().len());
        if [2, 6].contains(&indent) && names.starts_with(['-', '<', '[']) {
            let names = names.split("  ").next().unwrap();
            let flags = names.split([' ', ',', '[']).filter(|it| it.starts_with('-'));
            let flags: Vec<_> = flags.map(|flag| format!("{command} {flag}")).collect();
            subject = flags.last().cloned().unwrap_or_else(|| command.to_owned());
            items.extend(
                flags.into_iter().filter(|it| !it.ends_with(" -h") && !it.ends_with("-help")),
            );
        }
        let listed = line.split_once("[possible values: ").and_then(|it| it.1.split_once(']'));
        let described =
            names.strip_prefix("- ").filter(|_| indent > 6).and_then(|it| it.split(':').next());
        let values = listed.into_iter().flat_map(|it| it.0.split(", ")).chain(described);
        items.extend(values.map(|value| format!("{subject} = {value}")));
    }
    pin("commands", &items);
}

#[test]
fn exit_statuses() {
    let refusal = Step::error(400, json!({"error": {"message": "No."}}));
    let fixture = Fixture::new([Step::text("Yes."), refusal, Step::hang()]);
    let (done, failed) = (fixture.run(&["go"]), fixture.run(&["go"]));
    let waiting = fixture.spawn(&["go"]);
    fixture.model.wait_for_requests(3);
    waiting.signal(Signal::INT);
    let cases = [
        ("done", done),
        ("the run failed", failed),
        ("interrupted", waiting.wait()),
        ("wrong usage", fixture.run(&["--no-such-flag"])),
        ("wrong configuration", fixture.run(&["--model", "nowhere/none", "go"])),
    ];
    pin("exit_statuses", &cases.map(|(case, it)| format!("{} {case}", it.code.unwrap())).into());
}
