//! Turns the API's keys, reasons and diffs into what a page shows.

use askama::Template;

use super::{Html, show};

/// `pull_request` becomes "Pull request".
pub(super) fn label(key: &str) -> String {
    match key {
        "github" => "GitHub".to_owned(),
        "gitlab" => "GitLab".to_owned(),
        "pagerduty" => "PagerDuty".to_owned(),
        _ => capitalised(&key.replace('_', " ")),
    }
}

fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// A reason or a warning as a sentence.
pub(super) fn sentence(text: impl AsRef<str>) -> Html {
    match text.as_ref().trim() {
        "" => Html::default(),
        text => show::message(show::explained(text, None)),
    }
}

#[derive(Template)]
#[template(
    ext = "html",
    source = "<div class=\"diff changes\">{% for (class, line) in lines %}\
              <div class=\"{{ class }}\">{{ line }}</div>{% endfor %}</div>"
)]
struct Changes<'a> {
    lines: Vec<(&'static str, &'a str)>,
}

/// A unified diff of one file or several.
pub(super) fn changes(diff: &str) -> Html {
    let (mut lines, mut rest) = (Vec::new(), diff.lines().peekable());
    while let Some(line) = rest.next() {
        let is_header = |next: &&str| line.starts_with("--- a/") && next.starts_with("+++ b/");
        lines.push(match (rest.next_if(is_header), line.chars().next()) {
            (Some(next), _) => ("file", next.trim_start_matches("+++ b/")),
            (_, Some('+')) => ("add", line),
            (_, Some('-')) => ("del", line),
            (_, Some('@')) => ("hunk", line),
            _ => ("", line),
        });
    }
    Html::of(&Changes { lines }).unwrap_or_default()
}
