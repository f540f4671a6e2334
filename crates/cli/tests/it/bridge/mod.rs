//! `drover bridge`, as an adapter of `sdk.v1` uses it.

mod cloud;
mod lifetime;
mod policy;
mod runs;
mod tools;

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Client, Fixture, Launch, Running};

const AGENTS: &str = "sdk.v1.SdkAgentService";
const CONTROL: &str = "sdk.v1.SdkBridgeControlService";

struct Bridge {
    process: Running,
    url: String,
    token: String,
}

/// The messages of a stream. It ends before the last frame, which it keeps.
struct Envelopes {
    body: ureq::BodyReader<'static>,
    end: Value,
}

impl Bridge {
    fn start(fixture: &Fixture) -> Self {
        Self::of(&mut fixture.command(&["bridge"]))
    }

    #[track_caller]
    fn of(command: &mut Command) -> Self {
        let process = command.start();
        process.wait_for_stderr("}\n");
        let printed = process.stderr_so_far();
        let line = printed.lines().find_map(|it| it.strip_prefix("cursor-sdk-bridge ready "));
        let ready: Value = serde_json::from_str(line.unwrap()).unwrap();
        assert_eq!((&ready["schemaVersion"], &ready["protocol"]), (&json!(1), &json!("connect")));
        let file = text(&ready["authTokenFile"]);
        assert_eq!(std::fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
        let token = std::fs::read_to_string(file).unwrap();
        Self { process, url: text(&ready["url"]).to_owned(), token }
    }

    fn client(&self) -> Client {
        Client::new(&self.url).with("authorization", &format!("Bearer {}", self.token))
    }

    /// A `method` without a slash is the agent service's.
    #[track_caller]
    fn try_call(&self, method: &str, body: Value) -> (u16, Value) {
        let service = if method.contains('/') { String::new() } else { format!("{AGENTS}/") };
        let response = self.post(&format!("{service}{method}"), "json", body.to_string().into());
        let status = response.status().as_u16();
        (status, serde_json::from_reader(response.into_body().into_reader()).unwrap())
    }

    #[track_caller]
    fn call(&self, method: &str, body: Value) -> Value {
        let (status, reply) = self.try_call(method, body);
        assert_eq!(status, 200, "{reply}");
        reply
    }

    /// The message of an error that must have `code`.
    #[track_caller]
    fn fails(&self, method: &str, body: Value, code: &str) -> String {
        let (status, error) = self.try_call(method, body);
        assert_ne!(status, 200);
        message_of(&error, code)
    }

    #[track_caller]
    fn create(&self, options: Value) -> String {
        text(&self.call("CreateAgent", json!({"options": options}))["agentId"]).to_owned()
    }

    fn send(&self, agent: &str, text: &str) -> Envelopes {
        let options = json!({"enableDeltas": true, "enableSteps": true});
        self.stream(
            "Send",
            json!({"agentId": agent, "message": {"text": text}, "options": options}),
        )
    }

    /// The result of one prompt to a new agent.
    #[track_caller]
    fn prompt(&self, options: Value) -> Value {
        self.send(&self.create(options), "Go").result()
    }

    fn stream(&self, method: &str, body: Value) -> Envelopes {
        let json = body.to_string();
        let frame = [&[0][..], &(json.len() as u32).to_be_bytes(), json.as_bytes()].concat();
        let response = self.post(&format!("{AGENTS}/{method}"), "connect+json", frame);
        assert_eq!(response.status(), 200);
        Envelopes { body: response.into_body().into_reader(), end: Value::Null }
    }

    fn post(&self, path: &str, kind: &str, body: Vec<u8>) -> ureq::http::Response<ureq::Body> {
        let request = ureq::post(format!("{}/{path}", self.url)).config().proxy(None);
        let request = request.http_status_as_error(false);
        let request = request.timeout_global(Some(Duration::from_secs(300))).build();
        let request = request.header("authorization", format!("Bearer {}", self.token));
        request.header("content-type", format!("application/{kind}")).send(&body[..]).unwrap()
    }
}

impl Iterator for Envelopes {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        while self.end.is_null() {
            let mut head = [0; 5];
            self.body.read_exact(&mut head).unwrap();
            let mut json = vec![0; u32::from_be_bytes(head[1..].try_into().unwrap()) as usize];
            self.body.read_exact(&mut json).unwrap();
            match serde_json::from_slice(&json).unwrap() {
                end if head[0] == 2 => self.end = end,
                keepalive if keepalive == json!({}) => {}
                envelope => return Some(envelope),
            }
        }
        None
    }
}

impl Envelopes {
    #[track_caller]
    fn all(mut self) -> Vec<Value> {
        let all: Vec<_> = self.by_ref().collect();
        assert_eq!(self.end, json!({}));
        all
    }

    #[track_caller]
    fn result(self) -> Value {
        result_of(&self.all())
    }

    /// Up to and including the first message of this type.
    #[track_caller]
    fn until(&mut self, kind: &str) -> Vec<Value> {
        let mut seen: Vec<Value> = Vec::new();
        while seen.last().is_none_or(|last| last["sdkMessage"]["type"] != kind) {
            seen.push(self.next().unwrap_or_else(|| panic!("no {kind} in {seen:?} {}", self.end)));
        }
        seen
    }

    #[track_caller]
    fn fails(mut self, code: &str) -> String {
        self.by_ref().for_each(drop);
        message_of(&self.end["error"], code)
    }
}

#[track_caller]
fn message_of(error: &Value, code: &str) -> String {
    assert_eq!(error["details"][0]["debug"]["code"], code, "{error}");
    text(&error["message"]).to_owned()
}

#[track_caller]
fn result_of(envelopes: &[Value]) -> Value {
    let [.., result, done] = envelopes else { panic!("{envelopes:?}") };
    assert_eq!(done["done"]["runId"], result["result"]["runId"]);
    result["result"]["result"].clone()
}

fn run_id(envelopes: &[Value]) -> &Value {
    &envelopes[0]["sdkMessage"]["message"]["run_id"]
}

fn messages(envelopes: &[Value], kind: &str) -> Vec<Value> {
    let all = envelopes.iter().map(|envelope| envelope["sdkMessage"]["message"].clone());
    all.filter(|message| message["type"] == kind).collect()
}

fn said(envelopes: &[Value]) -> String {
    let pieces = messages(envelopes, "assistant");
    pieces.iter().map(|it| text(&it["message"]["content"][0]["text"])).collect()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
fn status(run: &Value) -> &str {
    text(&run["status"]).trim_start_matches("RUN_LIFECYCLE_STATUS_")
}
