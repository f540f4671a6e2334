//! Users, their roles and the repositories that they are granted.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use drover_store::StoreError;

use super::{chosen, word};
use crate::admin::users::{self as api, AddUser, ChangeUser, Grant, User};
use crate::app::App;
use crate::dashboard::{Form, Posted, Reply, Viewer, form_page, show};
use crate::error::{ApiError, Code};
use crate::extract::{Json, Path, Query};

#[derive(Template)]
#[template(path = "settings/users.html")]
struct UsersPage<'a> {
    viewer: &'a Viewer,
    form: &'a Form,
    users: Vec<User>,
    has_single_sign_on: bool,
}

#[derive(Template)]
#[template(path = "settings/user.html")]
struct UserPage<'a> {
    viewer: &'a Viewer,
    form: &'a Form,
    user: User,
}

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/settings/users", get(list).post(add))
        .route("/settings/users/{name}", get(open).post(change))
        .route("/settings/users/{name}/remove", post(remove))
        .route("/settings/users/{name}/grant", post(grant))
        .route("/settings/users/{name}/revoke", post(revoke))
}

async fn list(State(app): State<App>, viewer: Viewer) -> Reply {
    render_list(&app, &viewer, &Form::default()).await
}

async fn add(State(app): State<App>, Posted { viewer, mut form }: Posted) -> Reply {
    let (admin, role) = (viewer.admin()?, chosen(&mut form, "role"));
    if !form.is_refused() {
        let email = form.optional("email").map(|email| email.to_lowercase());
        let request = AddUser { name: form.get("name").to_owned(), email: email.clone(), role };
        match api::add_user(State(app.clone()), admin, Json(request)).await {
            Ok((_, Json(user))) => return done(&viewer, &user, &format!("Added {}.", user.name)),
            Err(error) if error.code == Code::Conflict => {
                let users = all(&app, &viewer).await?;
                let is_email = email.is_some() && users.iter().any(|user| user.email == email);
                let field = if is_email { "email" } else { "name" };
                form.refuse_with(field, ApiError::new(Code::Conflict, "another user has that"))?;
            }
            Err(error) => form.refuse_with("name", error)?,
        }
    }
    render_list(&app, &viewer, &form).await
}

async fn open(State(app): State<App>, Path(name): Path<String>, viewer: Viewer) -> Reply {
    render_one(&app, &viewer, &name, Form::default()).await
}

async fn change(
    State(app): State<App>,
    Path(name): Path<String>,
    Posted { viewer, mut form }: Posted,
) -> Reply {
    let (admin, role) = (viewer.admin()?, chosen(&mut form, "role"));
    if !form.is_refused() {
        let email = form.has("email").then(|| form.get("email").to_owned());
        let request = Json(ChangeUser { email, role });
        match api::change_user(State(app.clone()), admin, Path(name.clone()), request).await {
            Ok(Json(user)) if user.name == viewer.user.name && word(user.role) != "admin" => {
                return viewer.redirect("/settings/keys", "You are no longer an admin.");
            }
            Ok(Json(user)) => return done(&viewer, &user, "Saved."),
            Err(error) => {
                let is_last_admin = error.message == StoreError::LastAdmin.to_string();
                form.refuse_with(if is_last_admin { "role" } else { "email" }, error)?;
            }
        }
    }
    render_one(&app, &viewer, &name, form).await
}

async fn remove(
    State(app): State<App>,
    name: Path<String>,
    Posted { viewer, .. }: Posted,
) -> Reply {
    let Json(user) = api::remove_user(State(app), viewer.admin()?, name).await?;
    viewer.redirect("/settings/users", &format!("Removed {}.", user.name))
}

async fn grant(
    State(app): State<App>,
    Path(name): Path<String>,
    Posted { viewer, mut form }: Posted,
) -> Reply {
    let request = Json(Grant { pattern: form.trimmed("pattern").to_owned() });
    match api::add_grant(State(app.clone()), viewer.admin()?, Path(name.clone()), request).await {
        Ok(Json(user)) => return done(&viewer, &user, "Granted."),
        Err(error) => form.refuse_with("pattern", error)?,
    }
    render_one(&app, &viewer, &name, form).await
}

async fn revoke(
    State(app): State<App>,
    name: Path<String>,
    Posted { viewer, form }: Posted,
) -> Reply {
    let grant = Query(Grant { pattern: form.get("pattern").to_owned() });
    let Json(user) = api::remove_grant(State(app), viewer.admin()?, name, grant).await?;
    done(&viewer, &user, "Revoked. A run that is under way goes on.")
}

fn done(viewer: &Viewer, user: &User, notice: &str) -> Reply {
    viewer.redirect(&format!("/settings/users/{}", user.name), notice)
}

async fn all(app: &App, viewer: &Viewer) -> Result<Vec<User>, ApiError> {
    Ok(api::list_users(State(app.clone()), viewer.admin()?).await?.0.items)
}

async fn render_list(app: &App, viewer: &Viewer, form: &Form) -> Reply {
    let (users, has_single_sign_on) =
        (all(app, viewer).await?, app.config().server().oidc.is_some());
    form_page(&UsersPage { viewer, form, users, has_single_sign_on }, form)
}

async fn render_one(app: &App, viewer: &Viewer, name: &str, mut form: Form) -> Reply {
    let user = all(app, viewer).await?.into_iter().find(|user| user.name == name);
    let user = user.ok_or_else(|| ApiError::new(Code::NotFound, "there is no such user"))?;
    for (field, stored) in [("email", user.email.clone()), ("role", Some(word(user.role)))] {
        if !form.has(field) {
            form.set(field, stored.unwrap_or_default());
        }
    }
    form_page(&UserPage { viewer, form: &form, user }, &form)
}
