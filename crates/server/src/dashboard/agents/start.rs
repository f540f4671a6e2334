//! The form that starts an agent.

use askama::Template;
use axum::extract::State;
use serde_json::{Value, json};

use crate::app::App;
use crate::dashboard::{Form, Posted, Reply, Viewer, form_page};
use crate::error::{ApiError, Code};
use crate::idempotency::Keyed;
use crate::{launch, v1};

#[derive(Template)]
#[template(path = "agents/new.html")]
struct Start<'a> {
    viewer: &'a Viewer,
    form: &'a Form,
    repositories: Vec<String>,
    /// The default first.
    models: Vec<String>,
    environments: Vec<&'a str>,
}

pub(super) async fn show(State(app): State<App>, viewer: Viewer) -> Reply {
    form_for(&app, &viewer, &super::new_form()).await
}

pub(super) async fn start(State(app): State<App>, Posted { viewer, mut form }: Posted) -> Reply {
    if form.trimmed("prompt").is_empty() {
        form.refuse("prompt", "Say what the agent should do.");
    }
    if form.optional("branch").is_some() && form.optional("repository").is_none() {
        form.refuse("repository", "Name the repository that this branch is in.");
    }
    if !form.is_refused() {
        let Keyed(request, idempotency) =
            Keyed::of_form(&app, &viewer.path, form.get("once"), &request(&form))?;
        match launch::create(&app, &viewer, request, None, idempotency).await {
            Ok((agent, _)) => return viewer.redirect(&format!("/agents/{}", agent.record.id), ""),
            Err(error) => form.refuse_with(field_of(&error, &form), error)?,
        }
    }
    form_for(&app, &viewer, &form).await
}

/// The body of `POST /v1/agents`.
fn request(form: &Form) -> Value {
    let first = form.optional("repository");
    let first = first.map(|url| json!({"url": url, "startingRef": form.optional("branch")}));
    let others = form.get("others").split_whitespace().map(|url| json!({"url": url}));
    json!({
        "prompt": {"text": form.get("prompt")},
        "repos": first.into_iter().chain(others).collect::<Vec<_>>(),
        "model": form.optional("model"),
        "env": form.optional("environment").map(|name| json!({"name": name})),
        "mode": form.optional("mode"),
        "runMode": form.optional("approvals"),
        "autoCreatePR": form.has("pull_request"),
    })
}

fn field_of(error: &ApiError, form: &Form) -> &'static str {
    let names_another = form.get("others").split_whitespace().any(|it| error.message.contains(it));
    match error.code {
        Code::InvalidModel => "model",
        Code::InvalidBranchName => "branch",
        Code::RepositoryAccess if names_another => "others",
        Code::RepositoryAccess | Code::RepositoryRequired => "repository",
        _ => "",
    }
}

async fn form_for(app: &App, viewer: &Viewer, form: &Form) -> Reply {
    let config = app.config();
    let start = Start {
        viewer,
        form,
        repositories: v1::account::repositories(app, viewer).await?,
        models: config.models().iter().map(|model| model.name()).collect(),
        environments: config.environments().iter().map(|it| it.name.as_str()).collect(),
    };
    form_page(&start, form)
}

impl Start<'_> {
    fn has_options(&self) -> bool {
        let options = ["others", "environment", "approvals"];
        options.iter().any(|name| !self.form.get(name).is_empty())
    }
}
