//! What a bot's TypeScript costs: a call of its tool, and a reload under `drover dev`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use drover_protocol::Api;
use drover_testkit::{ScriptedModel, Step};
use serde_json::{Value, json};

use super::Target::AtMost;
use super::{Figure, millis};

const RUNS: usize = 7;
const PAIRS: usize = 100;
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn measure(binary: &Path, scratch: &Path) -> Result<Vec<Figure>> {
    let runs = (0..RUNS).map(|run| measure_once(binary, &scratch.join(run.to_string())));
    let headings = [
        ("A step that calls a built-in tool", "ms", None),
        ("What a TypeScript tool adds to that", "ms", Some(AtMost(1.0))),
        ("Save to the new tool's answer, under dev", "ms", Some(AtMost(1000.0))),
    ];
    Ok(Figure::all(headings, &runs.collect::<Result<Vec<_>>>()?))
}

/// The two kinds of step take turns, so that both meet the same history and the same machine.
fn measure_once(binary: &Path, scratch: &Path) -> Result<[f64; 3]> {
    let pair = |number| {
        [Step::call("skill", json!({"name": "greeting"})), Step::call("echo", json!({"n": number}))]
    };
    let model = ScriptedModel::start((0..PAIRS).flat_map(pair));
    let bot = scratch.join("echo/bot");
    for folder in [bot.join("tools"), bot.join("skills"), scratch.join("home")] {
        fs::create_dir_all(folder)?;
    }
    fs::write(scratch.join("home/config.toml"), model.config_toml(Api::Responses))?;
    fs::write(bot.join("instructions.md"), "Answer.")?;
    fs::write(bot.join("skills/greeting.md"), "Say hello.")?;
    write_tool(&bot, "old")?;

    let dev = Dev::start(binary, scratch)?;
    dev.post("session", &json!({"message": "Go."}))?;
    model.wait_for_requests(2 * PAIRS + 1);
    let requests = model.requests();
    let results = requests.last().context("no request arrived")?.tool_results();
    let is_right = |it: &[String]| it[0].contains("Say hello.") && it[1].starts_with("old");
    ensure!(results.chunks(2).all(is_right), "a step failed: {results:?}");
    let median_from = |first| {
        let steps = requests.windows(2).skip(first).step_by(2);
        let mut times: Vec<_> = steps.map(|pair| pair[1].at - pair[0].at).collect();
        times.sort();
        millis(times[times.len() / 2])
    };
    let (built_in, own) = (median_from(0), median_from(1));

    let saved = Instant::now();
    write_tool(&bot, "new")?;
    dev.wait_for("Reloaded")?;
    let answer = dev.post("tools/echo", &json!({"input": {"n": 1}}))?;
    ensure!(answer["result"] == "new 1", "the old tool answered: {answer}");
    Ok([built_in, own - built_in, millis(saved.elapsed())])
}

fn write_tool(bot: &Path, word: &str) -> Result<()> {
    let tool = format!(
        r#"import {{ defineTool }} from "@drover/sdk/tools";
export default defineTool({{
  description: "Repeats a number.",
  effect: "read",
  inputSchema: {{ type: "object", properties: {{ n: {{ type: "number" }} }} }},
  execute: ({{ n }}: {{ n: number }}) => `{word} ${{n}}`,
}});
"#
    );
    Ok(fs::write(bot.join("tools/echo.ts"), tool)?)
}

struct Dev {
    process: Child,
    url: String,
    said: mpsc::Receiver<String>,
}

impl Dev {
    fn start(binary: &Path, scratch: &Path) -> Result<Self> {
        let mut command = Command::new(binary);
        command.args(["dev", "--no-chat", "--listen", "0"]).current_dir(scratch.join("echo"));
        // It is killed, and so leaves its temporary folders.
        command.env("DROVER_HOME", scratch.join("home")).env("TMPDIR", scratch);
        let (reader, writer) = std::io::pipe()?;
        let process =
            command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        drop(command);
        let (sender, said) = mpsc::channel();
        let lines = BufReader::new(reader).lines().map_while(Result::ok);
        std::thread::spawn(move || lines.for_each(|line| drop(sender.send(line))));
        let mut dev = Self { process, url: String::new(), said };
        dev.url = dev.wait_for("Listening on ")?;
        Ok(dev)
    }

    /// Returns the rest of that line.
    fn wait_for(&self, words: &str) -> Result<String> {
        let mut before = String::new();
        loop {
            let line = self.said.recv_timeout(PATIENCE);
            let line = line.with_context(|| format!("`dev` never said {words:?}:\n{before}"))?;
            match line.split_once(words) {
                Some((_, rest)) => return Ok(rest.to_owned()),
                None => before += &(line + "\n"),
            }
        }
    }

    fn post(&self, path: &str, body: &Value) -> Result<Value> {
        let client = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let request = client.post(format!("{}/bots/echo/v1/{path}", self.url));
        let mut reply = request.content_type("application/json").send(body.to_string())?;
        Ok(serde_json::from_str(&reply.body_mut().read_to_string()?)?)
    }
}

impl Drop for Dev {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
