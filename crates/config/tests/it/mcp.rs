use drover_config::{Layer, McpTransport, Secret, WarningKind};
use serde_json::{Value, json};

use crate::explain;
use crate::project::{Project, assert_has};

const REPO: &str = "repo/.cursor/mcp.json";

fn with_server(file: &str, server: Value) -> Project {
    let mut project =
        Project::new(&[(file, &json!({ "mcpServers": { "s": server } }).to_string())]);
    project.variables = vec![
        ("TOKEN", "t${env:OPENAI_API_KEY}"),
        ("OPENAI_API_KEY", "model-key-1"),
        ("COPY", "Bearer model-key-1"),
    ];
    project
}

fn resolve(project: &Project) -> Result<McpTransport, drover_config::ConfigError> {
    let settings = project.trusted();
    settings.resolve_mcp(&settings.mcp_servers()[0])
}

fn exposed(pairs: &[(String, Secret)]) -> Vec<String> {
    pairs.iter().map(|(name, value)| format!("{name}={}", value.expose())).collect()
}

#[test]
fn a_stdio_server_is_filled_in() {
    let project = with_server(
        REPO,
        json!({
            "command": "node 'my server.js'",
            "args": ["${workspaceFolder}${/}${workspaceFolderBasename}", "${userHome}", 8, "${x}"],
            "env": { "A": "${env:TOKEN}", "B": "${UNSET:-b}" },
            "envFile": "${workspaceFolder}/.env",
        }),
    );
    project.write("repo/my server.js", "");
    project.write(
        "repo/.env",
        "# c\r\nexport A=1\nC = \"x\\n\ny\" # c\nD='#'\nE=${OPENAI_API_KEY} # c\nF=\n",
    );
    let McpTransport::Stdio { command, args, env, cwd } = resolve(&project).unwrap() else {
        panic!()
    };
    assert_eq!((command, cwd), ("node".into(), project.path("repo")));
    assert_eq!(project.short(args.join("|")), "my server.js|repo/repo|home|8|${x}");
    let expected =
        ["A=t${env:OPENAI_API_KEY}", "B=b", "C=x\n\ny", "D=#", "E=${OPENAI_API_KEY}", "F="];
    assert_eq!(exposed(&env), expected);
    assert_eq!(project.shorts(&project.trusted().mcp_servers()[0].files), ["repo/my server.js"]);

    project.write("repo/.env", "A=1\nsecret\n");
    assert_has(&explain(resolve(&project)), &[".env:2:1: this is not NAME=value"]);
}

#[test]
fn a_program_with_a_space_in_its_path_is_not_split() {
    let project = with_server(REPO, json!({ "command": "${workspaceFolder}/my tools/run" }));
    project.write("repo/my tools/run", "");
    let McpTransport::Stdio { command, .. } = resolve(&project).unwrap() else { panic!() };
    assert_eq!(project.short(command), "repo/my tools/run");
}

#[test]
fn an_http_server_is_filled_in() {
    let project = with_server(
        "home/.cursor/mcp.json",
        json!({
            "url": "https://mcp.test/${UNSET:-v1}", "required": true, "timeout": 5,
            "headers": { "Key": "${OPENAI_API_KEY}" }, "tools": ["a", "b"], "disabledTools": ["b"],
            "auth": { "CLIENT_ID": "id", "CLIENT_SECRET": "${env:COPY}", "scopes": ["read"] },
        }),
    );
    let McpTransport::Http { url, headers, auth, sse } = resolve(&project).unwrap() else {
        panic!()
    };
    assert_eq!((url.expose(), sse), ("https://mcp.test/v1", false));
    assert_eq!(exposed(&headers), ["Key=model-key-1"]);
    assert_eq!(auth.unwrap().client_secret.unwrap().expose(), "Bearer model-key-1");
    let server = project.untrusted().mcp_servers()[0].clone();
    assert!(server.required && server.timeout.unwrap().as_secs() == 5);
    assert_eq!(["a", "b", "c"].map(|tool| server.offers(tool)), [true, false, false]);
}

#[test]
fn a_repository_cannot_read_model_keys() {
    for text in
        ["${env:OPENAI_API_KEY}", "${OPENAI_API_KEY:-x}", "${env:COPY}", "${DROVER_API_KEY}"]
    {
        for server in [
            json!({ "command": text }),
            json!({ "command": "x", "args": [text] }),
            json!({ "command": "x", "env": { "A": text } }),
            json!({ "command": "x", "envFile": text }),
            json!({ "command": "x", "cwd": text }),
            json!({ "url": format!("https://mcp.test/{text}") }),
            json!({ "url": "https://mcp.test", "headers": { "A": text } }),
            json!({ "url": "https://mcp.test", "auth": { "CLIENT_ID": text } }),
        ] {
            let error = explain(resolve(&with_server(REPO, server)));
            assert!(error.contains("may not read") && !error.contains("model-key"), "{error}");
        }
    }
    for file in ["~/keys", "../home/keys", "link"] {
        let project = with_server(REPO, json!({ "command": "x", "envFile": file }));
        project.write("home/keys", "A=1");
        project.link("repo/link", "../home/keys");
        assert_has(&explain(resolve(&project)), &["leads out of the repository"]);
    }
}

#[test]
fn an_unset_variable_is_named() {
    let project = with_server(REPO, json!({ "command": "x", "env": { "A": "${env:UNSET}" } }));
    assert_has(&explain(resolve(&project)), &["`s`", "mcp.json:1", "needs ${env:UNSET}"]);
}

#[test]
fn a_name_goes_to_the_strongest_layer_that_applies() {
    let project = Project::new(&[
        ("team/mcp.json", r#"{ "mcpServers": { "a": { "command": "x" } } }"#),
        (
            REPO,
            r#"{ "mcpServers": { "a": { "command": "x" }, "c": { "disabled": true },
            "b": { "command": "x", "env": { "API_KEY": "hush", "NODE_OPTIONS": "-r y" } } } }"#,
        ),
        (
            "drover/mcp.json",
            r#"{ "mcpServers": { "b": { "command": "x" }, "c": { "command": "x" } } }"#,
        ),
    ]);
    let layers = |settings: drover_config::Settings| -> Vec<_> {
        settings.mcp_servers().iter().map(|server| server.origin.layer).collect()
    };
    assert_eq!(layers(project.trusted()), [Layer::Team, Layer::Repository]);
    assert_eq!(layers(project.untrusted()), [Layer::Team, Layer::User]);
    let settings = project.untrusted();
    let skipped = project.warnings(&settings, WarningKind::Untrusted);
    assert_has(&skipped, &["MCP server `b` running `x` with API_KEY=..., NODE_OPTIONS=-r y"]);
    assert_has(&explain(settings.resolve_mcp(&settings.untrusted_mcp_servers()[0])), &["--trust"]);
}
