//! Cases that are written in TypeScript. Their tests run in a Node process of their own, which has
//! no secrets and reaches no host, and which outlives a tool that kills the bot's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use drover_bot::{
    Bot, Callbacks, Confinement, Failure, Host, HostError, Hosts, Launch, Problem, Problems,
    own_node_modules,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::case::{Body, Case, Reporter};
use super::error::Stop;
use super::judge::Question;
use super::results::Check;
use super::scene::Scene;
use super::{dataset, lock};

const PATIENCE: Duration = Duration::from_secs(120);
const MAX_CONCURRENCY: usize = 200;
const SKIPPED: &str = "skipped";

pub(crate) struct Scripts {
    hosts: Hosts,
    host: Mutex<Arc<Host>>,
    project: PathBuf,
}

/// What `evals.config.ts` says.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Settings {
    pub max_concurrency: Option<usize>,
    pub timeout_ms: Option<std::num::NonZeroU64>,
    pub judge: Option<String>,
    pub allow_skipped: bool,
    pub reporters: Vec<Reporter>,
}

#[derive(Deserialize)]
struct Listing {
    cases: Vec<Value>,
    config: Value,
    problems: Vec<Failure>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Listed {
    id: String,
    file: String,
    description: Option<String>,
    tags: Vec<String>,
    timeout_ms: Option<std::num::NonZeroU64>,
    iterations: Option<u32>,
    judge: Option<String>,
    metadata: Map<String, Value>,
    real_writes: bool,
    fixture: super::fixture::Fixture,
    reporters: Vec<Reporter>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Outcome {
    pub checks: Vec<Check>,
    pub metrics: Map<String, Value>,
    pub logs: Vec<String>,
    skipped: Option<String>,
    error: Option<Failure>,
}

/// Answers what an eval file asks for. Outside a test there is no scene.
struct Desk {
    project: PathBuf,
    scene: Option<Arc<Scene>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Asked {
    path: String,
    message: String,
    files: BTreeMap<String, String>,
    approved: bool,
    question: Option<Question>,
    prompt: String,
    model: Option<String>,
}

impl Scripts {
    /// `None` if the project has no such case, and so its evals need no Node.
    pub(crate) fn of(hosts: &Hosts, bot: &Bot, project: &Path) -> Option<Self> {
        bot.manifest.modules.iter().any(|module| module.kind.is_eval()).then(|| Self {
            host: Mutex::new(start(hosts, bot, project)),
            hosts: hosts.clone(),
            project: project.to_owned(),
        })
    }

    pub(crate) async fn list(
        &self,
        problems: &mut Problems,
    ) -> Result<(Vec<Case>, Settings), HostError> {
        let listing: Listing = self.request("eval.list", json!({}), None).await?;
        problems.0.extend(listing.problems.into_iter().map(
            |Failure { message, file, line, .. }| Problem {
                file: file.map(PathBuf::from),
                line,
                ..Problem::new("", message)
            },
        ));
        let mut cases = Vec::new();
        for listed in listing.cases {
            let file = super::text_of(&listed["file"]);
            cases.extend(read::<Listed>(listed, &file, problems).map(Case::from));
        }
        let file = "evals/evals.config.ts";
        let settings: Settings = read(listing.config, file, problems).unwrap_or_default();
        if settings.max_concurrency.is_some_and(|it| !(1..=MAX_CONCURRENCY).contains(&it)) {
            let problem =
                Problem::new("maxConcurrency", format!("it is from 1 to {MAX_CONCURRENCY}"));
            problems.0.push(Problem { file: Some(file.into()), ..problem });
        }
        Ok((cases, settings))
    }

    pub(crate) async fn run(
        &self,
        id: &str,
        case: &Case,
        scene: &Arc<Scene>,
    ) -> Result<Outcome, Stop> {
        let params =
            json!({ "id": id, "iteration": case.iteration, "iterations": case.iterations });
        let outcome = self.request("eval.run", params, Some(Arc::clone(scene))).await;
        outcome.map_err(|error| Stop::Failed(error.to_string().replacen("bot's", "test's", 1)))
    }

    /// Calls `hook` of the config's reporters, and of those of `cases`.
    pub(crate) async fn report(
        &self,
        hook: &str,
        cases: &[&Case],
        payload: Value,
    ) -> Result<(), String> {
        let ids: Vec<_> = cases.iter().map(|case| case.base_id()).collect();
        let params = json!({ "hook": hook, "ids": ids, "payload": payload });
        let reported = self.request::<Value>("eval.report", params, None).await;
        reported.map(drop).map_err(|error| format!("a reporter's {hook} failed: {error}"))
    }

    /// For after a timeout: a test that never yields would hold up all that come after it.
    pub(crate) fn renew(&self) {
        let mut host = lock(&self.host);
        *host = start(&self.hosts, host.bot(), &self.project);
    }

    async fn request<R: DeserializeOwned>(
        &self,
        method: &str,
        params: Value,
        scene: Option<Arc<Scene>>,
    ) -> Result<R, HostError> {
        let (host, limit) = (Arc::clone(&lock(&self.host)), scene.is_none().then_some(PATIENCE));
        let desk = Desk { project: self.project.clone(), scene };
        host.request(method, params, Arc::new(desk), limit).await
    }
}

fn start(hosts: &Hosts, bot: &Bot, project: &Path) -> Arc<Host> {
    let (node_modules, confinement) = (own_node_modules(project), Confinement::Isolated);
    hosts.host(bot, Launch { node_modules, confinement, ..Launch::default() })
}

fn read<T: DeserializeOwned>(value: Value, file: &str, problems: &mut Problems) -> Option<T> {
    let read = serde_path_to_error::deserialize(value).map_err(|error| {
        let field = error.path().to_string().replacen("fixture.", "", 1);
        problems.0.push(Problem { file: Some(file.into()), ..Problem::new(field, error.inner()) });
    });
    read.ok()
}

impl From<Listed> for Case {
    fn from(it: Listed) -> Self {
        Self {
            body: Body::Script(it.id.clone()),
            id: it.id,
            file: it.file,
            description: it.description,
            tags: it.tags,
            metadata: it.metadata,
            iteration: 1,
            iterations: it.iterations.unwrap_or(1),
            real_writes: it.real_writes,
            timeout: it.timeout_ms.map(|it| Duration::from_millis(it.get())),
            judge: it.judge,
            fixture: it.fixture,
            reporters: it.reporters,
        }
    }
}

impl Outcome {
    pub(crate) fn stop(&self) -> Option<Stop> {
        self.error.as_ref().map(Stop::from).or(self.skipped.clone().map(Stop::Skipped))
    }
}

#[async_trait]
impl Callbacks for Desk {
    async fn call(&self, method: &str, params: Value) -> Result<Value, Failure> {
        self.answer(method, params).await.map_err(|stop| match stop {
            Stop::Failed(message) => Failure::new(message),
            Stop::Skipped(message) => Failure::new(message).with_code(SKIPPED),
        })
    }
}

impl Desk {
    async fn answer(&self, method: &str, params: Value) -> Result<Value, Stop> {
        let asked = Asked::deserialize(&params)?;
        let model = asked.model.as_deref();
        Ok(match (method, &self.scene, &asked.question) {
            ("eval.load", ..) => dataset::load(&self.project, &asked.path)?,
            ("eval.send", Some(it), _) => json!(it.send(asked.message, asked.files).await?),
            ("eval.deliver", Some(it), _) => {
                json!(it.deliver(&serde_json::from_value(params)?).await?)
            }
            ("eval.respond", Some(it), _) => json!(it.respond(asked.approved).await?),
            ("eval.grade", Some(it), Some(question)) => json!(it.grade(question, model).await?),
            ("eval.ask", Some(it), _) => json!(it.ask(asked.prompt, model).await?),
            ("scope.end", ..) => Value::Null,
            _ => return Err(format!("an eval cannot call {method} here").into()),
        })
    }
}
