//! Agents on `drover serve`, over its REST API.

use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response, Url};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::http::{self, Frames};
use crate::wire::{self, Piece, text};
use crate::{AgentOptions, Artifact, Error, ErrorKind, Event, Failure, Model, RunResult};

const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(500)];
const REPLY_TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) struct Server {
    http: reqwest::Client,
    url: Url,
    key: String,
}

impl Server {
    pub(crate) fn new(url: &str, key: &str) -> Result<Self, Error> {
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && (url.username(), url.password(), url.query()) == ("", None, None)
        };
        let url = Url::parse(url).ok().filter(is_plain).ok_or_else(|| {
            let message = "the server's address must be an HTTP URL, with no login or query";
            Error::configuration("bad_url", message)
        })?;
        let key = key.trim().to_owned();
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            let message = "the API key is empty, or has characters that no key has";
            return Err(Error::new(ErrorKind::Authentication, "missing_api_key", message));
        }
        Ok(Self { http: http::client(&url)?, url, key })
    }

    pub(crate) async fn models(&self) -> Result<Vec<Model>, Error> {
        Ok(wire::models(&self.get(&["models"]).await?))
    }

    /// Names a new agent, or finds the one with `id`.
    pub(crate) async fn open(
        &self,
        id: Option<&str>,
        options: &AgentOptions,
    ) -> Result<String, Error> {
        let unfit = |message| Err(Error::configuration("unsupported_option", message));
        if options.folder.is_some() || options.trust.is_some() {
            return unfit("`folder` and `trust` are for local agents");
        }
        let Some(id) = id else { return Ok(format!("bc-{}", Uuid::new_v4())) };
        if !options.repos.is_empty() || !options.subagents.is_empty() {
            return unfit("an agent on a server keeps its repositories and subagents");
        }
        Ok(text(&self.get(&["agents", id]).await?["id"]))
    }

    /// Returns the run's id. A repeat with the same `key` starts no second run.
    pub(crate) async fn send(
        &self,
        agent: &str,
        is_stored: bool,
        options: &AgentOptions,
        prompt: &str,
        key: Uuid,
    ) -> Result<String, Error> {
        let servers = options.mcp_servers.iter().map(|(name, server)| {
            let mut server = json!(server.0);
            server["name"] = json!(name);
            server
        });
        let mut body = json!({
            "prompt": {"text": prompt},
            "model": options.model,
            "mode": options.mode.map(|mode| mode.name()),
            "tools": options.tools,
            "disallowedTools": options.disallowed_tools,
            "systemPrompt": options.system_prompt,
            "limits": options.limits,
            "mcpServers": Some(Vec::from_iter(servers)).filter(|servers| !servers.is_empty()),
        });
        if !is_stored {
            body["agentId"] = json!(agent);
            body["repos"] = json!(options.repos);
            body["customSubagents"] = json!(options.subagents);
        }
        let path: &[&str] = if is_stored { &["agents", agent, "runs"] } else { &["agents"] };
        Ok(text(&self.post(path, &body, key).await?["run"]["id"]))
    }

    pub(crate) async fn follow(
        &self,
        agent: &str,
        run: &str,
        after: Option<&str>,
    ) -> Result<Frames, Error> {
        let request = self.request(Method::GET, self.at(&["agents", agent, "runs", run, "stream"]));
        let opening = self.open_reply(request.header("last-event-id", after.unwrap_or_default()));
        let response = tokio::time::timeout(REPLY_TIMEOUT, opening).await;
        let response = response.map_err(|silence| self.lost(&silence))??;
        Ok(Frames::new(response, |bytes| Some(bytes.windows(2).position(|it| it == b"\n\n")? + 2)))
    }

    pub(crate) fn piece(frame: &[u8]) -> Result<Piece, Error> {
        let frame = String::from_utf8_lossy(frame);
        let field = |name| frame.lines().find_map(|line| line.strip_prefix(name));
        let data: Value = serde_json::from_str(field("data: ").unwrap_or("{}"))
            .map_err(|cause| Error::lost("the run's stream", &cause))?;
        let event = match field("event: ").unwrap_or_default() {
            "assistant" => Some(Event::Text(text(&data["text"]))),
            "thinking" => Some(Event::Thinking(text(&data["text"]))),
            "warning" | "request" => Some(Event::Warning(text(&data["text"]))),
            "tool_call" => Some(wire::call(&data["callId"], &data)),
            "result" | "done" => return Ok(Piece { is_last: true, ..Piece::default() }),
            // The next connection's status says whether the trouble lasts.
            "error" => {
                let (code, message) = (text(&data["code"]), text(&data["message"]));
                return Err(Error::new(ErrorKind::Unavailable, &code, message));
            }
            _ => None,
        };
        Ok(Piece { offset: field("id: ").map(str::to_owned), event, is_last: false })
    }

    pub(crate) async fn result(&self, agent: &str, run: &str) -> Result<Option<RunResult>, Error> {
        let run = self.get(&["agents", agent, "runs", run]).await?;
        let error = &run["error"];
        let parts = [&error["message"], &error["help"]].map(Value::as_str);
        let message = Vec::from_iter(parts.into_iter().flatten()).join(". ");
        Ok(wire::run_result(&run, Failure { code: text(&error["code"]), message }))
    }

    pub(crate) async fn cancel(&self, agent: &str, run: &str) -> Result<(), Error> {
        let path = ["agents", agent, "runs", run, "cancel"];
        self.post(&path, &json!({}), Uuid::new_v4()).await.map(drop)
    }

    pub(crate) async fn steer(&self, agent: &str, run: &str, text: &str) -> Result<bool, Error> {
        // The server would make it a run of its own, or hand it to a later one.
        if self.result(agent, run).await?.is_some() {
            return Ok(false);
        }
        let body = json!({"prompt": {"text": text}, "delivery": "steer"});
        self.post(&["agents", agent, "runs"], &body, Uuid::new_v4()).await.map(|_| true)
    }

    pub(crate) async fn artifacts(&self, agent: &str) -> Result<Vec<Artifact>, Error> {
        let listed = self.get(&["agents", agent, "artifacts"]).await?;
        Ok(wire::items(&listed["items"], |artifact| Artifact {
            path: text(&artifact["path"]),
            size: wire::number(&artifact["sizeBytes"]),
        }))
    }

    pub(crate) async fn download(&self, agent: &str, path: &str) -> Result<Vec<u8>, Error> {
        let mut url = self.at(&["agents", agent, "artifacts", "download"]);
        url.query_pairs_mut().append_pair("path", path);
        let link = self.json(|| self.request(Method::GET, url.clone())).await?;
        // A signed link needs no key, so it gets none.
        let file = self.open_reply(self.http.get(text(&link["url"]))).await?.bytes().await;
        Ok(file.map_err(|cause| self.lost(&cause))?.into())
    }

    async fn get(&self, path: &[&str]) -> Result<Value, Error> {
        self.json(|| self.request(Method::GET, self.at(path))).await
    }

    async fn post(&self, path: &[&str], body: &Value, key: Uuid) -> Result<Value, Error> {
        self.json(|| {
            let request = self.request(Method::POST, self.at(path)).body(body.to_string());
            let request = request.header("content-type", "application/json");
            request.header("idempotency-key", key.to_string())
        })
        .await
    }

    /// Every request here is safe to send again.
    async fn json(&self, request: impl Fn() -> RequestBuilder) -> Result<Value, Error> {
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            let reply = match self.open_reply(request().timeout(REPLY_TIMEOUT)).await {
                Ok(response) => response.bytes().await.map_err(|cause| self.lost(&cause)),
                Err(error) => Err(error),
            };
            match (reply, pauses.next()) {
                (Err(error), Some(pause)) if error.code() == "connection_failed" => {
                    tokio::time::sleep(pause).await;
                }
                (reply, _) => {
                    return serde_json::from_slice(&reply?).map_err(|_| {
                        let message = format!("{} is not a Drover server", self.url);
                        Error::configuration("bad_url", message)
                    });
                }
            }
        }
    }

    async fn open_reply(&self, request: RequestBuilder) -> Result<Response, Error> {
        let response = request.send().await.map_err(|cause| self.lost(&cause))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = response.bytes().await.unwrap_or_default();
        let error = &serde_json::from_slice::<Value>(&body).unwrap_or_default()["error"];
        let unexplained = format!("{} answered {status}", self.url);
        let message = error["message"].as_str().unwrap_or(&unexplained);
        let code = error["code"].as_str().unwrap_or("http_error");
        Err(Error::refusal(status.as_u16(), code, message).with_help(error["help"].as_str()))
    }

    fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.http.request(method, url).bearer_auth(&self.key).header("x-cursor-client-type", "sdk")
    }

    fn at(&self, path: &[&str]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path);
        }
        url
    }

    fn lost(&self, cause: &(dyn std::error::Error + 'static)) -> Error {
        Error::lost(&format!("the server at {}", self.url), cause)
    }
}
