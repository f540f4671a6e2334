//! Against a real Gitea, which is served below a path.

mod events;
mod journey;
mod tools;

use std::fs;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_config::{Config, Home};
use drover_connectors::{Connector, Connectors};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::REPO;
use crate::support::{Client, Launch, Running, wait_until};

const NOBODY: u32 = 65_534;
const PASSWORD: &str = "a-password-under-test";
const SECRET: &str = "the-secret-of-a-gitea-under-test";
const CART: &str = "one\ntwo\nthree\n";

/// `olive` owns [`REPO`], `drover` is an administrator of it, `alice` and `bob` may write to it,
/// and `eve` may read it. Its branch `fix` adds `cart.rs`.
struct Gitea {
    /// First, so that it ends before its folder goes.
    _process: Running,
    url: String,
    /// Drover's, with the scopes that the docs ask for.
    token: String,
    folder: TempDir,
}

impl Gitea {
    fn start(hooks_url: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let home = folder.path();
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap();
        let (url, port) = (format!("http://{address}/git"), address.port());
        let settings = format!(
            "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {url}/\n\
             USE_SUB_URL_PATH = true\nLOCAL_ROOT_URL = {url}/\nOFFLINE_MODE = true\nDISABLE_SSH = true\n\
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 60000\n\
             [security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2_v1\n\
             [cron.update_checker]\nENABLED = false\n[webhook]\nALLOWED_HOST_LIST = loopback\n\
             DELIVER_TIMEOUT = 60\n[queue]\nTYPE = channel\n[api]\nMAX_RESPONSE_ITEMS = 2\n\
             [log]\nLEVEL = Error\n"
        );
        fs::write(home.join("app.ini"), settings).unwrap();
        // Another user may not be let into the checkout.
        let conda = std::env::var_os("DROVER_E2E_CONDA").expect("what `cargo xtask e2e` sets");
        Command::new("cp").arg(Path::new(&conda).join("bin/gitea")).arg(home).finish().exits(0);
        if rustix::process::geteuid().is_root() {
            for path in [home, &home.join("app.ini")] {
                chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }
        let mut process = program(home, "web").start();
        wait_until("Gitea listens", || process.has_exited() || TcpStream::connect(address).is_ok());
        assert!(!process.has_exited(), "{}", process.stderr_so_far());

        let admin =
            |line: &str| program(home, &format!("admin user {line}")).finish().exits(0).stdout;
        for name in ["olive", "drover", "alice", "bob", "eve"] {
            admin(&format!(
                "create --username {name} --email {name}@example.com --password {PASSWORD} \
                 --must-change-password=false"
            ));
        }
        let scopes = "write:repository,write:issue,read:user";
        let token =
            admin(&format!("generate-access-token --raw --username drover --scopes {scopes}"));
        let gitea = Self { _process: process, url, token: token.trim().to_owned(), folder };
        gitea.furnish(hooks_url);
        gitea
    }

    fn furnish(&self, hooks_url: &str) {
        let (api, repo) = (self.api("olive"), self.repo("olive"));
        api.post("/orgs", json!({"username": "acme"})).is(201);
        api.post("/orgs/acme/repos", json!({"name": "shop", "auto_init": true, "private": true}))
            .is(201);
        for (name, access) in
            [("drover", "admin"), ("alice", "write"), ("bob", "write"), ("eve", "read")]
        {
            self.allow(name, access);
        }
        self.add_file("cart.rs", CART, json!({"new_branch": "fix"}));
        let hook = json!({
            "type": "gitea", "active": true,
            "config": {"url": hooks_url, "content_type": "json", "secret": SECRET},
            "events": ["push", "issues", "pull_request", "status", "workflow_run"],
        });
        repo.post("/hooks", hook).is(201);
    }

    fn allow(&self, name: &str, access: &str) {
        let body = json!({"permission": access}).to_string();
        self.repo("olive").send("PUT", &format!("/collaborators/{name}"), &body).is(204);
    }

    fn api(&self, user: &str) -> Client {
        self.client(user, "")
    }

    fn repo(&self, user: &str) -> Client {
        self.client(user, &format!("/repos/{REPO}"))
    }

    fn client(&self, user: &str, path: &str) -> Client {
        let pair = BASE64_STANDARD.encode(format!("{user}:{PASSWORD}"));
        Client::new(&format!("{}/api/v1{path}", self.url))
            .with("authorization", &format!("Basic {pair}"))
    }

    /// Of a list that comes whole unless a page is asked for.
    #[track_caller]
    fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.repo("olive").get(path).is(200)).unwrap()
    }

    /// As alice. Returns the commit.
    #[track_caller]
    fn add_file(&self, path: &str, text: &str, mut request: Value) -> String {
        request["content"] = BASE64_STANDARD.encode(text).into();
        let made = self.repo("alice").post(&format!("/contents/{path}"), request).is(201);
        made["commit"]["sha"].as_str().unwrap().to_owned()
    }

    /// Number 1.
    fn open_fix(&self, title: &str) {
        self.repo("alice")
            .post("/pulls", json!({"head": "fix", "base": "main", "title": title}))
            .is(201);
    }

    fn comment(&self, user: &str, body: &str) {
        self.repo(user).post("/issues/1/comments", json!({"body": body})).is(201);
    }

    fn head(&self, branch: &str) -> String {
        let branch = self.repo("olive").get(&format!("/branches/{branch}")).is(200);
        branch["commit"]["id"].as_str().unwrap().to_owned()
    }

    fn report(&self, commit: &str, state: &str, description: &str) {
        let status = json!({"context": "ci/test", "state": state, "description": description});
        self.repo("bob").post(&format!("/statuses/{commit}"), status).is(201);
    }

    fn variables(&self) -> [(&str, &str); 2] {
        [("GITEA_TOKEN", &self.token), ("GITEA_WEBHOOK_SECRET", SECRET)]
    }

    fn connector(&self) -> Arc<dyn Connector> {
        let home = self.folder.path();
        fs::write(home.join("config.toml"), format!("[gitea]\ngit_url = {:?}\n", self.url))
            .unwrap();
        let config = Config::load_with(&Home::at(home), self.variables().into_iter().collect());
        Arc::clone(Connectors::new(&config.unwrap()).get("gitea").unwrap())
    }
}

/// It will not run as root.
fn program(home: &Path, arguments: &str) -> Command {
    let mut command = Command::new(home.join("gitea"));
    command.args(arguments.split_whitespace()).arg("--config").arg(home.join("app.ini"));
    command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("USER", "gitea");
    command.env("HOME", home).env("GITEA_WORK_DIR", home).current_dir(home);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}
