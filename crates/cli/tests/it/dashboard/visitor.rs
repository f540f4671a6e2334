//! A browser without scripts: it keeps cookies, sends forms and follows no redirect unasked.

use std::cell::RefCell;
use std::collections::BTreeMap;

use reqwest::Url;

use crate::support::{ADMIN_KEY, Client, Reply, Server};

pub(crate) struct Visitor {
    client: Client,
    cookies: RefCell<BTreeMap<String, String>>,
}

impl Visitor {
    pub(crate) fn anonymous(server: &Server) -> Self {
        Self { client: server.anonymous().without_redirects(), cookies: RefCell::default() }
    }

    #[track_caller]
    pub(crate) fn with_key(server: &Server, key: &str) -> Self {
        let visitor = Self::anonymous(server);
        visitor.send("/sign-in", &[("key", key)]).is(303);
        visitor
    }

    #[track_caller]
    pub(crate) fn admin(server: &Server) -> Self {
        Self::with_key(server, ADMIN_KEY)
    }

    /// A user who exists, with a new key.
    #[track_caller]
    pub(crate) fn user(server: &Server, name: &str) -> Self {
        Self::with_key(server, &key_of(server, name))
    }

    /// The same browser, sending one more header.
    pub(crate) fn with(&self, name: &str, value: &str) -> Self {
        Self { client: self.client.with(name, value), cookies: self.cookies.clone() }
    }

    /// With today's cookies, as for a stream.
    pub(crate) fn client(&self) -> Client {
        let cookies = self.cookies.borrow();
        let pairs: Vec<_> = cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        self.client.with("cookie", &pairs.join("; "))
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Reply {
        self.keep_cookies(self.client().get(path))
    }

    /// The HTML of a page that must open.
    #[track_caller]
    pub(crate) fn page(&self, path: &str) -> String {
        self.get(path).html(200)
    }

    /// Sends a form with its token.
    #[track_caller]
    pub(crate) fn post(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        self.send(path, &[fields, &[("csrf", &self.token())]].concat())
    }

    /// Sends a form that must be accepted, and gives the page that it leads to.
    #[track_caller]
    pub(crate) fn submit(&self, path: &str, fields: &[(&str, &str)]) -> String {
        self.page(&self.post(path, fields).location())
    }

    /// Sends just these fields.
    #[track_caller]
    pub(crate) fn send(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        let encoded = Url::parse_with_params("form:", fields).unwrap();
        let body = encoded.query().unwrap_or_default().to_owned();
        let client = self.client().with("content-type", "application/x-www-form-urlencoded");
        self.keep_cookies(client.send("POST", path, &body))
    }

    /// Every page has it, even this one.
    #[track_caller]
    pub(crate) fn token(&self) -> String {
        let html = self.client().with("accept", "text/html").get("/no-such-page").html(404);
        between(&html, r#"<meta name="csrf" content=""#, "\"").to_owned()
    }

    fn keep_cookies(&self, reply: Reply) -> Reply {
        for line in reply.headers.get_all("set-cookie") {
            let (pair, _) = line.to_str().unwrap().split_once(';').unwrap();
            match pair.split_once('=').unwrap() {
                (name, "") => self.cookies.borrow_mut().remove(name),
                (name, value) => self.cookies.borrow_mut().insert(name.into(), value.into()),
            };
        }
        reply
    }
}

impl Reply {
    #[track_caller]
    pub(crate) fn html(self, status: u16) -> String {
        assert_eq!(self.status, status, "{}", main_part(&self.text));
        assert_eq!(self.header("content-type"), "text/html; charset=utf-8");
        self.text
    }

    #[track_caller]
    pub(crate) fn location(self) -> String {
        assert_eq!(self.status, 303, "{}", main_part(&self.text));
        self.header("location").to_owned()
    }

    /// The page, on which `field` must be marked.
    #[track_caller]
    pub(crate) fn refuses(self, status: u16, field: &str) -> String {
        let html = self.html(status);
        let mark = format!(r#"name="{field}" aria-invalid="true""#);
        assert!(html.contains(&mark), "`{field}` is not marked in:\n{}", main_part(&html));
        html
    }
}

#[track_caller]
pub(crate) fn key_of(server: &Server, user: &str) -> String {
    let made =
        server.admin().post("/v1/keys", serde_json::json!({"user": user, "name": "browser"}));
    made.is(201)["key"].as_str().unwrap().to_owned()
}

#[track_caller]
pub(crate) fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let found = text.split_once(start).and_then(|(_, rest)| rest.split_once(end));
    found.unwrap_or_else(|| panic!("{start:?} is not in:\n{}", main_part(text))).0
}

fn main_part(html: &str) -> &str {
    html.find("<main").map_or(html, |start| &html[start..])
}
