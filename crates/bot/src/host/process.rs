//! Starts the host program in a sandbox, and carries its pipes until it ends.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use drover_sandbox::{
    Answer, Command, Disk, Egress, Exit, Machine, Process, Sandbox, Spec, Stream,
};
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::UnboundedReceiver;

use super::link::Link;
use super::node::Node;
use super::{BotLog, Host, HostError};
use crate::Bot;
use crate::compile::package::{self, PACKAGE_FOLDER};
use crate::compile::{Compiled, PROJECT_FOLDER};

/// Beside the project, where Node looks once it has found none inside.
const NODE_MODULES: &str = "/drover/node_modules";
const MAX_FRAME_BYTES: u64 = 32 << 20;
/// Shorter pieces of a secret would match ordinary text.
const MIN_HIDDEN_BYTES: usize = 6;
const MAX_PRINTED_BYTES: u64 = 64 << 10;
/// For what a process printed last, since its children may hold the pipes open.
const TIME_TO_DRAIN: Duration = Duration::from_millis(200);

/// The bot's log, without its secrets.
#[derive(Clone)]
struct Printer {
    log: BotLog,
    secrets: Arc<[String]>,
}

impl Printer {
    fn print(&self, text: &str) {
        let hide = |text: String, secret: &String| text.replace(secret, "[REDACTED]");
        self.log.add(self.secrets.iter().fold(text.trim_end().to_owned(), hide));
    }
}

pub(super) async fn start(host: &Host) -> Result<Arc<Link>, HostError> {
    let compile =
        || async { Compiled::of(&host.bot.files, &host.bot.manifest.modules).await.map(Arc::new) };
    let (bot, compiled) = (host.bot.clone(), host.compiled.get_or_try_init(compile).await?.clone());
    let finding = tokio::task::spawn_blocking(Node::find);
    let writing = tokio::task::spawn_blocking(move || write_out(&bot, &compiled));
    let node = finding.await.map_err(io::Error::other)??;
    let folder = writing.await.map_err(io::Error::other)??;

    let lines = host.launch.secrets.values().flat_map(|secret| secret.lines()).map(str::trim);
    let secrets = lines.filter(|line| line.len() >= MIN_HIDDEN_BYTES).map(str::to_owned).collect();
    let printer = Printer { log: host.log.clone(), secrets };
    let (link, to_write) = Link::new();
    let sandbox = Sandbox::start(confine(host, &node, folder.path(), &link, &printer)?).await?;
    let main = format!("{PACKAGE_FOLDER}/bot/host/main.js");
    let command = Command::new(&node.program).args([&main, PROJECT_FOLDER]).cwd(PROJECT_FOLDER);
    let command = host.launch.secrets.iter().fold(command, |it, (name, value)| it.env(name, value));
    let process = sandbox.spawn(command).await?;
    let attending = attend(Arc::clone(&link), to_write, process, printer);
    let running = host.running.subscribe();
    tokio::spawn(async move {
        attending.await;
        sandbox.shutdown().await;
        drop((folder, running));
    });
    Ok(link)
}

fn write_out(bot: &Bot, compiled: &Compiled) -> Result<TempDir, HostError> {
    let folder = crate::private_folder("drover-bot-")?;
    let (sdk, project) = (folder.path().join("sdk"), folder.path().join("project"));
    let package = package::javascript()?.iter();
    crate::write_files(&sdk, package.map(|(path, code)| (path.as_str(), code.as_bytes())))?;
    let index = json!({"name": bot.name, "modules": bot.manifest.modules});
    let index = index.to_string();
    let code = compiled.files.iter().map(|(path, code)| (path.as_str(), code.as_bytes()));
    let all = bot.files.iter().chain(code).chain([("drover-index.json", index.as_bytes())]);
    crate::write_files(&project, all)?;
    Ok(folder)
}

fn confine(
    host: &Host,
    node: &Node,
    folder: &Path,
    link: &Arc<Link>,
    printer: &Printer,
) -> Result<Spec, HostError> {
    let unusable = |error: drover_config::ConfigError| HostError::Start(error.to_string());
    let environment = host.config.environment(host.bot.spec.environment.as_deref());
    let machine = Machine {
        disk: Disk::folder(folder.join("disk")),
        temp: folder.join("temp"),
        toolchains: node.folder.iter().cloned().collect(),
        variables: Default::default(),
        resources: environment.map_err(unusable)?.resources,
    };
    let spec = match host.workspace.clone() {
        Some(workspace) => workspace.team_companion(node.folder.clone()),
        None => Spec::server(machine),
    };
    let mut spec = spec
        .readable([node.program.clone()])
        .show(folder.join("sdk"), PACKAGE_FOLDER)
        .show(folder.join("project"), PROJECT_FOLDER);
    if let Some(node_modules) = &host.launch.node_modules {
        spec = spec.show(node_modules, NODE_MODULES);
    }
    let (policy, _) = super::hosts::network(&host.config, &host.bot)
        .map_err(unusable)?
        .only(host.declared_hosts());
    let (link, printer) = (Arc::downgrade(link), printer.clone());
    let egress = Egress::new(policy, &spec, move |refusal| {
        let (host, port) = (&refusal.host, refusal.port);
        printer.print(&format!(
            "Blocked {host}:{port}. A bot's code reaches only the hosts in `hosting.egressDomains`."
        ));
        printer.log.note(super::Fault::Blocked { host: host.clone(), port });
        link.upgrade().inspect(|link| link.refused(host, port));
        Box::pin(async { Answer::No })
    });
    *super::lock(&host.egress) = Some(egress.clone());
    Ok(spec.egress(egress))
}

async fn attend(
    link: Arc<Link>,
    to_write: UnboundedReceiver<String>,
    mut process: Process,
    printer: Printer,
) {
    let (stdin, stdout, stderr) =
        (process.stdin.take(), process.stdout.take(), process.stderr.take());
    let mut reading = std::pin::pin!(async {
        tokio::join!(read_frames(stdout, &link, &printer), read_printed(stderr, &printer));
    });
    let exit = tokio::select! {
        _ = link.ended() => {
            // What it printed last may still be on its way.
            let _ = tokio::time::timeout(TIME_TO_DRAIN, &mut reading).await;
            None
        }
        () = write_frames(stdin, to_write) => None,
        () = &mut reading => tokio::time::timeout(TIME_TO_DRAIN * 5, process.wait()).await.ok().and_then(Result::ok),
        exit = process.wait() => {
            let _ = tokio::time::timeout(TIME_TO_DRAIN, &mut reading).await;
            exit.ok()
        }
    };
    link.end(match exit {
        Some(Exit::Code(code)) => format!("exited with status {code}"),
        Some(Exit::Signal(signal)) => format!("was killed by signal {signal}"),
        None => "ended".to_owned(),
    });
    let how = link.ended().await;
    if how != super::RETIRED {
        printer.print(&format!("The bot's process {how}. The next call starts another."));
    }
}

/// It never returns: a pipe that breaks means that the process is ending, and its exit says how.
async fn write_frames(mut stdin: Option<Stream>, mut lines: UnboundedReceiver<String>) {
    while let (Some(stdin), Some(line)) = (&mut stdin, lines.recv().await) {
        if stdin.write_all(line.as_bytes()).await.is_err() || stdin.flush().await.is_err() {
            break;
        }
    }
    std::future::pending().await
}

async fn read_frames(stdout: Option<Stream>, link: &Arc<Link>, printer: &Printer) {
    let Some(mut stdout) = stdout.map(BufReader::new) else { return };
    while let Some(line) = read_line(&mut stdout, MAX_FRAME_BYTES).await {
        if line.len() as u64 == MAX_FRAME_BYTES {
            return link
                .end(format!("was ended, as it sent over {} MiB at once", line.len() >> 20));
        }
        if let Some(printed) = link.receive(&line).await {
            printer.print(&printed);
        }
    }
}

async fn read_printed(stderr: Option<Stream>, printer: &Printer) {
    let Some(mut stderr) = stderr.map(BufReader::new) else { return };
    while let Some(line) = read_line(&mut stderr, MAX_PRINTED_BYTES).await {
        printer.print(&String::from_utf8_lossy(&line));
    }
}

async fn read_line(pipe: &mut BufReader<Stream>, limit: u64) -> Option<Vec<u8>> {
    // A process that prints without pause must not keep a thread to itself.
    tokio::task::consume_budget().await;
    let mut line = Vec::new();
    pipe.take(limit)
        .read_until(b'\n', &mut line)
        .await
        .ok()
        .filter(|count| *count > 0)
        .map(|_| line)
}
