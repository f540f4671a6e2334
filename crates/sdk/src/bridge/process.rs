//! Starts `drover bridge`, which ends when this process lets go of its input.

use std::io::ErrorKind::NotFound;
use std::process::Stdio;
use std::time::Duration;

use reqwest::Url;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, Command};
use tokio::sync::watch;

use crate::wire::text;
use crate::{Error, ErrorKind};

const READY: &str = "cursor-sdk-bridge ready ";
const START_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Process {
    pub url: Url,
    pub token: String,
    /// Why it ended, once it has.
    exit: watch::Receiver<Option<String>>,
    _input: Option<ChildStdin>,
}

impl Process {
    pub(super) async fn start(mut command: Command) -> Result<Self, Error> {
        let program = command.as_std().get_program().display().to_string();
        command.args(["bridge", "--watch-stdin"]);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        // Spares it the terminal's Ctrl-C, which this program may mean to survive.
        #[cfg(unix)]
        command.process_group(0);
        let mut child = command.spawn().map_err(|cause| {
            let message = match cause.kind() {
                NotFound => format!("cannot find the program {program}"),
                _ => format!("cannot run {program}: {cause}"),
            };
            let help = "Install Drover and put it on PATH, or set DROVER_BIN to its path.";
            Error::configuration("binary_not_found", message).with_help(Some(help))
        })?;

        let failed = |cause: String| {
            Error::configuration(
                "bridge_failed",
                format!("{program} bridge did not start: {cause}"),
            )
        };
        let (input, stderr) = (child.stdin.take(), child.stderr.take());
        let mut stderr = BufReader::new(stderr.ok_or_else(|| failed("no stderr".to_owned()))?);
        let ready = tokio::time::timeout(START_TIMEOUT, ready(&mut stderr)).await;
        let ready = ready.unwrap_or_else(|_| Err("it was not ready in 30 seconds".to_owned()));
        let (url, token) = ready.map_err(|cause| {
            let _ = child.start_kill();
            failed(cause)
        })?;

        let (exited, exit) = watch::channel(None);
        tokio::spawn(async move {
            // A pipe that nobody reads would stop it.
            let _ = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
            let how = child.wait().await.map_or_else(|it| it.to_string(), |it| it.to_string());
            exited.send_replace(Some(how));
        });
        Ok(Self { url, token, exit, _input: input })
    }

    pub(super) fn check_alive(&self) -> Result<(), Error> {
        let Some(how) = self.exit.borrow().clone() else { return Ok(()) };
        let message = format!("the bridge has ended ({how})");
        let help = "Make a new client, and resume the agent there.";
        Err(Error::new(ErrorKind::Unavailable, Error::BRIDGE_EXITED, message).with_help(Some(help)))
    }
}

/// Its address and token, or else all that it said.
async fn ready(stderr: &mut BufReader<ChildStderr>) -> Result<(Url, String), String> {
    let (mut lines, mut said) = (stderr.lines(), Vec::new());
    while let Ok(Some(line)) = lines.next_line().await {
        let Some(json) = line.strip_prefix(READY) else {
            said.push(line);
            continue;
        };
        let ready: Value = serde_json::from_str(json).map_err(|cause| cause.to_string())?;
        let url = Url::parse(&text(&ready["url"])).map_err(|cause| cause.to_string())?;
        let token = tokio::fs::read_to_string(text(&ready["authTokenFile"])).await;
        return Ok((url, token.map_err(|cause| cause.to_string())?.trim().to_owned()));
    }
    Err(said.join("\n"))
}
