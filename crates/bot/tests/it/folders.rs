use std::fs;
use std::path::Path;

use drover_bot::Bot;
use serde_json::json;

fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

#[test]
fn a_bot_is_named_after_its_package_or_else_its_folder() {
    let scratch = tempfile::tempdir().unwrap();
    let project = scratch.path().join("My reviewer.v2");
    write(project.join("bot/instructions.md"), "Review.");
    let names =
        || ["", "bot", "bot/", "bot/..", "."].map(|it| Bot::load(&project.join(it)).unwrap().name);
    assert_eq!(names(), ["My-reviewer-v2"; 5]);
    write(project.join("package.json"), "\u{feff}{\"name\": \"@acme/reviewer\"}");
    assert_eq!(names(), ["reviewer"; 5]);
}

#[test]
fn what_is_exported_is_read_back_the_same() {
    let fields = json!({
        "description": "Quotes \" and ''' and\na line", "tools": [], "allow_approvals": true,
        "mcp_servers": {"a.b": {"url": "https://h.test/mcp", "headers": {"X": "y"}, "timeout": 5}},
        "budget": {"run_usd": 0.1, "day_tokens": 9}, "repos": ["acme/shop"],
        "triggers": [{"on": "github.check_completed", "when": {"name": ["ci"]}}, {"on": "webhook"}],
    });
    let spec = drover_bot::read_spec(fields.as_object().unwrap().clone()).unwrap();
    let bot = Bot {
        name: "exported".into(),
        instructions: "# Täsk\n\nDo it.".into(),
        spec,
        ..Bot::default()
    };
    let scratch = tempfile::tempdir().unwrap();
    bot.export(scratch.path()).unwrap();
    assert_eq!(Bot::load(scratch.path()).unwrap(), bot);
    assert!(bot.export(scratch.path()).is_err());
}

#[test]
fn any_editors_files_give_the_same_bot() {
    let scratch = tempfile::tempdir().unwrap();
    let load = |encode: fn(&str) -> Vec<u8>| {
        write(scratch.path().join("instructions.md"), encode("Grüße.\nBye.\n"));
        write(scratch.path().join("agent.toml"), encode("[[triggers]]\non = \"webhook\"\n"));
        Bot::load(scratch.path()).unwrap()
    };
    let plain = load(|text| text.into());
    assert_eq!(load(|text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into()), plain);
    assert_eq!(
        load(|text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        plain
    );
}

#[test]
fn a_slip_is_named_by_line_with_its_cure_and_without_its_value() {
    let scratch = tempfile::tempdir().unwrap();
    write(scratch.path().join("instructions.md"), "Go.");
    for (text, wanted) in [
        (
            "\nextra_tool = []",
            ":2: `extra_tool`: there is no such key. Did you mean `extra_tools`?",
        ),
        ("repos = \"hunter2\"", ":1: `repos`: its value cannot be used. Set it to a list of texts"),
        ("model = [\"hunter2\"]", "Set it to one text in quotes"),
        (
            "[[triggers]]\non = \"cron\"\nrepos = []",
            ":3: `triggers[0].repos`: there is no such key. Move it above",
        ),
        ("[[triggers]]\nbusy = \"hunter2\"", "Set it to one of `queue`, `steer`, `supersede`"),
        ("[triggers]\non = \"cron\"", ":1: `triggers`: it must be a list of tables"),
        ("budget = 5", "`budget`: it must be a table. Its keys are run_usd"),
        ("[budget]\nrun_usd = nan", ":2: `budget.run_usd`: its value cannot be used"),
        ("model = \"a\"\nbranch = “hunter2”", ":2: not valid TOML"),
    ] {
        write(scratch.path().join("agent.toml"), text);
        let said = Bot::load(scratch.path()).unwrap_err().to_string();
        assert!(said.contains(wanted) && !said.contains("hunter2"), "{said}");
    }
}
