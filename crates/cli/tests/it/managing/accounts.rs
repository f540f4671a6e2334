use std::fs::File;
use std::process::Stdio;

use drover_protocol::Api;
use drover_testkit::github::GitHub;
use drover_testkit::{RemoteMcp, ScriptedModel, Slack, Step};
use serde_json::{Value, json};

use super::{ALL, bot, column, drover, is_on_disk, run_now};
use crate::support::{Client, Fixture, Launch, Server, wait_until};

const ACCOUNTS: &str = "/v1/accounts";

fn serve(settings: &str, variables: &[(&str, &str)]) -> Server {
    let mut server = Server::stopped(Fixture::new([]), settings);
    server.env.extend(variables.iter().map(|&(name, value)| (name.into(), value.into())));
    server.restart();
    server
}

fn link(client: &Client, service: &str, proof: Value) -> u16 {
    client.send("PUT", &format!("{ACCOUNTS}/{service}"), &proof.to_string()).status
}

#[test]
fn a_token_proves_whose_account_it_is_and_is_kept_encrypted() {
    let hub = GitHub::start();
    let server = serve(&hub.settings(), &GitHub::VARIABLES);
    let (admin, token) = (server.admin(), hub.token_of("alice"));
    assert_eq!(link(&admin, "github", json!({"token": "made-up"})), 400);
    assert_eq!(link(&admin, "github", json!({"member": "alice"})), 400);
    assert_eq!(link(&admin, "slack", json!({ "token": token })), 404);
    let careless = drover(&server, &format!("account link github {token}")).exits(2);
    assert!(!careless.stderr.contains(&token));

    server.write("token", format!("{token}\n"));
    let mut command = server.cli(&["account", "link", "github"]);
    command.stdin(File::open(server.repo.join("token")).unwrap()).finish().exits(0).says("alice");
    assert_eq!(column(&admin, ACCOUNTS, "name"), ["alice"]);
    assert!(!admin.get(ACCOUNTS).text.contains(&token) && !is_on_disk(&server, &token));
    assert!(column(&server.member("bob"), ACCOUNTS, "name").is_empty());

    drover(&server, "account unlink github").exits(0);
    drover(&server, "account unlink github").exits(2).says("no such link");
    let audited = column(&admin, "/v1/audit?action=account", "action");
    assert_eq!(audited, ["account.unlink", "account.link"]);
}

#[test]
fn a_chat_account_is_linked_only_by_the_code_that_was_sent_to_it() {
    let slack = Slack::start();
    let server = serve(&slack.config(), &Slack::ENV);
    let (admin, bob) = (server.admin(), server.member("bob"));
    assert_eq!(link(&bob, "slack", json!({"member": Slack::CHANNEL})), 400);
    drover(&server, &format!("account link slack --member {}", Slack::MEMBER)).exits(0);
    assert_eq!(link(&admin, "slack", json!({"member": Slack::MEMBER})), 400);
    assert!(column(&admin, ACCOUNTS, "id").is_empty());

    let [message] = &slack.posted()[..] else { panic!("{:?}", slack.posted().len()) };
    assert_ne!(message.channel, Slack::CHANNEL);
    let code = message.text.split('`').nth(3).unwrap();
    assert_eq!(link(&bob, "slack", json!({ "code": code })), 400);
    assert_eq!(link(&admin, "slack", json!({"code": "000000000000"})), 400);
    drover(&server, &format!("account link slack --code {code}")).exits(0);
    assert_eq!(column(&admin, ACCOUNTS, "id"), [Slack::MEMBER]);
    assert_eq!(link(&admin, "slack", json!({ "code": code })), 400);
}

#[test]
fn an_mcp_login_serves_its_users_bots_alone() {
    let model = ScriptedModel::respond_with(|request| match request.tool_results().pop() {
        Some(result) => Step::text(result),
        None => Step::call("lab__whoami", json!({})),
    });
    let remote = RemoteMcp::guarded();
    let server =
        Server::with(Fixture::with_model(model, Api::Chat), "[network]\nallow = [\"127.0.0.1\"]");
    let said = server.root.join("said");
    let mut command = server.cli(&["account", "link", "mcp", &remote.url(), "--no-browser"]);
    let mut linking = command.stdin(Stdio::piped()).stderr(File::create(&said).unwrap()).start();
    wait_until("it names a page", || linking.has_exited() || server.read(&said).contains("paste"));
    let said = server.read(&said);
    let page = said.lines().find(|line| line.starts_with("http")).expect(&said);
    Client::new(&remote.consent(page)).get("").is(200);
    linking.wait().exits(0);
    assert_eq!(column(&server.admin(), ACCOUNTS, "id"), [remote.url()]);
    assert!(!is_on_disk(&server, "access-1"));

    let (admin, bob) = (server.admin(), server.member("bob"));
    let lab = json!({"mcp_servers": {"lab": {"url": remote.url(), "required": true}}});
    admin.post(ALL, bot("mine", lab.clone())).is(201);
    bob.post(ALL, bot("bobs", lab)).is(201);
    assert_eq!(admin.finish(&run_now(&admin, "mine"))["result"], "Bearer access-1");
    assert_eq!(bob.wait(&run_now(&bob, "bobs"))["status"], "ERROR");
    drover(&server, &format!("account unlink mcp {}", remote.url())).exits(0);
    assert_eq!(admin.wait(&run_now(&admin, "mine"))["status"], "ERROR");
}
