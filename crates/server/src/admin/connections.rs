//! The services that Drover knows, and whether the server's credentials work there.

use std::time::Duration;

use axum::extract::State;
use drover_connectors::SERVICES;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::accounts::connector;
use crate::app::App;
use crate::auth::Admin;
use crate::error::{ApiError, Code};
use crate::extract::{Json, Path};
use crate::paging::Page;
use crate::routes::Routes;

const TEST_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_connections)).routes(routes!(test_connection))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Connection {
    pub service: String,
    /// Whether config.toml has a table for it.
    pub configured: bool,
    /// Where the service sends its deliveries.
    pub webhook_url: String,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ConnectionTest {
    /// As whom the server acts there.
    pub account: String,
}

/// List the services that a server can be connected to
#[utoipa::path(get, path = "/v1/connections", tag = "admin",
    responses((status = 200, body = Page<Connection>)))]
pub(crate) async fn list_connections(
    State(app): State<App>,
    Admin(caller): Admin,
) -> Json<Page<Connection>> {
    Json(Page::whole(SERVICES.iter().map(|service| Connection {
        service: service.name.to_owned(),
        configured: app.engine.connectors().get(service.name).is_some(),
        webhook_url: format!("{}/hooks/{}", caller.base_url, service.name),
    })))
}

/// Make one read at a service with the server's credential
#[utoipa::path(post, path = "/v1/connections/{service}/test", tag = "admin",
    params(("service" = String, Path)), responses((status = 200, body = ConnectionTest)))]
pub(crate) async fn test_connection(
    State(app): State<App>,
    _: Admin,
    Path(service): Path<String>,
) -> Result<Json<ConnectionTest>, ApiError> {
    let checked = tokio::time::timeout(TEST_TIMEOUT, connector(&app, &service)?.check()).await;
    let silent = format!("{service} did not answer in {TEST_TIMEOUT:?}");
    let account = checked.map_err(|_| ApiError::new(Code::UpstreamError, silent))?;
    let account = account
        .map_err(|error| ApiError::new(Code::UpstreamError, &error).with_help(error.help()))?;
    Ok(Json(ConnectionTest { account }))
}
