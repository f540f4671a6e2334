//! An event as text. Local variables, a request's headers and body, and the user are left out:
//! they hold people's data and secrets.

use std::fmt::Write;

use serde_json::Value;

use crate::common::text::clip;
use crate::trackers::issue::one_line;
use crate::trackers::{filled, items, text};

const MOST_EXCEPTIONS: usize = 5;
const MOST_FRAMES: usize = 40;
const MOST_BREADCRUMBS: usize = 15;
const MOST_TAGS: usize = 30;
/// Shown on each side of a line of the application's own.
const CONTEXT_LINES: u64 = 2;
const LONGEST: usize = 30_000;

pub(super) fn describe(event: &Value) -> String {
    let mut out = format!("Its latest event, at {}:", line(&event["dateCreated"]));
    let tags = items(&event["tags"]).iter().filter(|tag| !text(&tag["key"]).starts_with("user"));
    for tag in tags.filter(|tag| tag["key"] != "url").take(MOST_TAGS) {
        let _ = write!(out, "\n  {}: {}", line(&tag["key"]), line(&tag["value"]));
    }
    for entry in items(&event["entries"]) {
        let (data, values) = (&entry["data"], items(&entry["data"]["values"]));
        match entry["type"].as_str().unwrap_or_default() {
            "message" => _ = write!(out, "\nMessage: {}", line(&data["formatted"])),
            "request" => {
                let url = line(&data["url"]);
                let path = url.split('?').next().unwrap_or_default();
                let _ = write!(out, "\nRequest: {} {path}", line(&data["method"]));
            }
            // The last was raised, and each before it caused the next.
            "exception" => {
                for (index, it) in values.iter().rev().take(MOST_EXCEPTIONS).enumerate() {
                    let word = if index == 0 { "Exception" } else { "Caused by" };
                    let _ = write!(out, "\n{word}: {}: {}", line(&it["type"]), line(&it["value"]));
                    frames(&mut out, &it["stacktrace"]);
                }
            }
            "stacktrace" => {
                out += "\nStack trace:";
                frames(&mut out, data);
            }
            "threads" => {
                let crashed =
                    values.iter().find(|it| it["crashed"] == true || it["current"] == true);
                if let Some(thread) = crashed.filter(|it| it["stacktrace"].is_object()) {
                    let _ = write!(out, "\nThread {}:", line(&thread["name"]));
                    frames(&mut out, &thread["stacktrace"]);
                }
            }
            "breadcrumbs" => {
                out += "\nWhat happened before, the latest last:";
                for it in &values[values.len().saturating_sub(MOST_BREADCRUMBS)..] {
                    let _ = write!(out, "\n  {}: {}", line(&it["category"]), line(&it["message"]));
                }
            }
            _ => {}
        }
    }
    clip(&out, LONGEST)
}

/// The innermost first. Of a deep stack, the application's own frames are kept before others.
fn frames(out: &mut String, trace: &Value) {
    let all = items(&trace["frames"]);
    let mut shown: Vec<_> = all.iter().rev().enumerate().collect();
    shown
        .sort_by_key(|&(depth, frame)| (depth >= MOST_FRAMES / 4 && frame["inApp"] != true, depth));
    shown.truncate(MOST_FRAMES);
    shown.sort_by_key(|&(depth, _)| depth);
    for (_, frame) in &shown {
        let file = ["filename", "absPath", "module"].iter().find_map(|key| filled(&frame[key]));
        let (file, function) = (one_line(&file.unwrap_or_default()), line(&frame["function"]));
        let number = frame["lineNo"].as_u64();
        let at = number.map(|number| format!(":{number}")).unwrap_or_default();
        let _ = write!(out, "\n  at {function} ({file}{at})");
        for pair in items(&frame["context"]).iter().filter(|_| frame["inApp"] == true) {
            let Some((here, number)) = pair[0].as_u64().zip(number) else { continue };
            if here.abs_diff(number) <= CONTEXT_LINES {
                let sign = if here == number { '>' } else { ' ' };
                let _ = write!(out, "\n    {sign} {here} | {}", clip(&line(&pair[1]), 200));
            }
        }
    }
    if all.len() > shown.len() {
        let _ = write!(out, "\n  [{} frames are left out]", all.len() - shown.len());
    }
}

fn line(value: &Value) -> String {
    one_line(&text(value))
}
