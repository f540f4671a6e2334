//! The caller's accounts at other services. A link is proved, never merely claimed.

use axum::extract::State;
use axum::http::StatusCode;
use drover_config::Secret;
use drover_connectors::{Connector, Identity, ServiceError, Write};
use drover_protocol::{Effect, Standing};
use drover_store::{LinkedAccount, StoreError};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Owner;
use crate::app::App;
use crate::auth::Caller;
use crate::error::{ApiError, Code};
use crate::extract::{Json, Path, Query};
use crate::paging::Page;
use crate::routes::Routes;
use crate::wire::check_length;
use crate::wire::objects::Id;

const MCP: &str = "mcp";

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_accounts)).routes(routes!(link_account, unlink_account))
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Account {
    pub service: String,
    /// The service's own. For `mcp`, the server's address.
    pub id: String,
    pub name: String,
}

/// Exactly one of these.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Proof {
    /// A personal token, which is kept encrypted.
    Token(String),
    /// A member's id in a chat service. A code is sent to them.
    Member(String),
    /// The code that was sent.
    Code(String),
    /// For `mcp`: the OAuth login that `drover account link mcp` made.
    Login(Value),
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct WhichServer {
    /// For `mcp`: the server's address.
    pub url: Option<String>,
}

impl From<LinkedAccount> for Account {
    fn from(LinkedAccount { service, id, name, .. }: LinkedAccount) -> Self {
        Self { service, id, name }
    }
}

impl From<Url> for Account {
    fn from(url: Url) -> Self {
        let name = url.host_str().unwrap_or_default().to_owned();
        Self { service: MCP.to_owned(), id: url.into(), name }
    }
}

/// List your linked accounts
#[utoipa::path(get, path = "/v1/accounts", tag = "admin",
    responses((status = 200, body = Page<Account>)))]
pub(crate) async fn list_accounts(
    State(app): State<App>,
    Owner(caller): Owner,
) -> Result<Json<Page<Account>>, ApiError> {
    let linked = app.store().accounts(caller.user.id).await?.into_iter().map(Account::from);
    let servers = app.engine.runner().logins_to_manage(caller.user.id).urls().await;
    let servers = servers.map_err(login_failure)?.into_iter().map(Account::from);
    Ok(Json(Page::whole(linked.chain(servers))))
}

/// Link an account of yours. With `member` the reply is 202, and a code is sent there
#[utoipa::path(put, path = "/v1/accounts/{service}", tag = "admin", request_body = Proof,
    params(("service" = String, Path)),
    responses((status = 200, body = Account), (status = 202, body = Account)))]
pub(crate) async fn link_account(
    State(app): State<App>,
    Owner(caller): Owner,
    Path(service): Path<String>,
    Json(proof): Json<Proof>,
) -> Result<(StatusCode, Json<Account>), ApiError> {
    let account = match proof {
        Proof::Login(login) if service == MCP => keep_login(&app, &caller, login).await?,
        Proof::Login(_) => return Err(ApiError::invalid("only `mcp` takes a `login`")),
        Proof::Token(token) => link_by_token(&app, &caller, &service, token.trim()).await?,
        Proof::Code(code) => {
            app.store().confirm_account(caller.user.id, &service, &code).await?.into()
        }
        Proof::Member(id) => {
            send_code(&app, &caller, &service, &id).await?;
            return Ok((StatusCode::ACCEPTED, Json(Account { service, name: id.clone(), id })));
        }
    };
    Ok((StatusCode::OK, Json(account)))
}

/// Remove a link, with its token
#[utoipa::path(delete, path = "/v1/accounts/{service}", tag = "admin",
    params(("service" = String, Path), WhichServer), responses((status = 200, body = Id)))]
pub(crate) async fn unlink_account(
    State(app): State<App>,
    Owner(caller): Owner,
    Path(service): Path<String>,
    Query(WhichServer { url }): Query<WhichServer>,
) -> Result<Json<Id>, ApiError> {
    let was_linked = if service == MCP {
        let url = url.and_then(|url| Url::parse(&url).ok());
        let url = url.ok_or_else(|| ApiError::invalid("`url` must be the MCP server's address"))?;
        let logins = app.engine.runner().logins_to_manage(caller.user.id);
        let was_linked = logins.forget_url(&url).await.map_err(login_failure)?;
        if was_linked {
            app.audit(&caller, "account.unlink", &Account::from(url).name).await;
        }
        was_linked
    } else {
        app.store().unlink_account(caller.user.id, &service).await?
    };
    if !was_linked {
        let help = "`drover account list` shows your links.".to_owned();
        return Err(ApiError::new(Code::NotFound, "you have no such link").with_help(help));
    }
    Ok(Json(Id::of(&service)))
}

async fn link_by_token(
    app: &App,
    caller: &Caller,
    service: &str,
    token: &str,
) -> Result<Account, ApiError> {
    check_length("token", token, 1..=4096)?;
    if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(ApiError::invalid("`token` must be one word of printable ASCII"));
    }
    let actor = connector(app, service)?.identify(&Secret::new(token.to_owned())).await?;
    if matches!(actor.standing, Standing::Bot | Standing::Ourselves) {
        return Err(ApiError::invalid("that token is a bot's, and not a person's"));
    }
    let token = Some(token.to_owned());
    let account = LinkedAccount { service: service.into(), id: actor.id, name: actor.name, token };
    app.store().link_account(caller.user.id, &account).await?;
    Ok(account.into())
}

async fn send_code(app: &App, caller: &Caller, service: &str, id: &str) -> Result<(), ApiError> {
    let connector = connector(app, service)?;
    // A code that went to a channel would prove nothing.
    if !connector.chat().is_some_and(|chat| chat.is_member_id(id)) {
        let help = "In Slack, open your profile and choose \"Copy member ID\". Elsewhere, link \
                    with a token.";
        let message = format!("`member` is not a member's id on {service}");
        return Err(ApiError::invalid(message).with_help(help.to_owned()));
    }
    let code = app.store().claim_account(caller.user.id, service, id).await?;
    let body = format!(
        "The Drover user `{}` asks to be linked to this account. If that is you, your code is \
         `{code}`. If not, give it to nobody.",
        caller.user.name
    );
    let effect = Effect::Message { service: service.to_owned(), channel: id.to_owned(), body };
    let tag = uuid::Uuid::new_v4().to_string();
    // It skips the outbox, which would store the code and send it long after it has expired.
    let write =
        Write { effect: &effect, tag: &tag, identity: &Identity::Server, since: Timestamp::now() };
    connector.perform(write).await?;
    app.audit(caller, "account.claim", &format!("{id} on {service}")).await;
    Ok(())
}

async fn keep_login(app: &App, caller: &Caller, login: Value) -> Result<Account, ApiError> {
    const MAX_LOGINS: usize = 100;
    check_length("login", &login.to_string(), 1..=65_536)?;
    let logins = app.engine.runner().logins_to_manage(caller.user.id);
    if logins.urls().await.map_err(login_failure)?.len() >= MAX_LOGINS {
        return Err(ApiError::invalid(format!("a user can have {MAX_LOGINS} logins")));
    }
    let url = logins.take_in(login).await.map_err(login_failure)?;
    let account = Account::from(url.ok_or_else(|| ApiError::invalid("`login` is not a login"))?);
    app.audit(caller, "account.link", &account.name).await;
    Ok(account)
}

fn login_failure(error: std::io::Error) -> ApiError {
    error.downcast::<StoreError>().map_or_else(ApiError::internal, ApiError::from)
}

pub(super) fn connector<'a>(app: &'a App, service: &str) -> Result<&'a dyn Connector, ApiError> {
    let connector = app.engine.connectors().get(service).ok_or_else(|| {
        let help = "Its admin connects a service with a table in config.toml, such as [github].";
        ApiError::new(Code::NotFound, format!("the server is not connected to {service:?}"))
            .with_help(help.to_owned())
    })?;
    Ok(connector.as_ref())
}

impl From<ServiceError> for ApiError {
    fn from(error: ServiceError) -> Self {
        let is_refusal = matches!(error, ServiceError::Rejected { .. });
        let code = if is_refusal { Code::ValidationError } else { Code::UpstreamError };
        Self::new(code, &error).with_help(error.help())
    }
}
