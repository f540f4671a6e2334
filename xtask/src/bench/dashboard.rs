//! The dashboard's pages, with few runs stored and with many.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use drover_protocol::Api;
use drover_testkit::{ScriptedModel, Step};
use serde_json::json;

use super::Target::AtMost;
use super::server::{KEY, Server};
use super::{Figure, millis};

const SIZES: [usize; 2] = [1000, 100_000];
const LOG_LENGTHS: [usize; 2] = [500, 5000];
const ROUNDS: usize = 21;
/// The real runs of which all others are copies.
const ORIGINALS: usize = 20;
const SETTINGS: &str = "requests_a_minute = 0\n";

/// A common word and a common filter that never meet, which the index has to walk side by side.
const WORST_LIST: &str = "/agents?q=dependencies&bot=triage";
const LISTS: [&str; 21] = [
    "/agents",
    "/agents?q=upgr+dependencies",
    "/agents?q=needle",
    "/agents?q=nothing",
    "/agents?status=error",
    "/agents?status=waiting",
    "/agents?source=automation",
    "/agents?bot=rare",
    "/agents?bot=triage&status=finished",
    "/agents?bot=triage&source=api",
    "/agents?repository=acme/none",
    "/agents?owner=ada",
    "/agents?archived=true",
    "/automations",
    "/automations/triage",
    "/automations/triage/runs",
    "/deliveries",
    "/deliveries?bot=rare",
    "/deliveries?outcome=started",
    "/deliveries?service=github&outcome=failed",
    "/usage",
];

/// A server, with the cookies of an admin and of a member.
struct Site {
    server: Server,
    cookies: [String; 2],
    /// The pages of the agents whose logs have [`LOG_LENGTHS`].
    transcripts: Vec<String>,
}

pub(super) fn measure(binary: &Path, scratch: &Path) -> Result<Vec<Figure>> {
    let model = ScriptedModel::lean(Api::Responses, |request| {
        match request.matches("function_call_output").count() {
            _ if request.contains("Break the build") => Step::error(400, json!({"error": "no"})),
            step @ ..10 if request.contains("Take long") => {
                Step::shell(format!("seq {step} 400")).with_text("Next, **more** of the same.")
            }
            _ => Step::text("done"),
        }
    });
    let start = |size: usize| Site::start(binary, &scratch.join(size.to_string()), &model, size);
    let (few, many) = (start(SIZES[0])?, start(SIZES[1])?);

    let (mut figures, mut times) = (Vec::new(), Vec::new());
    for name in LISTS.into_iter().chain([WORST_LIST]) {
        let mut values = Vec::new();
        for viewer in 0..2 {
            let [short, long] = race([(&few, name), (&many, name)], viewer)?;
            values.push(long / short);
            times.push(long);
        }
        let target = (name != WORST_LIST).then_some(AtMost(2.0));
        // Of two values, the median that is reported is the greater.
        figures.push(Figure { name: name.to_owned(), unit: "times", target, values });
    }
    figures.push(Figure {
        name: "A list, with 100,000 runs".to_owned(),
        unit: "ms",
        target: None,
        values: times,
    });

    let [short, long] = race([0, 1].map(|index| (&many, &*many.transcripts[index])), 0)?;
    let headings = [
        ("An agent's page, with 5,000 events", "ms", Some(AtMost(50.0))),
        ("The same, to one with 500", "times", Some(AtMost(2.0))),
    ];
    figures.extend(Figure::all(headings, &[[long, long / short]]));
    Ok(figures)
}

/// The median time of each page. They take turns, so that a busy machine slows both.
fn race(pages: [(&Site, &str); 2], viewer: usize) -> Result<[f64; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for ((site, path), times) in pages.iter().zip(&mut times) {
            let began = Instant::now();
            site.server.page(path, &site.cookies[viewer]).with_context(|| format!("GET {path}"))?;
            times.push(millis(began.elapsed()));
        }
    }
    Ok(times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    }))
}

impl Site {
    fn start(binary: &Path, home: &Path, model: &ScriptedModel, size: usize) -> Result<Self> {
        let server = Server::start(binary, home, model, SETTINGS)?;
        server.post("/v1/users", &json!({"name": "ada"}))?;
        let made = server.post("/v1/keys", &json!({"user": "ada", "name": "bench"}))?;
        let member = made["key"].as_str().context("no key")?;
        for name in ["rare", "triage"] {
            let triggers = json!([{"on": "webhook"}]);
            let bot = json!({"name": name, "instructions": "Go.", "scope": "team_owned", "triggers": triggers});
            server.post("/v1/automations", &bot)?;
        }
        let create = |key: &str, text: &str| -> Result<String> {
            let made = server.post_as(key, "/v1/agents", &json!({"prompt": {"text": text}}))?;
            Ok(made["agent"]["id"].as_str().context("no agent")?.to_owned())
        };
        let run_now = |bot: &str| server.post(&format!("/v1/automations/{bot}/runs"), &json!({}));

        // These stay single and become the oldest, so that a scan would find them last.
        let long: Vec<_> =
            LOG_LENGTHS.iter().map(|_| create(KEY, "Take long")).collect::<Result<_>>()?;
        run_now("rare")?;
        let last_single = create(member, "Find the needle")?;
        for _ in 0..ORIGINALS / 5 {
            create(KEY, "Upgrade the dependencies")?;
            create(member, "Upgrade the dependencies")?;
            create(member, "Break the build")?;
            run_now("triage")?;
            run_now("triage")?;
        }
        server.wait_until_idle()?;
        drop(server);

        let logs = long.iter().zip(LOG_LENGTHS).map(|(agent, length)| lengthening(agent, length));
        let script = copying(&last_single, size / ORIGINALS) + &logs.collect::<String>();
        sqlite(&home.join("drover.db"), &script)?;

        let server = Server::start(binary, home, model, SETTINGS)?;
        let cookies = [server.sign_in(KEY)?, server.sign_in(member)?];
        let transcripts = long.iter().map(|agent| format!("/agents/{agent}")).collect();
        Ok(Self { server, cookies, transcripts })
    }
}

/// SQL that makes `count` of each row that is newer than `last_single`, spread over six days.
fn copying(last_single: &str, count: usize) -> String {
    const DAY: usize = 86_400_000_000;
    const TABLES: [(&str, &str, &[&str]); 5] = [
        ("agents", "created_at", &["id", "latest_run_id"]),
        ("runs", "created_at", &["id", "agent_id"]),
        ("bot_runs", "created_at", &["run_id", "agent_id"]),
        ("deliveries", "received_at", &["id", "source_id"]),
        ("dispatches", "received_at", &["delivery_id", "key", "topic", "agent_id", "run_id"]),
    ];
    let (step, age) = (6 * DAY / count, 6 * DAY + DAY / 2);
    let mut sql = format!(
        "CREATE TEMP TABLE copies AS SELECT value AS n FROM generate_series(1, {count} - 1);
         CREATE TEMP TABLE start AS
             SELECT runs.created_at AS at FROM runs WHERE agent_id = '{last_single}';
         INSERT INTO agent_index (rowid, words, facets)
             SELECT agent_index.rowid - n * {step}, words, facets FROM agent_index, copies, start
             WHERE agent_index.rowid > at ORDER BY 1;
         UPDATE agent_index SET rowid = rowid - {age} WHERE rowid IN
             (SELECT created_at FROM agents, start WHERE created_at <= at);"
    );
    for (table, time, ids) in TABLES {
        let ids: String = ids.iter().map(|id| format!(", {id} = {id} || '-' || n")).collect();
        sql += &format!(
            "CREATE TEMP TABLE made AS SELECT {table}.*, n FROM {table}, copies, start WHERE {time} > at;
             UPDATE {table} SET {time} = {time} - {age} WHERE {time} <= (SELECT at FROM start);
             UPDATE made SET {time} = {time} - n * {step}{ids};
             ALTER TABLE made DROP COLUMN n;
             INSERT INTO {table} SELECT * FROM made;
             DROP TABLE made;"
        );
    }
    sql + "DELETE FROM daily_usage;
           INSERT INTO daily_usage
           SELECT day, owner, bot, source, model, SUM(runs), SUM(finished_runs), SUM(failed_runs),
                  SUM(input_tokens), 0, 0, SUM(output_tokens), 0, SUM(cost_usd), SUM(unpriced_calls)
           FROM run_usage GROUP BY 1, 2, 3, 4, 5;"
}

/// SQL that repeats an agent's log until it has at least `length` events.
fn lengthening(agent: &str, length: usize) -> String {
    format!(
        "INSERT INTO events (agent_id, seq, version, run_id, attempt, at, body)
             SELECT agent_id, seq + value * last_seq, version, run_id, attempt, at, body
             FROM events, agents, generate_series(1, {length})
             WHERE agent_id = '{agent}' AND agents.id = agent_id AND value * last_seq < {length};
         UPDATE agents SET last_seq = (SELECT MAX(seq) FROM events WHERE agent_id = agents.id)
             WHERE id = '{agent}';"
    )
}

fn sqlite(database: &Path, script: &str) -> Result<()> {
    let mut command = Command::new("sqlite3");
    command.arg("-bail").arg(database).stdin(Stdio::piped());
    let mut process = command.spawn().context("this benchmark needs `sqlite3` on PATH")?;
    let mut input = process.stdin.take().context("sqlite3 has no input")?;
    writeln!(input, "BEGIN; {script} COMMIT;")?;
    drop(input);
    ensure!(process.wait()?.success(), "sqlite3 could not fill the database");
    Ok(())
}
