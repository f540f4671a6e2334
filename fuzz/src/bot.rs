//! A bot's folder, with its schedules and filters.

use std::fs;
use std::path::Path;

use drover_bot::{Bot, CRON, Filters, Problems, Schedule};
use jiff::Timestamp;

use crate::parts;
use crate::settings::CONFIG;

pub(crate) fn bot(input: &[u8]) {
    let [settings, instructions] = parts(input);
    let scratch = tempfile::tempdir().expect("a folder");
    let project = scratch.path().join("sample");
    let bot = match load(&project, &settings, &instructions) {
        Ok(bot) => bot,
        Err(problems) => return drop(problems.to_string()),
    };
    let again = load(&project, &bot.settings_text(), &bot.instructions);
    assert_eq!(again.expect("what it writes, it reads").spec, bot.spec);

    if bot.check(&CONFIG).is_err() {
        return;
    }
    for trigger in &bot.spec.triggers {
        Filters::of(trigger).expect("filters that were checked");
        if trigger.on == CRON {
            ticks(&Schedule::of(trigger).expect("a schedule that was checked"));
        }
    }
}

fn load(project: &Path, settings: &str, instructions: &str) -> Result<Bot, Problems> {
    let files = [("bot/agent.toml", settings), ("bot/instructions.md", instructions)];
    fs::create_dir_all(project.join("bot")).expect("room for a folder");
    for (path, text) in files {
        fs::write(project.join(path), text).expect("room for a file");
    }
    Bot::load(project)
}

fn ticks(schedule: &Schedule) {
    // Clocks change in Europe within the next hour.
    let mut last: Timestamp = "2027-03-28T00:30:00Z".parse().expect("a time");
    for _ in 0..4 {
        let Some(next) = schedule.next_after(last) else { return };
        assert!(next > last, "{next} follows {last}");
        assert_eq!(schedule.last_until(next), Some(next));
        last = next;
    }
}
