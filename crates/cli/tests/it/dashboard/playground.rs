//! The playground of `drover dev`, with a bot that needs no Node.

use drover_testkit::Step;
use serde_json::json;

use super::Visitor;
use super::visitor::between;
use crate::support::{Client, Fixture, Server, assert_contains, wait_until};

const EVALS: &str = "/playground/evals";
const CASES: &str = r#"
[[cases]]
id = "greets"
send = "Hello"
expect = [{ succeeded = true }]

[[cases]]
id = "looks"
description = "It <em>looks</em> first"
send = "When is <b>high tide</b>?"
expect = [{ succeeded = true }, { called_tool = "grep" }]
"#;

/// `drover dev` on a bot with a skill, a schedule, two evals, and `files` in its project.
pub(super) fn develop(fixture: Fixture, files: &[(&str, &str)]) -> Server {
    let usual = [
        ("bot/instructions.md", "You know the **tides**. <script>"),
        ("bot/skills/tides.md", "---\ndescription: About <tides>\n---\nThey turn.\n"),
        ("bot/schedules/morning.md", "---\ncron: 0 7 * * *\n---\nWrite the forecast.\n"),
        ("evals/tide.eval.toml", CASES),
    ];
    for (path, text) in usual.iter().chain(files) {
        fixture.write(format!("helper/{path}"), text);
    }
    let mut server = Server::stopped(fixture, "");
    let mut command = server.command(&["dev", "--listen", "0", "--dir"]);
    command.arg(server.repo.join("helper"));
    server.launch(command);
    server
}

/// The page, once it has `text`.
#[track_caller]
pub(super) fn once_it_says(visitor: &Visitor, path: &str, text: &str) -> String {
    let mut html = String::new();
    wait_until(&format!("{path} says {text:?}"), || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        html = visitor.page(path);
        html.contains(text)
    });
    html
}

#[test]
fn a_chat_goes_on_in_its_session_and_a_form_sent_twice_opens_one() {
    let server = develop(Fixture::new([Step::text("At noon."), Step::text("At six.")]), &[]);
    server.process().wait_for_stderr(&format!("The playground is at {}/playground", server.url));
    let visitor = Visitor::anonymous(&server);
    assert_eq!(visitor.get("/").location(), "/playground");
    visitor.post("/playground", &[("message", " "), ("dry_run", "true")]).refuses(400, "message");

    let first = [("message", "High <tide>?"), ("dry_run", "true"), ("once", "1")];
    let session = visitor.post("/playground", &first).location();
    assert_eq!(visitor.post("/playground", &first).location(), session);
    assert_contains(&once_it_says(&visitor, &session, "Follow up"), "At noon.");
    visitor.post(&session, &[("message", "")]).refuses(400, "message");
    assert_eq!(visitor.post(&session, &[("message", "And low?")]).location(), session);
    once_it_says(&visitor, &session, "At six.");
    assert_contains(&visitor.page("/playground"), "High &#60;tide&#62;?");

    let api = Client::new(&server.url);
    let sessions = api.get("/bots/helper/v1/sessions").is(200)["sessions"].take();
    assert_eq!((sessions.as_array().unwrap().len(), &sessions[0]["dryRun"]), (1, &json!(true)));
    let opened = api.post("/bots/helper/v1/session", json!({"message": "By the API"})).is(200);
    let page = opened["playgroundUrl"].as_str().unwrap().strip_prefix(&server.url).unwrap();
    assert!(page.starts_with("/playground/sessions/"), "{page}");
    assert_contains(&visitor.page(page), "By the API");
    visitor.get("/playground/sessions/bc-none").html(404);
}

#[test]
fn what_was_discovered_follows_reloads_and_outlives_a_broken_one() {
    const PAGE: &str = "/playground/discovered";
    let server = develop(Fixture::new([]), &[]);
    let visitor = Visitor::anonymous(&server);
    let html = visitor.page(PAGE);
    for wanted in ["<strong>tides</strong>", "About &#60;tides&#62;", "bot/schedules/morning.md"] {
        assert_contains(&html, wanted);
    }
    assert!(!html.contains("<script>"));

    server.write("helper/bot/agent.toml", "timeout = [");
    let html = once_it_says(&visitor, PAGE, "The reload failed.");
    assert_contains(&html, "agent.toml");
    assert_contains(&html, "<strong>tides</strong>");

    server.write("helper/bot/tools/notes.txt", "No tool.");
    server.write("helper/bot/agent.toml", "description = 'Mended'");
    let html = once_it_says(&visitor, PAGE, "Mended");
    assert_contains(&once_it_says(&visitor, PAGE, "1 warning"), "notes.txt");
    assert!(!visitor.page(PAGE).contains("The reload failed."), "{html}");
    assert_contains(&visitor.page("/playground/tools"), "No tools of its own");
    visitor.post("/playground/tools/absent", &[("input", "{}")]).html(404);
}

#[test]
fn a_fired_schedule_leads_to_its_session() {
    let server = develop(Fixture::new([Step::text("Calm all day.")]), &[]);
    let visitor = Visitor::anonymous(&server);
    assert_contains(&visitor.page("/playground/schedules"), "0 7 * * *");
    let session = visitor.post("/playground/schedules/morning", &[]).location();
    assert_contains(&once_it_says(&visitor, &session, "Calm all day."), "Write the forecast.");
    visitor.post("/playground/schedules/evening", &[]).html(404);
}

#[test]
fn a_failed_eval_has_its_transcript_beside_what_was_expected() {
    let server = develop(Fixture::new([Step::shell("echo $((6 * 7))"), Step::text("Noon.")]), &[]);
    let visitor = Visitor::anonymous(&server);
    assert_contains(&visitor.page(EVALS), "It &#60;em&#62;looks");
    let one = visitor.post(EVALS, &[("case", "tide/looks")]).location();
    assert_contains(&once_it_says(&visitor, &one, "Run again"), "0 of 1 passed");
    let html = visitor.page(&format!("{one}/cases/0"));
    let expected = between(&html, "<h2 id=\"expected\">", "</section>");
    assert_contains(between(expected, "called_tool", "</li>"), "Missed");
    let transcript = between(&html, "aria-label=\"Transcript\"", "</section>");
    for wanted in ["When is &#60;b&#62;high tide", "42", "Noon."] {
        assert_contains(transcript, wanted);
    }
    visitor.get(&format!("{one}/cases/1")).html(404);

    let all = visitor.post(EVALS, &[]).location();
    assert_contains(&once_it_says(&visitor, &all, "Run again"), "1 of 2 passed");
    assert_contains(&visitor.post(EVALS, &[("case", "gone")]).html(400), "No eval matches");
    server.write("helper/evals/tide.eval.toml", "send = ");
    assert_contains(&visitor.page(EVALS), "The evals cannot be read.");
}

#[test]
fn evals_that_run_keep_others_out_until_they_are_cancelled() {
    let server = develop(Fixture::new([Step::hang()]), &[]);
    let visitor = Visitor::anonymous(&server);
    let run = visitor.post(EVALS, &[("case", "tide/greets")]).location();
    server.model.wait_for_requests(1);
    assert_contains(&visitor.page(&run), "Pending");
    assert_contains(&visitor.post(EVALS, &[]).html(409), "running already");
    visitor.post(&format!("{run}/cancel"), &[]).is(303);
    assert_contains(&once_it_says(&visitor, &run, "Cancelled"), "Not run");
}

#[test]
fn it_is_only_for_those_who_manage_the_bot_of_a_development_server() {
    let server = develop(Fixture::new([]), &[]);
    Visitor::anonymous(&server)
        .post("/settings/users", &[("name", "ann"), ("role", "member")])
        .is(303);
    let made =
        Visitor::anonymous(&server).post("/settings/keys", &[("user", "ann"), ("name", "a")]);
    let key = between(&made.text, "class=\"copyable\"><code>", "<");
    let member = Visitor::anonymous(&server).with("x-forwarded-for", "192.0.2.1");
    assert!(member.get("/playground").location().starts_with("/sign-in"));
    member.send("/sign-in", &[("key", key)]).is(303);
    for path in ["", "/discovered", "/tools", "/schedules", "/evals", "/evals/a", "/live"] {
        member.get(&format!("/playground{path}")).html(403);
    }
    for path in ["", "/sessions/a", "/tools/a", "/schedules/morning", "/evals", "/evals/a/cancel"] {
        member.post(&format!("/playground{path}"), &[("message", "Hi")]).html(403);
    }

    let admin = Server::start(Fixture::new([]));
    for path in ["/playground", "/playground/live", "/demo"] {
        Visitor::admin(&admin).get(path).html(404);
    }
}
