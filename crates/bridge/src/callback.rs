//! Has the client carry out its custom tools.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use drover_model::http::client_builder;
use drover_protocol::{AgentId, CallId};
use drover_runner::ToolHost;
use reqwest::Url;
use serde_json::{Map, Value, json};

use crate::{BridgeError, lock};

const METHOD: [&str; 2] = ["sdk.v1.SdkCustomToolCallbackService", "CallCustomTool"];

/// Where the client listens, if it does. It may say so at any time.
#[derive(Clone, Default)]
pub(crate) struct Callback(Arc<Mutex<Option<Endpoint>>>);

#[derive(Clone)]
struct Endpoint {
    http: reqwest::Client,
    url: Url,
    token: String,
}

struct Host {
    callback: Callback,
    agent: AgentId,
}

impl Callback {
    /// An empty `url` clears it.
    pub(crate) fn set(&self, url: &str, token: &str) -> Result<(), BridgeError> {
        *lock(&self.0) = (!url.is_empty()).then(|| Endpoint::new(url, token)).transpose()?;
        Ok(())
    }

    pub(crate) fn is_set(&self) -> bool {
        lock(&self.0).is_some()
    }

    pub(crate) fn host(&self, agent: &AgentId) -> Arc<dyn ToolHost> {
        Arc::new(Host { callback: self.clone(), agent: agent.clone() })
    }
}

impl Endpoint {
    fn new(url: &str, token: &str) -> Result<Self, BridgeError> {
        let is_local = |url: &Url| {
            let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
            host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
        };
        let url = Url::parse(url).ok().filter(|url| url.scheme() == "http" && is_local(url));
        let mut url = url.filter(|_| !token.is_empty()).ok_or_else(|| {
            BridgeError::invalid(
                "a tool callback needs a token, and an http:// address on loopback",
            )
        })?;
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(METHOD);
        }
        let builder = client_builder(&url, None, None).map_err(BridgeError::internal)?;
        // A call is never sent twice, so it must not meet a connection that the client has closed.
        let http = builder.pool_max_idle_per_host(0).build().map_err(BridgeError::internal)?;
        Ok(Self { http, url, token: token.to_owned() })
    }
}

#[async_trait]
impl ToolHost for Host {
    async fn call(
        &self,
        tool: &str,
        call: &CallId,
        arguments: Map<String, Value>,
    ) -> Result<Value, String> {
        const GONE: &str = "The program that provides this tool did not answer.";
        let Endpoint { http, url, token } = lock(&self.callback.0).clone().ok_or(GONE)?;
        let body =
            json!({"toolName": tool, "args": arguments, "toolCallId": call, "agentId": self.agent});
        let request = http.post(url).bearer_auth(token).header("connect-protocol-version", "1");
        let request = request.header("content-type", "application/json").body(body.to_string());
        let response = request.send().await.map_err(|_| GONE)?;
        let status = response.status();
        let reply = serde_json::from_slice::<Value>(&response.bytes().await.map_err(|_| GONE)?);
        match reply {
            Ok(Value::Object(mut reply)) if status.is_success() => {
                Ok(as_mcp(reply.remove("result").unwrap_or_default()))
            }
            other => {
                let cause = other.ok().and_then(|it| Some(it["message"].as_str()?.to_owned()));
                let unreadable = || format!("its reply ({status}) cannot be read");
                Err(format!("The tool failed: {}", cause.unwrap_or_else(unreadable)))
            }
        }
    }
}

/// A result has to be an object, so clients wrap any other as `value`.
fn as_mcp(result: Value) -> Value {
    let blocks = result["content"].as_array();
    if blocks.is_some_and(|blocks| blocks.iter().all(|block| block["type"].is_string())) {
        return result;
    }
    let is_wrapped = result.as_object().is_some_and(|fields| fields.len() == 1);
    let text = match result.get("value").filter(|_| is_wrapped).unwrap_or(&result) {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    json!({"content": [{"type": "text", "text": text}]})
}
