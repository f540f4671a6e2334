//! Deploying and developing bots that have TypeScript.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use drover_testkit::Step;
use serde_json::{Value, json};

use super::{API, Chat, deploy, develop, of_type, write_project};
use crate::support::{Client, Fixture, Launch, Server, assert_contains};

const AGENT: &str = r#"import { defineAgent } from "@grok/agent-sdk";
export default defineAgent({ hosting: { secretNames: ["SHOP_TOKEN"] } });
"#;

fn write_tool(fixture: &Fixture, imports: &str, body: &str) {
    let tool = format!(
        "import {{ defineTool }} from \"@grok/agent-sdk/tools\";\n{imports}\n\
         export default defineTool({{ description: \"Probes\", execute(input: any, ctx) {{\n\
         {body}\n}} }});\n"
    );
    fixture.write("helper/bot/tools/probe.ts", tool);
}

#[track_caller]
fn probe(client: &Client) -> Value {
    client.post(&format!("{API}/tools/probe"), json!({"input": {}})).is(200)["result"].take()
}

/// Serves the package `greeting`, whose install script leaves a file, and returns its address.
fn start_registry(fixture: &Fixture) -> String {
    let script = json!({"install": "echo 'exports.word = \"ahoy\"' > index.js"});
    let mut package = json!({"name": "greeting", "version": "1.0.0", "scripts": script});
    fixture.write("package/package.json", package.to_string());
    fixture.program("tar").args(["czf", "greeting.tgz", "package"]).finish().exits(0);
    let archive = std::fs::read(fixture.repo.join("greeting.tgz")).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    package["dist"] = json!({"tarball": format!("{url}/greeting/-/greeting-1.0.0.tgz")});
    let listing = json!({"name": "greeting", "versions": {"1.0.0": package}}).to_string();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let lines = BufReader::new(&socket).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match head.first().and_then(|line| line.split(' ').nth(1)) {
                Some("/greeting") => (200, listing.as_bytes()),
                Some("/greeting/-/greeting-1.0.0.tgz") => (200, &archive[..]),
                _ => (404, &b"{}"[..]),
            };
            let size = body.len();
            let head =
                format!("HTTP/1.1 {status} -\r\ncontent-length: {size}\r\nconnection: close");
            let _ = socket.write_all(&[head.as_bytes(), b"\r\n\r\n", body].concat());
        }
    });
    url
}

#[test]
#[ignore = "needs Node and npm"]
fn the_server_installs_packages_and_a_failed_deploy_leaves_the_old_revision() {
    let fixture = Fixture::new([]);
    let registry = start_registry(&fixture);
    fixture.write(fixture.home.join(".npmrc"), format!("registry={registry}/\n"));
    let server = Server::start(fixture);
    let needs = |name: &str, source: &str| {
        let needed = json!({name: source, "@grok/agent-sdk": "^0.7.0"});
        let package = json!({"dependencies": needed, "devDependencies": {"absent": "1"}});
        server.write("helper/package.json", package.to_string());
    };
    write_project(&server, "You help.");
    write_tool(&server, "import { word } from \"greeting\";", "return word;");
    needs("greeting", "^1.0.0");
    deploy(&server, &[]).exits(0);
    assert_eq!(probe(&server.admin()), "ahoy");

    needs("absent", "1");
    deploy(&server, &[]).exits(2).says("npm install failed").says("404");
    needs("greeting", "file:../package");
    deploy(&server, &[]).exits(2).says("cannot install `greeting`");
    needs("greeting", "^1.0.0");
    write_tool(&server, "", "return (;");
    deploy(&server, &[]).exits(2).says("bot/tools/probe.ts:4");
    assert_eq!(probe(&server.admin()), "ahoy");
}

#[test]
#[ignore = "needs Node"]
fn a_secret_changes_without_a_deploy_and_reaches_neither_the_model_nor_the_log() {
    let steps = [Step::calls([("probe", json!({})), ("shell", json!({"command": "env"}))])];
    let server = Server::start(Fixture::new(steps));
    write_project(&server, "You help.");
    server.write("helper/bot/agent.ts", AGENT);
    let body = "const { SHOP_TOKEN, OTHER } = process.env; console.log(`has ${SHOP_TOKEN}`);\n\
                return { SHOP_TOKEN, OTHER, size: SHOP_TOKEN?.length, by: ctx.session.auth?.principalId };";
    write_tool(&server, "", body);
    deploy(&server, &[]).exits(0).says("drover secret set SHOP_TOKEN --bot helper");
    let set = |name, value| server.cli(&["secret", "set", name, "--bot", "helper"]).feed(value);
    set("OTHER", "not declared").exits(0);
    let told =
        |value: &str| json!({"SHOP_TOKEN": "[REDACTED]", "size": value.len(), "by": "admin"});
    for value in ["first-secret", "second-secret"] {
        set("SHOP_TOKEN", value).exits(0);
        assert_eq!(probe(&server.admin()), told(value));
    }

    let events = Chat::open(&server.admin(), json!({"message": "Go"})).after(1);
    let results = of_type(&events, "action.result");
    assert_eq!(results[0]["output"], told("second-secret"));
    assert!(!results[1]["output"].as_str().unwrap().contains("SHOP_TOKEN"));
    let logs = server.cli(&["logs", "--dir", "helper", "--once"]).finish().exits(0).stdout;
    assert_contains(&logs, "has [REDACTED]");
    assert!(!logs.contains("-secret"), "{logs}");

    let dry = Chat::open(&server.admin(), json!({"message": "Go", "dryRun": true}));
    dry.after(1);
    let call = |tool, body| server.admin().post(&format!("{API}/tools/{tool}"), body);
    assert_eq!(call("probe", json!({"sessionId": dry.id})).is(200)["stubbed"], true);
    assert_eq!(call("absent", json!({})).is(404)["error"], "unknown_tool");
    let refused = call("probe", json!({"continuationToken": "made up"})).is(400);
    assert_eq!(refused["error"], "invalid_continuation_token");
}

#[test]
#[ignore = "needs Node"]
fn dev_reloads_code_and_secrets_and_fires_a_schedule_when_told() {
    let fixture = Fixture::new([]);
    write_project(&fixture, "You help.");
    fixture.write("helper/bot/agent.ts", AGENT);
    fixture.write("helper/bot/schedules/daily.md", "---\ncron: \"0 9 * * *\"\n---\nSum up.\n");
    fixture.write("helper/.env", "# Mine\nSHOP_TOKEN='a file'\n");
    write_tool(&fixture, "", "return `one ${process.env.SHOP_TOKEN}`;");
    let server = develop(fixture, &[]);
    let client = server.anonymous();
    assert_eq!(probe(&client), "one a file");
    write_tool(&server, "", "return (;");
    server.process().wait_for_stderr("probe.ts:4");
    assert_eq!(probe(&client), "one a file");
    write_tool(&server, "", "console.log('printed'); return `two ${process.env.SHOP_TOKEN}`;");
    server.process().wait_for_stderr("Reloaded in");
    server.write("helper/.env", "SHOP_TOKEN=changed\n");
    crate::support::wait_until("the secret has changed", || probe(&client) == "two changed");
    server.process().wait_for_stderr("printed");

    let dry = server.command(&["tool", "call", "probe", "--dir", "helper", "--dry-run"]).finish();
    assert_contains(&dry.exits(0).stdout, "two undefined");

    client.post(&format!("{API}/dev/schedules/absent"), json!({})).is(404);
    client.post(&format!("{API}/dev/schedules/daily"), json!({})).is(200);
    server.model.wait_for_requests(1);
    assert_contains(&server.last_request().user_texts().concat(), "Sum up.");
}

#[test]
#[ignore = "needs Node"]
fn serve_takes_a_folder_with_typescript() {
    let mut server = Server::stopped(Fixture::new([]), "");
    write_project(&server, "You help.");
    write_tool(&server, "", "return 'served';");
    server.args = vec!["--bot".into(), server.repo.join("helper").display().to_string()];
    server.restart();
    assert_eq!(probe(&server.admin()), "served");
    deploy(&server, &[]).exits(1).says("served from a folder");
}

#[test]
#[ignore = "needs Node"]
fn a_package_that_is_only_for_development_is_to_be_moved() {
    let fixture = Fixture::new([]);
    write_project(&fixture, "You help.");
    fixture.write("helper/package.json", r#"{"devDependencies": {"zod": "4"}}"#);
    fixture.write("helper/bot/tools/look.ts", r#"export { z as default } from "zod";"#);
    let refused = fixture.command(&["deploy", "--dir", "helper", "--dry-run"]).finish();
    assert_contains(&refused.stderr, "Move it from `devDependencies` to `dependencies`");
}
