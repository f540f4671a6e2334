//! Local agents, over the bridge's Connect protocol.

mod process;

use reqwest::Response;
use serde_json::{Map, Value, json};

use self::process::Process;
use crate::http::{self, Frames};
use crate::options::Transport;
use crate::wire::{self, Piece, text};
use crate::{AgentOptions, Error, Event, Failure, Model, RunResult};

const AGENTS: &str = "sdk.v1.SdkAgentService";
const PEER: &str = "the bridge";
const HEAD_BYTES: usize = 5;
const LAST_FRAME: u8 = 2;

pub(crate) struct Bridge {
    http: reqwest::Client,
    process: Process,
}

impl Bridge {
    pub(crate) async fn start(command: std::process::Command) -> Result<Self, Error> {
        let process = Process::start(command.into()).await?;
        Ok(Self { http: http::client(&process.url)?, process })
    }

    pub(crate) async fn models(&self) -> Result<Vec<Model>, Error> {
        let request = json!({"options": {"runtime": "RUNTIME_LOCAL"}});
        Ok(wire::models(&self.call("sdk.v1.SdkCursorService", "ListModels", request).await?))
    }

    /// Creates an agent, or resumes the one with `id`. Returns its id.
    pub(crate) async fn open(
        &self,
        id: Option<&str>,
        options: &AgentOptions,
    ) -> Result<String, Error> {
        let method = if id.is_some() { "ResumeAgent" } else { "CreateAgent" };
        let request = json!({"agentId": id, "options": agent_options(options, id.is_none())?});
        Ok(text(&self.call(AGENTS, method, request).await?["agentId"]))
    }

    pub(crate) async fn close(&self, agent: &str) -> Result<(), Error> {
        self.call(AGENTS, "CloseAgent", json!({"agentId": agent})).await.map(drop)
    }

    /// Returns the run's id. Leaving the stream does not stop the run.
    pub(crate) async fn send(&self, agent: &str, prompt: &str) -> Result<String, Error> {
        let request = json!({"agentId": agent, "message": {"text": prompt}});
        let mut frames = self.stream("Send", request).await?;
        loop {
            let envelope = envelope(&frames.next().await?)?;
            if let Some(run) = envelope["sdkMessage"]["message"]["run_id"].as_str() {
                return Ok(run.to_owned());
            }
        }
    }

    pub(crate) async fn follow(&self, run: &str, after: Option<&str>) -> Result<Frames, Error> {
        self.stream("ObserveRun", json!({"runId": run, "afterOffset": after})).await
    }

    pub(crate) fn piece(frame: &[u8]) -> Result<Piece, Error> {
        let envelope = envelope(frame)?;
        let message = &envelope["sdkMessage"]["message"];
        let event = match message["type"].as_str() {
            Some("assistant") => Some(Event::Text(text(&message["message"]["content"][0]["text"]))),
            Some("thinking") if message["text"] != "" => {
                Some(Event::Thinking(text(&message["text"])))
            }
            Some("tool_call") => Some(wire::call(&message["call_id"], message)),
            Some("status") if message["warning"] == true => {
                Some(Event::Warning(text(&message["message"])))
            }
            _ => None,
        };
        let offset = envelope["offset"].as_str().map(str::to_owned);
        Ok(Piece { offset, event, is_last: envelope.get("result").is_some() })
    }

    pub(crate) async fn result(&self, run: &str) -> Result<Option<RunResult>, Error> {
        let run = &self.call(AGENTS, "GetRun", json!({"runId": run})).await?["run"];
        let (code, message) = (text(&run["errorCode"]), text(&run["errorMessage"]));
        Ok(wire::run_result(run, Failure { code, message }))
    }

    pub(crate) async fn cancel(&self, run: &str) -> Result<(), Error> {
        self.call(AGENTS, "CancelRun", json!({"runId": run})).await.map(drop)
    }

    pub(crate) async fn steer(&self, run: &str, text: &str) -> Result<bool, Error> {
        let request = json!({"runId": run, "message": {"text": text}});
        Ok(self.call("drover.v1.BridgeService", "Steer", request).await?["delivered"] == true)
    }

    async fn call(&self, service: &str, method: &str, request: Value) -> Result<Value, Error> {
        let body = request.to_string().into_bytes();
        read(self.post(service, method, "application/json", body).await?).await
    }

    async fn stream(&self, method: &str, request: Value) -> Result<Frames, Error> {
        let payload = request.to_string();
        let length = u32::try_from(payload.len())
            .map_err(|_| Error::configuration("payload_too_large", "the prompt is over 4 GiB"))?;
        let body = [&[0][..], &length.to_be_bytes(), payload.as_bytes()].concat();
        let response = self.post(AGENTS, method, "application/connect+json", body).await?;
        Ok(Frames::new(response, |bytes| {
            let length = u32::from_be_bytes(bytes.get(1..HEAD_BYTES)?.try_into().ok()?);
            Some(HEAD_BYTES + length as usize).filter(|whole| *whole <= bytes.len())
        }))
    }

    async fn post(
        &self,
        service: &str,
        method: &str,
        media_type: &str,
        body: Vec<u8>,
    ) -> Result<Response, Error> {
        self.process.check_alive()?;
        let mut url = self.process.url.clone();
        url.set_path(&format!("{service}/{method}"));
        let request = self.http.post(url).bearer_auth(&self.process.token).body(body);
        let request = request.header("content-type", media_type);
        let sent = request.header("connect-protocol-version", "1").send().await;
        let response = sent.map_err(|cause| Error::lost(PEER, &cause))?;
        if response.status().is_success() {
            return Ok(response);
        }
        Err(refusal(&read(response).await?))
    }
}

async fn read(response: Response) -> Result<Value, Error> {
    let body = response.bytes().await.map_err(|cause| Error::lost(PEER, &cause))?;
    serde_json::from_slice(&body).map_err(|cause| Error::lost(PEER, &cause))
}

fn envelope(frame: &[u8]) -> Result<Value, Error> {
    let payload = frame.get(HEAD_BYTES..).unwrap_or_default();
    let json: Value = serde_json::from_slice(payload).map_err(|cause| Error::lost(PEER, &cause))?;
    let is_last = frame.first().is_some_and(|flags| flags & LAST_FRAME != 0);
    json.get("error").filter(|_| is_last).map(refusal).map_or(Ok(json), Err)
}

fn refusal(error: &Value) -> Error {
    let status = match error["code"].as_str().unwrap_or_default() {
        "unauthenticated" => 401,
        "resource_exhausted" => 429,
        "internal" | "unavailable" | "unknown" => 500,
        _ => 400,
    };
    let detail = error["details"][0].get("debug").unwrap_or(error);
    Error::refusal(status, &text(&detail["code"]), text(&detail["message"]))
        .with_help(detail["help"].as_str())
}

fn agent_options(options: &AgentOptions, is_new: bool) -> Result<Value, Error> {
    if !options.repos.is_empty() {
        let message = "a local agent works in a folder, and clones no repository";
        return Err(Error::configuration("unsupported_option", message));
    }
    // The bridge may have been started in another folder.
    let folder = options.folder.as_deref().or(is_new.then_some(".".as_ref()));
    let cwd = folder.map(|folder| {
        let whole = std::path::absolute(folder).ok();
        whole.and_then(|path| path.into_os_string().into_string().ok()).ok_or_else(|| {
            Error::configuration("folder_not_found", format!("cannot use the folder {folder:?}"))
        })
    });
    let servers = options.mcp_servers.iter().map(|(name, server)| {
        let kind = if matches!(server.0, Transport::Http { .. }) { "http" } else { "stdio" };
        (name.clone(), json!({kind: server.0}))
    });
    let subagents = options.subagents.iter().map(|agent| (agent.name.clone(), json!(agent)));
    Ok(json!({
        "local": {"cwd": Vec::from_iter(cwd.transpose()?), "trust": options.trust},
        "model": options.model.as_ref().map(|id| json!({"id": id})),
        "mode": options.mode.map(|it| format!("AGENT_MODE_OPTION_{}", it.name().to_uppercase())),
        "tools": options.tools.as_ref().map(|names| json!({"names": names})),
        "disallowedTools": options.disallowed_tools,
        "systemPrompt": options.system_prompt,
        "limits": options.limits,
        "mcpServers": Map::from_iter(servers),
        "agents": Map::from_iter(subagents),
    }))
}
