use drover_bot::Filters;
use serde_json::{Value, json};

use crate::trigger;

#[track_caller]
fn passes(filters: Value, activity: Value) -> bool {
    let activity = serde_json::from_value(activity).unwrap();
    Filters::of(&trigger(filters)).unwrap().mismatch(&activity).is_none()
}

#[test]
fn a_path_is_a_glob_or_a_folder_and_can_be_left_out() {
    for (globs, path, wanted) in [
        (json!(["src/**/*.rs"]), "src/a/b.rs", true),
        (json!(["*.md"]), "docs/a.md", false),
        (json!(["docs/"]), "docs/a/b.md", true),
        (json!(["./docs"]), "docs-old/a.md", false),
        (json!(["!docs"]), "docs/a.md", false),
        (json!(["!docs"]), "src/a.rs", true),
        (json!(["src", "!**/*.snap"]), "src/a.snap", false),
    ] {
        let passed = passes(json!({ "paths": globs }), json!({ "paths": [path] }));
        assert_eq!(passed, wanted, "{globs} on {path}");
    }
}

#[test]
fn every_filter_must_hold_and_what_is_unknown_does_not() {
    let activity = json!({
        "text": "Prod is DOWN since 12:00",
        "actor": {"id": "U1", "name": "Alice", "standing": "member"},
        "place": {"id": "C1", "name": "#eng"},
        "pull_request": {"base_branch": "release/2", "head_branch": "fix/a"},
        "labels": ["Bug"],
        "facts": {"emoji": "eyes"},
    });
    let all = json!({
        "channels": ["#ops", "#Eng"], "authors": ["@alice"], "labels": ["bug"],
        "base": ["release/*"], "branches": ["fix/**"], "keywords": ["down"], "regex": r"\d\d:\d\d",
        "when": {"emoji": [":eyes:"]},
    });
    assert!(passes(all.clone(), activity.clone()));
    for (key, value) in all.as_object().unwrap() {
        assert!(!passes(json!({ key: value }), json!({})), "{key}");
        let mut other = all.clone();
        other[key] = match key.as_str() {
            "regex" => json!("^down"),
            "when" => json!({"emoji": ["fire"]}),
            _ => json!(["other"]),
        };
        assert!(!passes(other, activity.clone()), "{key}");
    }
}
