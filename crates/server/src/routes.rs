//! Every route, and the OpenAPI document that is made from them.

use axum::Router;
use axum::extract::{Request, State};
use axum::http::Method;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bytes::Bytes;
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app::App;
use crate::error::{ApiError, Code, Envelope};
use crate::extract::Json;
use crate::{admin, dashboard, http, metrics, streams, v0, v1};

pub(crate) type Routes = OpenApiRouter<App>;

#[derive(OpenApi)]
#[openapi(info(title = "Drover"), components(schemas(Envelope)))]
struct Document;

pub(crate) fn router(app: App) -> Router {
    let (router, document) = Routes::with_openapi(Document::openapi())
        .routes(routes!(health))
        .routes(routes!(metrics::metrics))
        .merge(v1::routes())
        .merge(admin::routes())
        .merge(crate::automations::routes())
        .merge(crate::bots::routes())
        .merge(crate::hooks::routes())
        .merge(crate::moving::routes())
        .merge(streams::routes())
        .merge(v0::routes())
        .split_for_parts();
    let document = Bytes::from(completed(json!(document), &app.base_url).to_string());
    let serve_document = async move || ([(CONTENT_TYPE, "application/json")], document);
    router
        .route("/openapi.json", get(serve_document))
        .merge(dashboard::routes(&app))
        .fallback(no_such_route)
        .method_not_allowed_fallback(async |method: Method| {
            ApiError::new(Code::MethodNotAllowed, format!("this route does not take {method}"))
        })
        .layer(from_fn_with_state(app.clone(), http::observe))
        .with_state(app)
}

/// Adds what holds for every operation, so that none has to repeat it.
fn completed(mut document: Value, base_url: &str) -> Value {
    document["servers"] = json!([{"url": base_url}]);
    document["security"] = json!([{"bearer": []}, {"basic": []}]);
    document["components"]["securitySchemes"] = json!({
        "bearer": {"type": "http", "scheme": "bearer"},
        "basic": {"type": "http", "scheme": "basic", "description": "The key is the user name."},
    });
    let content = json!({"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}});
    let paths = document["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    for operation in paths.filter_map(Value::as_object_mut).flat_map(|path| path.values_mut()) {
        for (range, description) in [("4XX", "It was refused."), ("5XX", "The server failed.")] {
            operation["responses"][range] = json!({"description": description, "content": content});
        }
    }
    document
}

async fn no_such_route(State(app): State<App>, request: Request) -> Response {
    if dashboard::wants_page(&request) {
        return dashboard::no_such_page(app, request).await;
    }
    let help = "GET /openapi.json lists the routes.".to_owned();
    ApiError::new(Code::NotFound, "there is no such route").with_help(help).into_response()
}

/// Whether the server is ready
#[utoipa::path(get, path = "/healthz", tag = "operation", security(()),
    responses((status = 200, body = Object)))]
pub(crate) async fn health(State(app): State<App>) -> Result<Json<Value>, ApiError> {
    if app.draining.is_cancelled() {
        return Err(ApiError::new(Code::Draining, "the server is stopping"));
    }
    Ok(Json(json!({"status": "ok", "version": env!("CARGO_PKG_VERSION")})))
}
