//! Usage as a file for spreadsheets.

use drover_store::UsageRow;

/// The mark at its start is how a spreadsheet knows that it is UTF-8.
const HEADING: &str = "\u{feff}day,user,bot,source,model,runs,finished_runs,failed_runs,\
                       input_tokens,cache_read_tokens,cache_write_tokens,output_tokens,\
                       reasoning_tokens,cost_usd,unpriced_calls\r\n";

pub(super) fn write(rows: &[UsageRow]) -> String {
    let lines = rows.iter().map(|row| {
        let UsageRow { day, usage, cost_usd, unpriced_calls, .. } = row;
        let texts = [&row.user, row.bot.as_deref().unwrap_or_default(), &row.source, &row.model];
        let counts = [
            row.runs,
            row.finished_runs,
            row.failed_runs,
            usage.input_tokens,
            usage.cache_read_tokens,
            usage.cache_write_tokens,
            usage.output_tokens,
            usage.reasoning_tokens,
        ];
        let (texts, counts) =
            (texts.map(text).join(","), counts.map(|it| it.to_string()).join(","));
        format!("{day},{texts},{counts},{cost_usd:.6},{unpriced_calls}\r\n")
    });
    std::iter::once(HEADING.to_owned()).chain(lines).collect()
}

/// Even between quotes, a spreadsheet runs what starts like a formula and rewrites what reads as a
/// number, a date or a truth value. An apostrophe keeps such a cell text.
fn text(value: &str) -> String {
    const MONTHS: [&str; 12] =
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let lower = value.to_lowercase();
    let has_month = MONTHS.iter().any(|month| lower.starts_with(month));
    let is_date = has_month && lower.ends_with(|it: char| it.is_ascii_digit());
    let is_word = value.chars().next().is_none_or(char::is_alphabetic);
    let is_plain = is_word && !is_date && !matches!(&*lower, "true" | "false");
    // Where the locale's separator is a semicolon, one starts a cell in spite of the quotes.
    let value = value.replace('"', "\"\"").replace(';', ";'");
    format!("\"{}{value}\"", if is_plain { "" } else { "'" })
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_stays_text() {
        for (value, cell) in [
            ("", r#""""#),
            ("mary", r#""mary""#),
            ("é, \"a\"\nb", "\"é, \"\"a\"\"\nb\""),
            ("=1+1", r#""'=1+1""#),
            ("\t@x", "\"'\t@x\""),
            ("＝1", r#""'＝1""#),
            ("a/b;=1+1", r#""a/b;'=1+1""#),
            ("007", r#""'007""#),
            ("dec-1", r#""'dec-1""#),
            ("TRUE", r#""'TRUE""#),
        ] {
            assert_eq!(super::text(value), cell);
        }
    }
}
