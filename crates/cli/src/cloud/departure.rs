//! Gets a checkout, and perhaps a conversation, ready for a new agent on a server.

use std::path::{Path, PathBuf};

use drover_protocol::{AgentId, Part, RunOptions};
use drover_workspace::{Checkout, Transfer, Upstream, WorkspaceError};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};

use super::{Cloud, Preview, Tell, Wish, run_body};
use crate::client::Client;
use crate::error::CliError;
use crate::view::{Entry, units};

/// How a checkout's files would reach a server.
pub(crate) enum Route {
    /// The server fetches the remote, and is sent what that lacks.
    Remote(Upstream),
    /// All history is sent, for this reason.
    Whole(String),
    /// The environment's own repositories take their place.
    Nowhere,
}

impl Route {
    /// With no `preview`, the server is taken to be willing.
    pub(crate) fn choose(upstream: Option<Upstream>, preview: Option<&Preview>) -> Self {
        if preview.is_some_and(|it| it.has_own_repositories && !it.is_own_repository) {
            return Self::Nowhere;
        }
        let refusal = preview.filter(|it| !it.has_own_repositories);
        match (upstream, refusal.and_then(|it| it.repository_refusal.as_ref())) {
            (None, _) => Self::Whole("this repository has no remote".to_owned()),
            (Some(upstream), None) => Self::Remote(upstream),
            (Some(_), Some(cause)) => {
                Self::Whole(format!("the server will not use its remote ({cause})"))
            }
        }
    }

    pub(crate) fn remote(&self) -> Option<&str> {
        match self {
            Self::Remote(upstream) => Some(&upstream.remote),
            Self::Whole(_) | Self::Nowhere => None,
        }
    }
}

impl Cloud<'_> {
    /// The request that creates the agent, and the local one that it goes on from, with its length.
    pub(super) async fn depart(
        &self,
        prompt: &[Part],
        mut options: RunOptions,
        tell: Tell<'_>,
    ) -> Result<(Value, Option<(AgentId, u64)>), CliError> {
        let checkout = self.checkout().await?;
        let upstream = match &checkout {
            Some(checkout) => checkout.upstream().await?,
            None => None,
        };
        let moving = self.moving.borrow().clone();
        let moving = match moving {
            Some(id) => Some(self.runner.store().agent(&id).await?),
            None => None,
        };
        if let (Some(agent), None) = (&moving, &options.model) {
            let wish = Wish { model: Some(&agent.model), ..Wish::default() };
            options.model = self.client.preview(wish).await?.model;
            if options.model.is_none() {
                tell(Entry::Warning(format!(
                    "the server lacks {}, and uses its own model",
                    agent.model
                )));
            }
        }
        let wish = Wish {
            repository: upstream.as_ref().map(|it| it.url.as_str()),
            model: options.model.as_deref(),
            environment: self.environment.as_deref(),
        };
        let preview = self.client.preview(wish).await?;
        preview.model()?;

        let mut body = run_body(prompt, &options);
        body["env"] = json!(self.environment.as_ref().map(|name| json!({"name": name})));
        let mut from = None;
        if let Some(agent) = moving {
            let history = self.runner.history(&agent.id).await?;
            from = Some((agent.id, history.len() as u64));
            (body["name"], body["history"]) = (json!(agent.name), json!(history));
        }
        match (checkout, Route::choose(upstream, Some(&preview))) {
            (None, _) | (_, Route::Nowhere) => tell(Entry::Warning(format!(
                "nothing from {} travels: the agent starts with what its environment holds",
                units::folder(&self.workspace)
            ))),
            (Some(checkout), route) => {
                let (home, config) = (self.runner.home(), self.runner.config());
                let transfer = drover_runner::pack(home, config, &checkout, route.remote()).await?;
                describe(&transfer, &route, &checkout, &self.workspace, tell);
                body["transfer"] = upload(&self.client, transfer.bytes, &preview).await?.into();
                if let (Route::Remote(upstream), false) = (route, preview.has_own_repositories) {
                    body["repos"] = json!([{"url": upstream.url, "startingRef": upstream.branch}]);
                }
            }
        }
        Ok((body, from))
    }

    /// Outside a repository nothing can travel, so the person must have chosen that.
    pub(crate) async fn checkout(&self) -> Result<Option<Checkout>, CliError> {
        match Checkout::find(&self.workspace).await {
            Err(WorkspaceError::NotACheckout { .. }) if self.environment.is_some() => Ok(None),
            Err(error @ WorkspaceError::NotACheckout { .. }) => Err(CliError::usage(
                error,
                "Only a repository's files can travel: run `git init` and commit. Or start \
                 without them, with `--environment default`.",
            )),
            found => Ok(Some(found?)),
        }
    }
}

pub(super) async fn upload(
    client: &Client,
    bytes: Vec<u8>,
    preview: &Preview,
) -> Result<String, CliError> {
    preview.takes(bytes.len())?;
    let request = client.request(Method::POST, client.url(&["v1", "transfers"], &[]));
    let request = request.header(CONTENT_TYPE, "application/octet-stream").body(bytes);
    let reply = client.slow_json(request).await?;
    client.read(reply["id"].clone())
}

fn describe(
    transfer: &Transfer,
    route: &Route,
    checkout: &Checkout,
    folder: &Path,
    tell: Tell<'_>,
) {
    if let Route::Whole(why) = route {
        tell(Entry::Warning(format!(
            "{why}, so all its history travels, no branch is pushed, and `drover pull` brings the \
             work back"
        )));
    }
    let commits = (transfer.commits > 0).then(|| units::counted(transfer.commits, "commit"));
    let files = (!transfer.files.is_empty())
        .then(|| format!("your uncommitted changes: {}", units::some(&transfer.files)));
    let sent: Vec<_> = commits.into_iter().chain(files).collect();
    if !sent.is_empty() {
        tell(Entry::Note(format!("Sending {}", sent.join(" and "))));
    }
    for (what, paths) in staying(transfer) {
        tell(Entry::Warning(format!("{what} stay here: {}", units::some(paths))));
    }
    if folder != checkout.root() {
        tell(Entry::Note("There the agent starts in the repository's top folder.".to_owned()));
    }
}

/// What does not travel, by kind.
pub(crate) fn staying(transfer: &Transfer) -> impl Iterator<Item = (&'static str, &Vec<PathBuf>)> {
    let kinds = [
        ("ignored files", &transfer.ignored),
        ("changes that agents may not read", &transfer.private),
        ("changes in nested repositories", &transfer.nested),
    ];
    kinds.into_iter().filter(|(_, paths)| !paths.is_empty())
}
