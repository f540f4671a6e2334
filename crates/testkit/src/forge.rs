//! Git and Git LFS over HTTP, for those who have the token.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::Visit;
use crate::http::{Request, Server};

/// It stops when it is dropped.
pub struct Forge {
    server: Server,
    visits: Arc<Mutex<Vec<Visit>>>,
}

pub(crate) type Reply = (u16, BTreeMap<String, String>, Vec<u8>);

impl Forge {
    pub const TOKEN: &str = "the-token-of-a-forge-under-test";
    pub const TOKEN_VARIABLE: &str = "FORGE_TOKEN";

    /// Serves the bare repositories in `root`, through `git http-backend`.
    pub fn start(root: &Path) -> Self {
        let (root, visits) = (root.to_owned(), Arc::<Mutex<Vec<Visit>>>::default());
        let kept = Arc::clone(&visits);
        let server = Server::start(move |Request { path, headers, body, .. }, connection| {
            let visit = Visit { path, headers, body };
            let (status, headers, body) = answer(&root, &visit)?;
            kept.lock().expect("no visit has panicked").push(visit);
            connection.send(status, &headers, body.len(), &body)
        });
        Self { server, visits }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.server.address())
    }

    /// The table of `config.toml` that gives a server the token.
    pub fn settings(&self) -> String {
        let (url, variable) = (self.url(""), Self::TOKEN_VARIABLE);
        format!("[git.{url:?}]\ntoken_env = {variable:?}\nusername = \"drover\"\n")
    }

    pub fn visits(&self) -> Vec<Visit> {
        self.visits.lock().expect("no visit has panicked").clone()
    }

    /// Where a bare repository keeps an LFS object.
    pub fn lfs_object(bare: &Path, oid: &str) -> PathBuf {
        bare.join("lfs/objects").join(&oid[..2]).join(&oid[2..4]).join(oid)
    }
}

fn answer(root: &Path, visit: &Visit) -> io::Result<Reply> {
    let header = |name: &str| visit.headers.get(name).map_or("", String::as_str);
    let expected = BASE64_STANDARD.encode(format!("drover:{}", Forge::TOKEN));
    if header("authorization") != format!("Basic {expected}") {
        return Ok((401, one("www-authenticate", "Basic realm=\"git\""), Vec::new()));
    }
    if let Some((repository, object)) = visit.path.split_once("/info/lfs/objects/") {
        return lfs(&root.join(&repository[1..]), object, visit);
    }
    http_backend(root, visit)
}

pub(crate) fn http_backend(root: &Path, visit: &Visit) -> io::Result<Reply> {
    let header = |name: &str| visit.headers.get(name).map_or("", String::as_str);
    let (path, query) = visit.path.split_once('?').unwrap_or((&visit.path, ""));
    let mut backend = Command::new("git");
    backend.arg("http-backend").env("GIT_PROJECT_ROOT", root).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "drover"),
        ("REQUEST_METHOD", if visit.body.is_empty() { "GET" } else { "POST" }),
        ("PATH_INFO", path),
        ("QUERY_STRING", query),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("GIT_PROTOCOL", header("git-protocol")),
    ]);
    let mut child = backend.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    child.stdin.take().expect("a pipe").write_all(&visit.body)?;
    let reply = child.wait_with_output()?.stdout;
    let end = reply.windows(4).position(|it| it == b"\r\n\r\n").expect("a head");
    let head = String::from_utf8_lossy(&reply[..end]);
    let field = |name| head.lines().find_map(|line| line.strip_prefix(name));
    let status = field("Status: ").map_or(200, |it| it[..3].parse().expect("a status"));
    let kind = field("Content-Type: ").unwrap_or("text/plain");
    Ok((status, one("content-type", kind), reply[end + 4..].to_vec()))
}

fn lfs(bare: &Path, object: &str, visit: &Visit) -> io::Result<Reply> {
    if object != "batch" {
        let file = Forge::lfs_object(bare, object);
        if visit.body.is_empty() {
            return Ok((200, BTreeMap::new(), fs::read(file)?));
        }
        fs::create_dir_all(file.parent().expect("a folder"))?;
        return fs::write(file, &visit.body).map(|()| (200, BTreeMap::new(), Vec::new()));
    }
    let mut batch: Value = serde_json::from_slice(&visit.body)?;
    let operation = batch["operation"].as_str().expect("an operation").to_owned();
    for object in batch["objects"].as_array_mut().expect("objects") {
        let path = visit.path.replace("batch", object["oid"].as_str().expect("an oid"));
        let href = format!("http://{}{path}", visit.headers["host"]);
        object["actions"] = json!({&operation: {"href": href}});
    }
    let reply = json!({"objects": batch["objects"]}).to_string();
    Ok((200, one("content-type", "application/vnd.git-lfs+json"), reply.into()))
}

fn one(name: &str, value: &str) -> BTreeMap<String, String> {
    BTreeMap::from([(name.to_owned(), value.to_owned())])
}
