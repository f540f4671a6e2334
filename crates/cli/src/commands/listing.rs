//! Prints the items of a server's list, as a table or as JSON.

use serde_json::Value;

use crate::error::{CliError, delivered};
use crate::output::print_json;
use crate::reporter::Reporter;
use crate::terminal::{ACCENT, BOLD, Line, PLAIN, Screen};
use crate::view::table;

#[derive(clap::Args)]
pub(super) struct Listing {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

impl Listing {
    pub(super) fn print<const COLUMNS: usize>(
        &self,
        items: &Value,
        titles: [&str; COLUMNS],
        row: impl Fn(&Value) -> [String; COLUMNS],
    ) -> Result<(), CliError> {
        if self.json {
            return print_json(items);
        }
        let mut rows = vec![titles.map(|title| Line::of(BOLD, title))];
        for cells in items.as_array().into_iter().flatten().map(row) {
            let style = |column| if column == 0 { ACCENT } else { PLAIN };
            rows.push(std::array::from_fn(|column| Line::of(style(column), &cells[column])));
        }
        if rows.len() == 1 {
            Reporter::new(false).note("There are none.");
            return Ok(());
        }
        delivered(Screen::stdout().print(table(&rows)))
    }
}

/// A text or a list of texts; empty if it is absent.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

/// In the local time zone.
pub(super) fn time(value: &Value) -> String {
    let at = text(value).parse::<jiff::Timestamp>().ok();
    let local = at.map(|at| jiff::tz::TimeZone::system().to_datetime(at));
    local.map(|at| at.strftime("%F %T").to_string()).unwrap_or_default()
}
