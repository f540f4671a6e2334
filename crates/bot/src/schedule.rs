//! When a `cron` trigger fires. It keeps the zone, so that 09:00 stays 09:00 when clocks change.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use drover_protocol::Trigger;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::{Problem, Problems};

const PRESETS: [(&str, &str); 6] = [
    ("hourly", "0 * * * *"),
    ("daily", "0 0 * * *"),
    ("weekdays", "0 0 * * 1-5"),
    ("weekly", "0 0 * * 0"),
    ("monthly", "0 0 1 * *"),
    ("yearly", "0 0 1 1 *"),
];
const FORM: &str = "Write minute, hour, day, month and weekday, as in \"0 9 * * 1-5\", or one of \
                    hourly, daily, weekdays, weekly, monthly and yearly.";

#[derive(Clone, Debug)]
pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

impl Schedule {
    pub fn of(trigger: &Trigger) -> Result<Self, Problems> {
        match (cron(trigger.schedule.as_deref()), zone(trigger.timezone.as_deref())) {
            (Ok(cron), Ok(zone)) => Ok(Self { cron, zone }),
            (cron, zone) => Err(Problems(cron.err().into_iter().chain(zone.err()).collect())),
        }
    }

    /// A time that the clocks skip fires when they resume, and one that they repeat fires once.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let start = whole_second(time)?.to_zoned_datetime(self.zone.clone());
        Some(self.cron.find_next_occurrence(&start, false).ok()?.timestamp())
    }

    /// The latest tick that is not after `time`.
    pub fn last_until(&self, time: Timestamp) -> Option<Timestamp> {
        let start = whole_second(time)?.to_zoned_datetime(self.zone.clone());
        Some(self.cron.find_previous_occurrence(&start, true).ok()?.timestamp())
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }
}

fn whole_second(time: Timestamp) -> Option<Timestamp> {
    Timestamp::from_second(time.as_second()).ok()
}

fn cron(written: Option<&str>) -> Result<Cron, Problem> {
    let refuse = |message: String| Problem::new("schedule", message).with_help(FORM.to_owned());
    let written = written.ok_or_else(|| refuse("a `cron` trigger needs one".into()))?.trim();
    let name = written.trim_start_matches('@');
    let preset = PRESETS.iter().find(|(preset, _)| preset.eq_ignore_ascii_case(name));
    let parser = CronParser::builder()
        .seconds(Seconds::Optional)
        .year(Year::Disallowed)
        .sloppy_ranges(true)
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build();
    let cron = parser.parse(preset.map_or(written, |(_, line)| line)).map_err(|error| {
        refuse(format!("this is not a cron line: {}", error.to_string().trim_end_matches('.')))
    })?;
    let first =
        cron.find_next_occurrence(&Timestamp::now().to_zoned_datetime(TimeZone::UTC), false);
    first.map(|_| cron).map_err(|_| refuse("no day fits it".into()))
}

fn zone(written: Option<&str>) -> Result<TimeZone, Problem> {
    let Some(name) = written.map(str::trim).filter(|name| !name.eq_ignore_ascii_case("utc")) else {
        return Ok(TimeZone::UTC);
    };
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let help = match jiff::tz::db().is_definitively_empty() {
            true => "Install the `tzdata` package on the server.",
            false => "Use an IANA name, such as \"Europe/Berlin\".",
        };
        Problem::new("timezone", format!("there is no zone {name:?}")).with_help(help.to_owned())
    })
}
