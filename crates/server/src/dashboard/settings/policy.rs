//! What holds for every run, read as a run that starts now would read it.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::get;
use drover_config::{
    ConfigError, Hook, HookAction, Inline, Origin, Repository, ServerSettings, Settings,
};
use drover_sandbox::SERVER_WORKSPACE;

use super::configured::config_file;
use super::word;
use crate::app::App;
use crate::dashboard::{Reply, Viewer, page, show};
use crate::error::ApiError;

#[derive(Template)]
#[template(path = "settings/policy.html")]
struct PolicyPage<'a> {
    viewer: Viewer,
    file: String,
    server: &'a ServerSettings,
    /// Or why the team's files cannot be read.
    team: Result<Team, String>,
}

struct Team {
    network_mode: String,
    hosts: Vec<Rule>,
    calls: Vec<Rule>,
    hooks: Vec<Hook>,
    warnings: Vec<String>,
}

struct Rule {
    is_denial: bool,
    origin: Origin,
}

pub(super) fn routes() -> Router<App> {
    Router::new().route("/settings/policy", get(open))
}

async fn open(State(app): State<App>, viewer: Viewer) -> Reply {
    viewer.admin()?;
    let reader = app.clone();
    let team = tokio::task::spawn_blocking(move || read_team(&reader)).await;
    let team = team.map_err(ApiError::internal)?;
    let team = team.map_err(|error| show::explained(&error.to_string(), error.help().as_deref()));
    page(&PolicyPage {
        file: config_file(&app, &viewer),
        viewer,
        server: app.config().server(),
        team,
    })
}

fn read_team(app: &App) -> Result<Team, ConfigError> {
    let (config, nothing) =
        (app.config(), Repository::side_by_side(SERVER_WORKSPACE.into(), vec![]));
    let settings =
        Settings::for_server(config, config.environment(None)?, nothing, Inline::default())?;
    let (network, permissions) = (settings.network(), settings.permissions());
    let allowed = [permissions.allowed(), permissions.allow_instructions.clone()].concat();
    let denied = [permissions.denied(), permissions.block_instructions.clone()].concat();
    Ok(Team {
        network_mode: word(network.mode),
        hosts: rules(network.denied(), network.allowed()),
        calls: rules(denied, allowed),
        hooks: settings.hooks().to_vec(),
        warnings: settings.warnings().iter().map(ToString::to_string).collect(),
    })
}

fn rules(denied: Vec<Origin>, allowed: Vec<Origin>) -> Vec<Rule> {
    let denials = denied.into_iter().map(|origin| Rule { is_denial: true, origin });
    denials.chain(allowed.into_iter().map(|origin| Rule { is_denial: false, origin })).collect()
}

fn action_of(hook: &Hook) -> &str {
    match &hook.action {
        HookAction::Command(text) | HookAction::Prompt { prompt: text, .. } => text,
    }
}
