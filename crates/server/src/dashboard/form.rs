//! What was typed into a form, and what is wrong with it.

use std::convert::Infallible;
use std::str::FromStr;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::header::ORIGIN;
use axum::http::request::Parts;
use url::{Url, form_urlencoded};

use super::{Viewer, cookies, show};
use crate::app::App;
use crate::auth;
use crate::error::{ApiError, Code};
use crate::extract::read_at_most;

const MAX_BYTES: usize = 4 << 20;
const MAX_FIELDS: usize = 5000;
const TOKEN: &str = "csrf";

/// As an extractor, it is the query string.
#[derive(Clone, Debug, Default)]
pub(crate) struct Form {
    values: Vec<(String, String)>,
    refusals: Vec<Refusal>,
    status: Option<StatusCode>,
}

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    /// Empty for the form as a whole.
    pub field: String,
    pub message: String,
}

/// A form that was sent from one of the dashboard's own pages.
pub(crate) struct Posted {
    pub viewer: Viewer,
    pub form: Form,
}

impl Form {
    /// Browsers send each line break as CRLF.
    pub(super) fn parse(encoded: &[u8]) -> Self {
        let pairs = form_urlencoded::parse(encoded).take(MAX_FIELDS + 1);
        let values = pairs.map(|(name, value)| (name.into_owned(), value.replace("\r\n", "\n")));
        Self { values: values.collect(), ..Self::default() }
    }

    /// Empty if it is absent.
    pub(crate) fn get(&self, name: impl AsRef<str>) -> &str {
        self.pairs().find(|(own, _)| *own == name.as_ref()).map_or("", |(_, value)| value)
    }

    pub(crate) fn trimmed(&self, name: impl AsRef<str>) -> &str {
        self.get(name).trim()
    }

    pub(crate) fn optional(&self, name: impl AsRef<str>) -> Option<String> {
        Some(self.trimmed(name)).filter(|value| !value.is_empty()).map(str::to_owned)
    }

    /// `None` if it is blank, or if it does not parse, which refuses the field with `message`.
    pub(crate) fn parsed<T: FromStr>(&mut self, name: &str, message: &str) -> Option<T> {
        self.optional(name)?.parse().inspect_err(|_| self.refuse(name, message)).ok()
    }

    pub(crate) fn all(&self, name: impl AsRef<str>) -> Vec<&str> {
        self.pairs().filter(|(own, _)| *own == name.as_ref()).map(|(_, value)| value).collect()
    }

    pub(crate) fn has(&self, name: impl AsRef<str>) -> bool {
        self.pairs().any(|(own, _)| own == name.as_ref())
    }

    pub(crate) fn holds(&self, name: impl AsRef<str>, value: impl AsRef<str>) -> bool {
        self.pairs().any(|pair| pair == (name.as_ref(), value.as_ref()))
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub(crate) fn add(&mut self, name: impl AsRef<str>, value: impl ToString) {
        self.values.push((name.as_ref().to_owned(), value.to_string()));
    }

    pub(crate) fn set(&mut self, name: impl AsRef<str>, value: impl ToString) {
        self.values.retain(|(own, _)| own != name.as_ref());
        self.add(name, value);
    }

    #[must_use]
    pub(crate) fn with(mut self, name: impl AsRef<str>, value: impl ToString) -> Self {
        self.set(name, value);
        self
    }

    /// `path` with these values as its query, and `name` changed. Empty values are left out.
    pub(crate) fn link(&self, path: impl AsRef<str>, name: &str, value: impl AsRef<str>) -> String {
        let pairs = self.pairs().filter(|(own, _)| *own != name).chain([(name, value.as_ref())]);
        let mut query = form_urlencoded::Serializer::new(String::new());
        let query = query.extend_pairs(pairs.filter(|(_, value)| !value.is_empty())).finish();
        format!("{}{}{query}", path.as_ref(), if query.is_empty() { "" } else { "?" })
    }

    pub(crate) fn refuse(&mut self, field: impl AsRef<str>, message: impl ToString) {
        self.status.get_or_insert(StatusCode::BAD_REQUEST);
        let (field, message) = (field.as_ref().to_owned(), message.to_string());
        match self.refusals.iter_mut().find(|known| known.field == field) {
            Some(known) => known.message = format!("{} {message}", known.message),
            None => self.refusals.push(Refusal { field, message }),
        }
    }

    /// Gives `error` back only if the sender is no longer signed in.
    pub(crate) fn refuse_with(
        &mut self,
        field: impl AsRef<str>,
        error: impl Into<ApiError>,
    ) -> Result<(), ApiError> {
        let error: ApiError = error.into();
        if error.code.status() == StatusCode::UNAUTHORIZED {
            return Err(error);
        }
        self.status.get_or_insert(error.code.status());
        if error.problems.is_empty() {
            self.refuse(field, show::explained(&error.message, error.help.as_deref()));
        }
        for problem in error.problems {
            self.refuse(problem.field, show::explained(&problem.message, problem.help.as_deref()));
        }
        Ok(())
    }

    pub(crate) fn is_refused(&self) -> bool {
        !self.refusals.is_empty()
    }

    pub(crate) fn refusal(&self, field: impl AsRef<str>) -> Option<&str> {
        self.refusals.iter().find(|it| it.field == field.as_ref()).map(|it| it.message.as_str())
    }

    pub(crate) fn refusals(&self) -> &[Refusal] {
        &self.refusals
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.status.unwrap_or(StatusCode::OK)
    }
}

impl FromRequestParts<App> for Form {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &App) -> Result<Self, Infallible> {
        Ok(Self::parse(request.uri.query().unwrap_or_default().as_bytes()))
    }
}

impl FromRequest<App> for Posted {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Self, ApiError> {
        let (mut head, body) = request.into_parts();
        let viewer = Viewer::from_request_parts(&mut head, app).await?;
        let mut form =
            Form::parse(&read_at_most(Request::from_parts(head, body), app, MAX_BYTES).await?);
        if form.values.len() > MAX_FIELDS {
            return Err(ApiError::new(Code::PayloadTooLarge, "the form has too many fields"));
        }
        if !cookies::is_same(form.get(TOKEN), &viewer.csrf, app) {
            let help = "Go back, copy what you typed, and reload the page.";
            let error = ApiError::new(Code::RoleForbidden, "this form is from an earlier sign-in");
            return Err(error.with_help(help.to_owned()));
        }
        form.values.retain(|(name, _)| name != TOKEN);
        Ok(Self { viewer, form })
    }
}

/// The same *site* is not enough: agents' apps are served on other ports and subdomains of it.
pub(super) fn require_own_origin(request: &Parts, app: &App) -> Result<(), ApiError> {
    let is_own = match (request.headers.get("sec-fetch-site"), request.headers.get(ORIGIN)) {
        (Some(site), _) => site == "same-origin" || site == "none",
        (None, Some(origin)) => Url::parse(&auth::base_url(request, app))
            .is_ok_and(|own| *origin == own.origin().ascii_serialization()),
        // No browser sends a form with neither.
        (None, None) => true,
    };
    if is_own {
        return Ok(());
    }
    let help = format!("The dashboard is at {}.", auth::base_url(request, app));
    Err(ApiError::new(Code::RoleForbidden, "this form was sent from another site").with_help(help))
}
