//! Folders with TypeScript.

use drover_protocol::{Detail, EventBody};
use drover_testkit::{MCP_SCRIPT, Site, Step};
use serde_json::json;

use super::{assert_each_starts, call, drover, listed, open_session, project, results, serve};
use crate::support::{Fixture, Launch, Server, assert_contains, wait_until};

const SECRET: &str = "hunter2-hunter2-hunter2";
const COUNT: (&str, &str) =
    ("count", "execute: () => (globalThis.calls = (globalThis.calls ?? 0) + 1)");

/// Each tool is a name and the fields of its definition. `agent` is those of the bot's.
fn with_tools(
    steps: impl IntoIterator<Item = Step>,
    agent: &str,
    tools: &[(&str, &str)],
) -> Fixture {
    let agent = format!(
        "import {{ defineAgent }} from '@grok/agent-sdk';\nexport default defineAgent({{ {agent} }});"
    );
    let fixture = project(steps, &[("instructions.md", "Help."), ("agent.ts", &agent)]);
    for (name, fields) in tools {
        let import = "import { defineTool } from '@cursor/bdk/tools';";
        let tool =
            format!("{import}\nexport default defineTool({{ description: 'It.', {fields} }});");
        fixture.write(format!("helper/bot/tools/{name}.ts"), tool);
    }
    fixture
}

fn set_secret(server: &Server, name: &str) {
    server.cli(&["secret", "set", name, "--bot", "helper"]).feed(SECRET).exits(0);
}

#[test]
#[ignore = "needs Node"]
fn validate_names_the_file_and_line_of_each_fault_in_code() {
    let tools = [
        ("fine", "execute: () => 1"),
        ("read", "execute: () => 1"),
        ("schema", "\ninputSchema: { type: 'string' }, execute: () => 1"),
        ("syntax", "\n\nexecute: () => { const = 1 }"),
    ];
    let fixture = with_tools([], "model: 'composer-9',\nrequire: ['syntax', 'nothing']", &tools);
    fixture
        .write("helper/bot/tools/lost.ts", "\nimport x from '../lib/gone.js';\nexport default x;");
    fixture.write("helper/bot/tools/throws.ts", "enum E { A }\n\nthrow new Error('no ' + E[0]);");
    let report = drover(&fixture, &["validate", "--dir", "helper", "--json"]).exits(1).json();
    let errors = [
        "tools/lost.ts:2 there is no `../lib/gone.js`",
        "tools/read.ts:2 Drover has a tool `read`",
        "tools/schema.ts:3 ",
        "tools/syntax.ts:4 ",
        "tools/throws.ts:3 ",
        "agent.ts:3 there is no tool \"nothing\"",
    ];
    assert_each_starts(&listed(&report["errors"]), &errors);
    assert_each_starts(
        &listed(&report["warnings"]),
        &["agent.ts:2 there is no model `composer-9`"],
    );

    let fixture = with_tools([], "", &[("fine", "execute: () => 1")]);
    fixture.write("helper/bot/tools/quits.ts", "process.exit(3);");
    let report = drover(&fixture, &["validate", "--dir", "helper", "--json"]).exits(1).json();
    let wanted = "tools/quits.ts:1 cannot be loaded: the bot's process exited with status 3";
    assert_each_starts(&listed(&report["errors"]), &[wanted]);
}

#[test]
#[ignore = "needs Node"]
fn tool_call_runs_typescript_with_every_kind_of_import_and_needs_no_model() {
    let fixture =
        with_tools([], "", &[("fails", "execute() { throw new Error('Out of stock'); }")]);
    let tool = "import { defineTool } from '@drover/sdk/tools';
        import { Box, type Size } from '../lib/box';
        import { Colour } from '../lib/colour.js';
        import { Missing } from 'only-types';
        import prices from '../../data/prices.json' with { type: 'json' };
        import twice from 'twice';
        export default defineTool({
          description: 'Prices a box.',
          inputSchema: { type: 'object' },
          execute({ size }: { size: Size | Missing }) {
            console.log('pricing');
            return { price: twice(new Box(size).size * prices.box), colour: Colour[Colour.Red] };
          },
        });";
    for (path, text) in [
        ("bot/tools/price.ts", tool),
        (
            "bot/lib/box/index.ts",
            "export type Size = number; export class Box { constructor(public size: Size) {} }",
        ),
        ("bot/lib/colour.ts", "export enum Colour { Red }"),
        ("data/prices.json", r#"{"box": 5}"#),
        ("node_modules/twice/index.js", "module.exports = (n) => 2 * n;"),
    ] {
        fixture.write(format!("helper/{path}"), text);
    }
    fixture.set_config("");
    let run =
        |args: &[&str]| drover(&fixture, &[&["tool", "call", "--dir", "helper"], args].concat());
    let priced = run(&["price", "--input", r#"{"size": 3}"#]).exits(0).says("pricing");
    assert_eq!(priced.json(), json!({"price": 30, "colour": "Red"}));
    assert_contains(&run(&["fails"]).exits(1).stdout, "Out of stock");
    run(&["prize"]).exits(2).says("Did you mean `price`?");
    let info = drover(&fixture, &["info", "--dir", "helper", "--json"]).exits(0).json();
    assert_eq!(info["tools"][1]["description"], "Prices a box.");
}

#[test]
#[ignore = "needs Node"]
fn a_tool_that_throws_floods_or_ends_the_process_fails_and_the_run_goes_on() {
    let tools = [
        COUNT,
        ("throws", "execute() { throw new Error('Out of stock'); }"),
        ("quits", "execute() { console.error('last words'); process.exit(7); }"),
        ("floods", "execute: () => 'x'.repeat(33 << 20)"),
        ("long", "execute: () => 'x'.repeat(1 << 20)"),
    ];
    let order = ["count", "throws", "count", "quits", "count", "floods", "long"];
    let server = serve(with_tools(order.map(call), "", &tools), "");
    let results = results(&server, "live");
    let quit = "The tool failed: the bot's process exited with status 7. What it did is unknown.";
    let flooded = "The tool failed: the bot's process was ended, as it sent over 32 MiB";
    assert!(results[6].len() < 70_000);
    assert_each_starts(&results, &["1", "Out of stock", "2", quit, "1", flooded, "xxx"]);
    assert_contains(&server.admin().get("/bots/helper/v1/logs").text, "last words");
}

#[test]
#[ignore = "needs Node"]
fn a_tool_that_hangs_fails_and_only_one_that_blocks_costs_the_process() {
    let waits = ("waits", "execute: () => new Promise(() => {})");
    let tools = [COUNT, waits, ("spins", "execute() { for (;;); }")];
    let order = ["count", "waits", "count", "spins", "count"];
    let server = serve(with_tools(order.map(call), "toolTimeout: '5s'", &tools), "");
    let silent = "The tool failed: the bot's code gave no answer within 5s.";
    assert_each_starts(&results(&server, "live"), &["1", silent, "2", silent, "1"]);
}

#[test]
#[ignore = "needs Node"]
fn a_call_that_needs_approval_waits_across_a_restart_and_learns_who_gave_it() {
    let refund = "inputSchema: { type: 'object' }, needsApproval: ({ usd }) => usd > 10,
        execute: ({ usd }, ctx) => `${usd} by ${ctx.approvedBy?.principalId}`";
    let steps = [5, 50].map(|usd| Step::call("refund", json!({"usd": usd})));
    let mut server = serve(with_tools(steps, "", &[("refund", refund)]), "");
    let started = open_session(&server, "live");
    let open = |server: &Server| server.admin().get("/v1/approvals").is(200)["items"][0].clone();
    wait_until("it asks", || !open(&server).is_null());
    server.restart();
    let asked = open(&server);
    assert_eq!(asked["question"]["subject"]["arguments"], json!({"usd": 50}));
    let path = format!("/v1/approvals/{}", asked["id"].as_str().unwrap());
    server.admin().post(&path, json!({"allow": true})).is(200);
    server.admin().finish(&started);
    assert_eq!(server.last_request().tool_results(), ["5 by undefined", "50 by admin"]);
}

#[test]
#[ignore = "needs Node"]
fn code_has_only_what_it_declares_and_under_capture_only_readers_have_that() {
    let sites = [(); 2].map(|()| Site::start(|_| (200, String::new())));
    let hosts = sites.each_ref().map(Site::host);
    let probe = |host: &str| {
        format!(
            "async execute() {{
               console.log(process.env.TOKEN);
               const reached = await fetch('http://{host}/').then((it) => it.status != 403, () => false);
               return `${{process.env.TOKEN}} ${{process.env.OTHER}} ${{reached}}`;
             }}"
        )
    };
    let (declared, undeclared) = (probe(&hosts[0]), probe(&hosts[1]));
    let tools = [
        ("reads", &*format!("effect: 'read', {declared}")),
        ("strays", &*format!("effect: 'read', {undeclared}")),
        ("unsaid", declared.as_str()),
        ("writes", &*format!("effect: 'write', dryRunResult: () => 'As if.', {declared}")),
    ];
    let shell = format!(
        "exec 3<>/dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}; printf 'CONNECT {} HTTP/1.1\\r\\n\\r\\n' >&3; head -c 12 <&3",
        hosts[0]
    );
    let turn = || {
        tools
            .map(|(name, _)| call(name))
            .into_iter()
            .chain([Step::shell(&shell), Step::text("Done.")])
    };
    let agent = format!("hosting: {{ secretNames: ['TOKEN'], egressDomains: ['{}'] }}", hosts[0]);
    let fixture = with_tools(turn().chain(turn()), &agent, &tools);
    let server = serve(fixture, &format!("[network]\nallow = {hosts:?}"));
    ["TOKEN", "OTHER"].into_iter().for_each(|name| set_secret(&server, name));

    let (whole, kept_in) = ("[REDACTED] undefined true", "[REDACTED] undefined false");
    assert_each_starts(&results(&server, "live"), &[whole, kept_in, whole, whole, "HTTP/1.1 200"]);
    let started = open_session(&server, "eval");
    server.admin().finish(&started);
    let wanted = [whole, kept_in, "undefined undefined false", "As if.", "HTTP/1.1 403"];
    assert_each_starts(&server.last_request().tool_results(), &wanted);
    let events = server.admin().events(&started);
    let count = |is_it: fn(&EventBody) -> bool| events.iter().filter(|it| is_it(&it.body)).count();
    assert_eq!(count(|it| matches!(it, EventBody::ConnectionRefused { .. })), 2);
    let is_stubbed = |it: &EventBody| matches!(it, EventBody::CallFinished { result, .. } if result.detail == Some(Detail::Stubbed));
    assert_eq!(count(is_stubbed), 1);
    let log = server.admin().get("/bots/helper/v1/logs").text;
    assert!(log.contains("[REDACTED]") && !log.contains(SECRET), "{log}");
}

#[test]
#[ignore = "needs Node"]
fn scripts_and_workspace_readers_see_the_agents_files_and_connections_are_served() {
    let reader = "effect: 'read', execute: async (_, ctx) =>
        (await import('node:fs')).readFileSync(`${ctx.workspaceDir}/note`, 'utf8').trim()";
    let caller = "execute: async (_, { host }) =>
        (await host.mcp.callTool('lab', 'echo', { text: 'from code' })).content[0].text";
    let tools = [
        ("keep", "execution: 'agent', script: 'cat > note; echo kept'"),
        ("look", reader),
        ("relay", caller),
    ];
    let eval = Step::call("lab__eval", json!({"code": "touch /tmp/x"}));
    let steps = [
        Step::call("keep", json!({"a": 1})),
        call("look"),
        Step::call("lab__echo", json!({"text": "from the model"})),
        call("relay"),
        Step::text("Done."),
        eval,
    ];
    let fixture = with_tools(steps, "", &tools);
    fixture.write("helper/bot/lib/server.sh", MCP_SCRIPT);
    let connection = "import { defineConnection } from '@drover/sdk/connections';
        export default defineConnection({ command: 'sh', args: ['bot/lib/server.sh'] });";
    fixture.write("helper/bot/mcp-connections/lab.ts", connection);
    let server = serve(fixture, "");
    assert_eq!(results(&server, "live"), ["kept", r#"{"a":1}"#, "from the model", "from code"]);
    assert_eq!(results(&server, "eval"), ["Done."]);
}
