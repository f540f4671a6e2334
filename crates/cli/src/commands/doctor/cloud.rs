//! `drover doctor --cloud`

use std::path::{Path, PathBuf};

use drover_config::{CloudEnvironment, Config, Home, Layer};
use drover_runner::{Attendant, load_settings};
use drover_workspace::{Checkout, Transfer, WorkspaceError};
use serde::Serialize;
use serde_json::json;

use crate::client::Client;
use crate::cloud::{Preview, Route, Wish};
use crate::error::{CliError, Exit, delivered};
use crate::output::print_json;
use crate::terminal::{BAD, BOLD, CAUTION, GOOD, Line, PLAIN, Screen};
use crate::view::{Entry, Layout, units};

const LABEL_WIDTH: usize = 12;

#[derive(Default, Serialize)]
struct Comparison {
    /// Absent if none is set.
    server: Option<String>,
    reachable: bool,
    repository: Option<String>,
    /// Absent if there is no remote, or no server to ask.
    granted: Option<bool>,
    model: Option<String>,
    /// What would travel.
    commits: usize,
    uncommitted: Vec<String>,
    ignored: Vec<String>,
    /// The services of this machine's own `[cluster]` table.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cluster: Vec<Service>,
    differences: Vec<Difference>,
    /// Each of these would keep a run from starting there.
    problems: Vec<Problem>,
}

#[derive(Serialize)]
struct Service {
    name: &'static str,
    ok: bool,
}

#[derive(Serialize)]
struct Difference {
    kind: &'static str,
    message: String,
}

#[derive(Serialize)]
struct Problem {
    message: String,
    help: Option<String>,
}

pub(super) async fn execute(
    workspace: &Path,
    environment: Option<&str>,
    json: bool,
) -> Result<Exit, CliError> {
    let mut comparison = Comparison::default();
    let compared = comparison.compare(workspace, environment).await;
    comparison.note(compared);
    let is_ready = comparison.problems.is_empty();
    if json {
        let mut object = json!(comparison);
        object["ok"] = is_ready.into();
        print_json(&object)?;
    } else {
        let mut screen = Screen::stdout();
        let lines = comparison.lines(&screen);
        delivered(screen.print(lines))?;
    }
    Ok(if is_ready { Exit::Done } else { Exit::Failed })
}

impl Comparison {
    async fn compare(
        &mut self,
        workspace: &Path,
        environment: Option<&str>,
    ) -> Result<(), CliError> {
        let home = Home::from_env()?;
        let config = Config::load(&home)?;
        let services = super::cluster::check(&config).await;
        for (name, checked) in self.note(services).unwrap_or_default() {
            let ok = self.note(checked).is_some();
            self.cluster.push(Service { name, ok });
        }
        let settings =
            load_settings(&home, &config, workspace, false, &Attendant::default()).await?;
        let checkout = match Checkout::find(workspace).await {
            Err(error @ WorkspaceError::NotACheckout { .. }) => {
                self.differ("repository", format!("{error}, so none of its files can travel"));
                None
            }
            found => Some(found?),
        };
        let upstream = match &checkout {
            Some(checkout) => checkout.upstream().await?,
            None => None,
        };
        self.repository = upstream.as_ref().map(|it| it.url.clone());
        let preview = self.ask(environment).await;

        for warning in settings.unused_on_server() {
            self.differ("settings", warning.to_string());
        }
        if let Some(preview) = &preview {
            self.model = self.note(preview.model().map(str::to_owned));
            self.compare_system(preview, &settings.cloud_environment()?.unwrap_or_default());
            let own = config.model(None).ok().map(|model| model.name());
            if let Some((here, there)) =
                own.zip(self.model.clone()).filter(|(here, there)| here != there)
            {
                self.differ(
                    "model",
                    format!("the default model is {there} there, and {here} here"),
                );
            }
            let (here, there) = (json!(settings.network().mode), json!(preview.network_mode));
            if here != there {
                self.differ(
                    "network",
                    format!("the network mode is {there} there, and {here} here"),
                );
            }
            let (here, there) =
                (json!(settings.permissions().run_mode(None)?), json!(preview.run_mode));
            if there.is_null() {
                self.differ(
                    "run_mode",
                    format!("a run there asks only where a hook does; here the run mode is {here}"),
                );
            } else if here != there {
                self.differ("run_mode", format!("the run mode is {there} there, and {here} here"));
            }
        }

        let Some(checkout) = checkout else { return Ok(()) };
        let route = Route::choose(upstream, preview.as_ref());
        let unpushed = match &route {
            Route::Remote(upstream) => checkout.unpushed(upstream).await?,
            Route::Whole(why) => {
                self.differ(
                    "repository",
                    format!("{why}, so all its history travels and no branch is pushed"),
                );
                Vec::new()
            }
            Route::Nowhere => {
                self.differ(
                    "repository",
                    "the environment has its own repositories, so nothing travels".into(),
                );
                return Ok(());
            }
        };
        let transfer = drover_runner::pack(&home, &config, &checkout, route.remote()).await?;
        let read = settings.files().iter().filter(|read| read.layer == Layer::Repository);
        let read =
            read.map(|read| &read.file).chain(settings.scripts().iter().map(|script| &script.path));
        let read: Vec<_> =
            read.filter_map(|file| file.strip_prefix(checkout.root()).ok()).collect();
        self.compare_policy(&read, &transfer, &unpushed);
        self.compare_files(&transfer, preview.as_ref());
        Ok(())
    }

    /// A server that is not set is no fault: the rest is still worth knowing.
    async fn ask(&mut self, environment: Option<&str>) -> Option<Preview> {
        if !Client::is_set() {
            return None;
        }
        let client = self.note(Client::from_env())?;
        self.server = Some(client.url(&[], &[]).to_string());
        self.note(client.get(client.url(&["healthz"], &[])).await)?;
        self.reachable = true;
        let wish = Wish { repository: self.repository.as_deref(), model: None, environment };
        let preview = client.preview(wish).await;
        let preview = self.note(preview)?;
        self.granted = self.repository.as_ref().map(|_| preview.repository_refusal.is_none());
        Some(preview)
    }

    fn compare_system(&mut self, preview: &Preview, wanted: &CloudEnvironment) {
        let of_image = match (&wanted.build, &wanted.image) {
            (Some(_), _) => &preview.build_refusal,
            (None, Some(_)) => &preview.image_refusal,
            (None, None) => &None,
        };
        for refusal in preview.vm_refusal.iter().chain(of_image) {
            self.problems.push(Problem { message: format!("there, {refusal}"), help: None });
        }
    }

    fn compare_policy(&mut self, read: &[&Path], transfer: &Transfer, unpushed: &[PathBuf]) {
        let is_policy = |path: &&PathBuf| {
            read.contains(&path.as_path())
                || path.iter().any(|name| name == ".cursor" || name == ".drover")
        };
        let is_ignored =
            |file: &&&Path| transfer.ignored.iter().any(|ignored| file.starts_with(ignored));
        let ignored = read.iter().filter(is_ignored).map(|file| (*file, "is ignored by git"));
        let changed = transfer.files.iter().chain(&transfer.private).filter(is_policy);
        let changed = changed.map(|path| (path.as_path(), "has uncommitted changes"));
        let unpushed = unpushed.iter().filter(is_policy);
        let unpushed = unpushed.map(|path| (path.as_path(), "has commits that are not pushed"));
        let mut files: Vec<_> = ignored.chain(changed).chain(unpushed).collect();
        files.sort_by_key(|(path, _)| *path);
        files.dedup_by_key(|(path, _)| *path);
        for (path, why) in files {
            let path = path.display();
            self.differ(
                "policy",
                format!("{path} {why}, and a server reads it from the base branch"),
            );
        }
    }

    fn compare_files(&mut self, transfer: &Transfer, preview: Option<&Preview>) {
        let names = |paths: &[PathBuf]| paths.iter().map(|it| it.display().to_string()).collect();
        self.commits = transfer.commits;
        (self.uncommitted, self.ignored) = (names(&transfer.files), names(&transfer.ignored));
        for (what, paths) in crate::cloud::staying(transfer) {
            let all: Vec<String> = names(paths);
            self.differ("files", format!("{what} stay here: {}", all.join(", ")));
        }
        self.note(preview.map_or(Ok(()), |preview| preview.takes(transfer.bytes.len())));
    }

    fn differ(&mut self, kind: &'static str, message: String) {
        self.differences.push(Difference { kind, message });
    }

    fn note<T>(&mut self, result: Result<T, CliError>) -> Option<T> {
        result
            .map_err(|CliError { message, help, .. }| self.problems.push(Problem { message, help }))
            .ok()
    }

    fn lines(&self, screen: &Screen) -> Vec<Line> {
        let width = screen.wrap_width();
        let server = match (&self.server, self.reachable) {
            (None, _) => (
                CAUTION,
                "none; set DROVER_URL and DROVER_API_KEY to compare its model and network too"
                    .to_owned(),
            ),
            (Some(url), true) => (GOOD, url.clone()),
            (Some(url), false) => (BAD, format!("{url} cannot be reached")),
        };
        let repository = match (&self.repository, self.granted) {
            (None, _) => (CAUTION, "no remote".to_owned()),
            (Some(url), None) => (PLAIN, url.clone()),
            (Some(url), Some(true)) => (GOOD, format!("{url}, which the server fetches for you")),
            (Some(url), Some(false)) => (CAUTION, format!("{url}, which the server will not use")),
        };
        let (commits, files) = (
            units::counted(self.commits, "commit"),
            units::counted(self.uncommitted.len(), "uncommitted file"),
        );
        let facts = [
            ("Server", Some(server)),
            ("Repository", Some(repository)),
            ("Model", self.model.clone().map(|name| (PLAIN, name))),
            ("Travels", Some((PLAIN, format!("{commits}, {files}")))),
        ];
        let facts = facts.into_iter().filter_map(|(label, fact)| Some((label, fact?)));
        let services = self.cluster.iter().map(|service| match service.ok {
            true => (service.name, (GOOD, "ready".to_owned())),
            false => (service.name, (BAD, "cannot be used; see the errors".to_owned())),
        });
        let mut lines = Vec::new();
        for (label, (style, text)) in facts.chain(services) {
            let line = Line::of(BOLD, format!("{label:LABEL_WIDTH$}")).and(style, text);
            lines.extend(line.wrap(width, LABEL_WIDTH));
        }
        if !self.differences.is_empty() {
            lines.extend([Line::default(), Line::of(BOLD, "What would differ there")]);
        }
        for difference in &self.differences {
            lines.extend(Line::of(PLAIN, format!("  - {}", difference.message)).wrap(width, 4));
        }
        let mut layout = Layout::default();
        for Problem { message, help } in &self.problems {
            lines.push(Line::default());
            lines.extend(
                layout
                    .lines(&Entry::Error { message: message.clone(), help: help.clone() }, screen),
            );
        }
        let verdict = match (self.problems.len(), self.differences.len()) {
            (0, 0) => Line::of(GOOD, "No difference found."),
            (0, count) => Line::of(CAUTION, format!("{}.", units::counted(count, "difference"))),
            _ => Line::of(BAD, "A run could not start there."),
        };
        lines.extend([Line::default(), verdict]);
        lines
    }
}
