//! A `drover serve` to measure.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use drover_protocol::Api;
use drover_testkit::ScriptedModel;
use drover_testkit::github::GitHub;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

pub(super) const KEY: &str = "the-key-of-a-server-under-measurement";

pub(super) struct Server {
    process: Child,
    url: String,
    client: ureq::Agent,
}

impl Server {
    /// `settings` goes on from `[server]` in config.toml.
    pub(super) fn start(
        binary: &Path,
        home: &Path,
        model: &ScriptedModel,
        settings: &str,
    ) -> Result<Self> {
        let config = format!("{}[server]\n{settings}", model.config_toml(Api::Responses));
        let mut command = Command::new(binary);
        command.arg("serve");
        Self::launch(command, home, &config)
    }

    /// `command` is `drover serve` or `drover worker`.
    pub(super) fn launch(mut command: Command, home: &Path, config: &str) -> Result<Self> {
        fs::create_dir_all(home)?;
        fs::write(home.join("config.toml"), config)?;
        command.args(["--listen", "127.0.0.1:0"]);
        command.env("DROVER_HOME", home).env("DROVER_ADMIN_KEY", KEY).envs(GitHub::VARIABLES);
        command.stdout(Stdio::piped()).stderr(fs::File::create(home.join("log"))?);
        let client = ureq::Agent::config_builder().proxy(None).max_redirects(0).build().new_agent();
        let mut server = Self { process: command.spawn()?, url: String::new(), client };

        let stdout = server.process.stdout.as_mut().context("the server has no output")?;
        let mut lines = BufReader::new(stdout).lines().map_while(Result::ok);
        let url = lines.find_map(|line| Some(line.split_once("Listening on ")?.1.to_owned()));
        server.url =
            url.with_context(|| fs::read_to_string(home.join("log")).unwrap_or_default())?;
        Ok(server)
    }

    pub(super) fn id(&self) -> u32 {
        self.process.id()
    }

    /// SIGTERM, and then its end.
    pub(super) fn stop(mut self) -> Result<()> {
        kill_process(Pid::from_child(&self.process), Signal::TERM)?;
        ensure!(self.process.wait()?.success(), "the server did not stop well");
        Ok(())
    }

    pub(super) fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    pub(super) fn get(&self, path: &str) -> Result<String> {
        let request = self.client.get(format!("{}{path}", self.url));
        let mut reply = request.header("authorization", format!("Bearer {KEY}")).call()?;
        Ok(reply.body_mut().read_to_string()?)
    }

    pub(super) fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.post_as(KEY, path, body)
    }

    pub(super) fn post_as(&self, key: &str, path: &str, body: &Value) -> Result<Value> {
        let request = self.client.post(format!("{}{path}", self.url));
        let request = request.header("authorization", format!("Bearer {key}"));
        let mut reply = request.content_type("application/json").send(body.to_string())?;
        Ok(serde_json::from_str(&reply.body_mut().read_to_string()?)?)
    }

    /// Gives the cookie with which to ask for the dashboard's pages.
    pub(super) fn sign_in(&self, key: &str) -> Result<String> {
        let reply = self.client.post(format!("{}/sign-in", self.url)).send_form([("key", key)])?;
        let cookie = reply.headers().get("set-cookie").context("no cookie was set")?.to_str()?;
        Ok(cookie.split(';').next().unwrap_or_default().to_owned())
    }

    pub(super) fn page(&self, path: &str, cookie: &str) -> Result<String> {
        let request = self.client.get(format!("{}{path}", self.url));
        let mut reply = request.header("cookie", cookie).call()?;
        ensure!(reply.status() == 200, "the status is {}", reply.status());
        Ok(reply.body_mut().read_to_string()?)
    }

    pub(super) fn metric(&self, name: &str) -> Result<f64> {
        let (page, start) = (self.get("/metrics")?, format!("drover_{name} "));
        let value = page.lines().find_map(|line| line.strip_prefix(&start));
        Ok(value.with_context(|| format!("there is no metric {name}"))?.parse()?)
    }

    /// Creates an agent, and returns the path of its run.
    pub(super) fn create(&self, body: &Value) -> Result<String> {
        let run = self.post("/v1/agents", body)?["run"].take();
        let (agent, run) = run["agentId"].as_str().zip(run["id"].as_str()).context("no run")?;
        Ok(format!("/v1/agents/{agent}/runs/{run}"))
    }

    pub(super) fn wait_until_idle(&self) -> Result<()> {
        let is_idle = |page: String| {
            ["runs_running 0\n", "runs_queued 0\n"].iter().all(|line| page.contains(line))
        };
        let began = Instant::now();
        loop {
            if is_idle(self.get("/metrics")?) {
                return Ok(());
            }
            ensure!(began.elapsed() < Duration::from_secs(600), "some runs did not end");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub(super) fn wait_until_finished(&self, run_path: &str) -> Result<()> {
        let run = self.wait_for_end(run_path, Duration::from_millis(10))?;
        ensure!(run["status"] == "FINISHED", "the run did not finish: {run}");
        Ok(())
    }

    /// Asks for the run, with `pause` in between, until it has ended.
    pub(super) fn wait_for_end(&self, run_path: &str, pause: Duration) -> Result<Value> {
        let began = Instant::now();
        loop {
            let run: Value = serde_json::from_str(&self.get(run_path)?)?;
            if run["status"] != "CREATING" && run["status"] != "RUNNING" {
                return Ok(run);
            }
            ensure!(began.elapsed() < Duration::from_secs(600), "the run did not end: {run}");
            std::thread::sleep(pause);
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
