//! The viewer's own accounts at other services.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};

use crate::admin::Owner;
use crate::admin::accounts::{self as api, Account, Proof, WhichServer};
use crate::app::App;
use crate::dashboard::wording::label;
use crate::dashboard::{Form, Posted, Reply, Viewer, form_page};
use crate::extract::{Json, Path, Query};

const PAGE: &str = "/settings/accounts";

#[derive(Template)]
#[template(path = "settings/accounts.html")]
struct AccountsPage<'a> {
    viewer: &'a Viewer,
    form: &'a Form,
    accounts: Vec<Account>,
    open: Vec<Linkable>,
}

/// A service at which the viewer has no link yet.
struct Linkable {
    service: &'static str,
    /// `token`, `member` or `code`.
    proof: &'static str,
    field: String,
}

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route(PAGE, get(list))
        .route("/settings/accounts/{service}", post(link))
        .route("/settings/accounts/{service}/unlink", post(unlink))
}

async fn list(State(app): State<App>, viewer: Viewer, query: Form) -> Reply {
    render(app, &viewer, &Form::default().with("sent", query.get("sent"))).await
}

async fn link(
    State(app): State<App>,
    Path(service): Path<String>,
    Posted { viewer, mut form }: Posted,
) -> Reply {
    let [member, code, token] = ["member", "code", "token"].map(|it| format!("{service}-{it}"));
    let typed = |field: &String| form.trimmed(field).to_owned();
    let (field, proof) = match (form.has(&member), form.has(&code)) {
        (true, _) => (&member, Proof::Member(typed(&member))),
        (_, true) => (&code, Proof::Code(typed(&code))),
        _ => (&token, Proof::Token(typed(&token))),
    };
    let owner = Owner::of(&viewer)?;
    match api::link_account(State(app.clone()), owner, Path(service.clone()), Json(proof)).await {
        Ok((StatusCode::ACCEPTED, _)) => {
            let next = Form::default().link(PAGE, "sent", &service);
            return viewer
                .redirect(&next, &format!("A code is on its way in {}.", label(&service)));
        }
        Ok((_, Json(account))) => {
            return viewer.redirect(PAGE, &format!("Linked {}.", account.name));
        }
        Err(error) => form.refuse_with(field, error)?,
    }
    form.set(&token, "");
    form.set("sent", if *field == code { &service } else { "" });
    render(app, &viewer, &form).await
}

async fn unlink(
    State(app): State<App>,
    service: Path<String>,
    Posted { viewer, form }: Posted,
) -> Reply {
    let which = Query(WhichServer { url: form.optional("id") });
    api::unlink_account(State(app), Owner::of(&viewer)?, service, which).await?;
    viewer.redirect(PAGE, "Unlinked.")
}

async fn render(app: App, viewer: &Viewer, form: &Form) -> Reply {
    let accounts = api::list_accounts(State(app.clone()), Owner::of(viewer)?).await?.0.items;
    // At a tracker, bots always write as the server.
    let connectors = app.engine.connectors().iter().filter(|it| it.tracker().is_none());
    let linkable = connectors.map(|connector| {
        let service = connector.service().name;
        let proof = match connector.chat() {
            Some(_) if form.holds("sent", service) => "code",
            Some(_) => "member",
            None => "token",
        };
        Linkable { service, proof, field: format!("{service}-{proof}") }
    });
    let open =
        linkable.filter(|it| !accounts.iter().any(|own| own.service == it.service)).collect();
    form_page(&AccountsPage { viewer, form, accounts, open }, form)
}
