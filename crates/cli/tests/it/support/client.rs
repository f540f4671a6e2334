//! A blocking client of a server's API.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use drover_protocol::Event;
use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request, Response};
use ureq::{Body, Error};

use super::{DEADLINE, wait_until};

#[derive(Clone)]
pub(crate) struct Client {
    url: String,
    headers: Vec<(String, String)>,
    max_redirects: u32,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// Null unless `text` is JSON.
    pub body: Value,
    pub text: String,
}

/// A run that a server has accepted.
#[derive(Clone, Debug)]
pub(crate) struct Started {
    pub agent: String,
    pub run: String,
}

/// Yields each event of a stream until the connection closes.
pub(crate) struct Sse {
    pub headers: HeaderMap,
    reader: BufReader<ureq::BodyReader<'static>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Frame {
    pub id: Option<String>,
    pub event: String,
    pub data: Value,
}

impl Client {
    pub(crate) fn new(url: &str) -> Self {
        Self { url: url.to_owned(), headers: Vec::new(), max_redirects: 10 }
    }

    pub(crate) fn without_redirects(self) -> Self {
        Self { max_redirects: 0, ..self }
    }

    /// The same client, sending one more header.
    pub(crate) fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.to_owned(), value.to_owned()));
        client
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "")
    }

    #[track_caller]
    pub(crate) fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, &body.to_string())
    }

    #[track_caller]
    pub(crate) fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, "")
    }

    #[track_caller]
    pub(crate) fn send(&self, method: &str, path: &str, body: &str) -> Reply {
        self.try_send(method, path, body).unwrap()
    }

    /// An error is a connection that failed.
    pub(crate) fn try_send(&self, method: &str, path: &str, body: &str) -> Result<Reply, Error> {
        Reply::of(self.exchange(method, path, body)?)
    }

    /// An agent without a repository.
    #[track_caller]
    pub(crate) fn prompt(&self, text: &str) -> Started {
        self.create(json!({"prompt": {"text": text}}))
    }

    #[track_caller]
    pub(crate) fn create(&self, body: Value) -> Started {
        Started::of(&self.post("/v1/agents", body).is(201))
    }

    #[track_caller]
    pub(crate) fn follow_up(&self, before: &Started, text: &str) -> Started {
        let body = json!({"prompt": {"text": text}});
        Started::of(&self.post(&format!("{}/runs", before.path()), body).is(201))
    }

    /// The run, once it has ended.
    #[track_caller]
    pub(crate) fn wait(&self, started: &Started) -> Value {
        let mut run = Value::Null;
        wait_until("the run has ended", || {
            std::thread::sleep(Duration::from_millis(20));
            run = self.get(&started.run_path()).is(200);
            run["status"] != "CREATING" && run["status"] != "RUNNING"
        });
        run
    }

    /// The run, which must end well.
    #[track_caller]
    pub(crate) fn finish(&self, started: &Started) -> Value {
        let run = self.wait(started);
        assert_eq!(run["status"], "FINISHED", "{run:#}");
        run
    }

    /// The agent's whole log.
    #[track_caller]
    pub(crate) fn events(&self, started: &Started) -> Vec<Event> {
        let (mut events, mut after) = (Vec::new(), json!(0));
        while !after.is_null() {
            let mut page = self.get(&format!("{}/events?after={after}", started.path())).is(200);
            events.extend(serde_json::from_value::<Vec<Event>>(page["items"].take()).unwrap());
            after = page["nextAfter"].take();
        }
        events
    }

    #[track_caller]
    pub(crate) fn stream(&self, path: &str, last_id: Option<&str>) -> Sse {
        self.try_stream(path, last_id).unwrap().unwrap()
    }

    /// The inner error is the server's refusal.
    pub(crate) fn try_stream(
        &self,
        path: &str,
        last_id: Option<&str>,
    ) -> Result<Result<Sse, Reply>, Error> {
        let client = last_id.map_or_else(|| self.clone(), |id| self.with("last-event-id", id));
        let response = client.exchange("GET", path, "")?;
        if response.status() != 200 {
            return Reply::of(response).map(Err);
        }
        let (head, body) = response.into_parts();
        Ok(Ok(Sse { headers: head.headers, reader: BufReader::new(body.into_reader()) }))
    }

    fn exchange(&self, method: &str, path: &str, body: &str) -> Result<Response<Body>, Error> {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let config = config.max_redirects(self.max_redirects);
        let agent = config.timeout_global(Some(DEADLINE * 2)).build().new_agent();
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let has_type = self.headers.iter().any(|(name, _)| name == "content-type");
        match body {
            "" => agent.run(request.body(()).unwrap()),
            _ if has_type => agent.run(request.body(body).unwrap()),
            _ => agent.run(request.header("content-type", "application/json").body(body).unwrap()),
        }
    }
}

impl Reply {
    fn of(response: Response<Body>) -> Result<Self, Error> {
        let (head, body) = response.into_parts();
        let text = body.into_with_config().lossy_utf8(true).read_to_string()?;
        let body = serde_json::from_str(&text).unwrap_or_default();
        Ok(Self { status: head.status.as_u16(), headers: head.headers, body, text })
    }

    #[track_caller]
    pub(crate) fn is(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.body
    }

    /// Returns the error's message.
    #[track_caller]
    pub(crate) fn fails(self, status: u16, code: &str) -> String {
        let body = self.is(status);
        assert_eq!(body["error"]["code"], code, "{body}");
        body["error"]["message"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}

impl Started {
    /// From a reply that holds `run`.
    #[track_caller]
    pub(crate) fn of(reply: &Value) -> Self {
        let [agent, run] = ["agentId", "id"].map(|key| reply["run"][key].as_str().unwrap().into());
        Self { agent, run }
    }

    pub(crate) fn path(&self) -> String {
        format!("/v1/agents/{}", self.agent)
    }

    pub(crate) fn run_path(&self) -> String {
        format!("{}/runs/{}", self.path(), self.run)
    }

    pub(crate) fn stream_path(&self) -> String {
        format!("{}/stream", self.run_path())
    }
}

impl Sse {
    /// Whatever it holds until then.
    #[track_caller]
    pub(crate) fn wait_for_end(mut self) {
        std::io::copy(&mut self.reader, &mut std::io::sink()).unwrap();
    }

    /// The events up to and including the first that is `wanted`.
    #[track_caller]
    pub(crate) fn until(&mut self, wanted: impl Fn(&Frame) -> bool) -> Vec<Frame> {
        let mut frames = Vec::new();
        while !frames.last().is_some_and(&wanted) {
            let Some(frame) = self.next() else { panic!("the stream ended after {frames:#?}") };
            frames.push(frame);
        }
        frames
    }
}

impl Iterator for Sse {
    type Item = Frame;

    /// As strict as the strictest client: line feeds alone, and a space after each colon.
    fn next(&mut self) -> Option<Frame> {
        let mut frame = Frame::default();
        loop {
            let mut line = String::new();
            self.reader.read_line(&mut line).ok()?;
            let line = line.strip_suffix('\n')?;
            assert!(!line.contains('\r'), "{line:?}");
            match line.split_once(": ") {
                None if line.is_empty() => return Some(frame),
                Some(("id", id)) => frame.id = Some(id.to_owned()),
                Some(("event", event)) => event.clone_into(&mut frame.event),
                Some(("data", data)) => frame.data = serde_json::from_str(data).unwrap(),
                _ => panic!("not a field: {line:?}"),
            }
        }
    }
}
