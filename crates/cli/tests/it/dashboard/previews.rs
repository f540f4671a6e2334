//! Who gets into a preview or at a desktop. `e2e_computer` has what needs a running app.

use drover_testkit::Step;
use reqwest::Url;
use serde_json::json;

use super::Visitor;
use super::visitor::between;
use crate::support::{ADMIN_KEY, Client, Fixture, Server, assert_contains, wait_until};

/// A preview's host, as a browser without cookies reaches it.
pub(crate) struct Preview {
    pub origin: String,
    /// The path and the ticket.
    entrance: String,
    client: Client,
}

impl Preview {
    #[track_caller]
    pub(crate) fn open(server: &Server, visitor: &Visitor, agent: &str, port: &str) -> Self {
        let html = visitor.post(&format!("/agents/{agent}/preview"), &[("port", port)]).html(200);
        let url = Url::parse(between(&html, r#"id="entrance" href=""#, "\"")).unwrap();
        Self {
            origin: url.origin().ascii_serialization(),
            entrance: format!("{}?{}", url.path(), url.query().unwrap()),
            client: server.anonymous().without_redirects().with("host", url.authority()),
        }
    }

    /// The `name=value` that its ticket becomes.
    #[track_caller]
    pub(crate) fn cookie(&self) -> String {
        let reply = self.client.get(&self.entrance);
        assert_eq!((reply.status, reply.header("location")), (303, "/"));
        reply.header("set-cookie").split_once(';').unwrap().0.to_owned()
    }

    pub(crate) fn with_cookies(&self, cookies: &str) -> Client {
        self.client.with("cookie", cookies)
    }
}

/// A server whose runs never end.
fn server(settings: &str) -> Server {
    Server::with(Fixture::new([Step::hang(), Step::hang()]), settings)
}

#[test]
fn a_ticket_becomes_a_cookie_for_one_port_of_one_agent_until_the_sign_in_ends() {
    let server = server("");
    let visitor = Visitor::admin(&server);
    let [one, two] = ["One", "Two"].map(|text| server.admin().prompt(text).agent);
    server.model.wait_for_requests(2);
    let open = |agent, port| Preview::open(&server, &visitor, agent, port);
    let preview = open(&one, "18473");
    assert_contains(
        &preview.origin,
        &format!(".localhost:{}", server.url.rsplit(':').next().unwrap()),
    );
    assert_eq!(open(&one, "18473").origin, preview.origin);

    let cookie = preview.cookie();
    let inside = preview.with_cookies(&format!("drover_preview=shadow; {cookie}"));
    let reply = inside.get("/");
    assert_eq!(reply.status, 502);
    assert_contains(&reply.text, "Nothing listens on port 18473");
    for other in [open(&one, "18474"), open(&two, "18473")] {
        assert_ne!(other.origin, preview.origin);
        other.client.get(&preview.entrance).is(401);
        other.with_cookies(&cookie).get("/").is(401);
        inside.with("origin", &other.origin).get("/").is(403);
    }
    inside.with("sec-fetch-site", "same-site").with("sec-fetch-dest", "script").get("/").is(403);
    inside.with("sec-fetch-site", "cross-site").with("sec-fetch-dest", "document").get("/").is(502);
    inside.with("service-worker", "script").get("/worker.js").is(403);
    preview.client.get("/.drover/enter?ticket=%00").is(401);
    let as_sign_in = cookie.replace("drover_preview", "drover_sign_in");
    server.anonymous().without_redirects().with("cookie", &as_sign_in).get("/agents").is(303);

    let log = server.admin().get("/v1/audit?action=agent.preview").is(200);
    let first = log["items"].as_array().unwrap().last().unwrap();
    assert_eq!([&first["user"], &first["target"], &first["detail"]], ["admin", &one, "port 18473"]);

    visitor.post("/sign-out", &[]).is(303);
    inside.get("/").is(401);
    preview.client.get(&preview.entrance).is(401);
}

#[test]
fn no_host_below_preview_url_serves_the_api_or_the_dashboard() {
    let server = server(
        "public_url = \"https://drover.example.test\"\npreview_url = \"https://*.example.test\"",
    );
    let agent = server.admin().prompt("Go").agent;
    let preview = Preview::open(&server, &Visitor::admin(&server), &agent, "3000");
    assert!(
        preview.origin.starts_with("https://3000-") && preview.origin.ends_with(".example.test")
    );
    let reply = preview.client.get(&preview.entrance);
    assert!(reply.header("set-cookie").starts_with("__Host-drover_preview="));
    assert!(reply.header("set-cookie").ends_with("; Path=/; HttpOnly; SameSite=Lax; Secure"));

    let at = |host| server.client(ADMIN_KEY).with("host", host);
    for host in [&preview.origin["https://".len()..], "other.example.test", "A.b.Example.test.:443"]
    {
        for path in ["/v1/agents", "/healthz", "/sign-in", "/assets/0/base.css"] {
            let reply = at(host).get(path);
            assert_eq!(reply.status, 401, "{host}{path}");
            assert_contains(&reply.text, "Preview tab");
        }
    }
    at("drover.example.test").get("/v1/agents").is(200);
}

#[test]
fn without_an_origin_for_previews_the_page_names_the_setting() {
    let server = server("public_url = \"https://drover.example.test\"");
    let visitor = Visitor::admin(&server);
    let tab = format!("/agents/{}/preview", server.admin().prompt("Go").agent);
    assert_contains(&visitor.page(&tab), "<code>preview_url</code>");
    assert_contains(&visitor.post(&tab, &[("port", "3000")]).html(403), "preview_url");
    for port in ["", "0", "65536", "80/a"] {
        visitor.post(&tab, &[("port", port)]).html(400);
    }
}

#[test]
fn a_teammate_may_only_watch_and_a_stranger_not_even_that() {
    let server = server("");
    let ada = server.member("ada");
    server.member("bob");
    let bob = Visitor::user(&server, "bob");
    let bot = json!({"name": "shipper", "instructions": "Ship.", "scope": "team_visible",
        "triggers": [{"on": "webhook"}]});
    ada.post("/v1/automations", bot).is(201);
    let delivery = ada.post("/v1/automations/shipper/runs", json!({})).is(202);
    let shared = format!("/agents/{}", delivery["bots"][0]["agentId"].as_str().unwrap());
    let private = format!("/agents/{}", ada.prompt("Mine").agent);
    server.model.wait_for_requests(2);

    for tab in ["desktop", "preview"] {
        assert!(!bob.page(&format!("{shared}/{tab}")).contains(r#"action="/agents/"#));
    }
    for path in ["desktop", "desktop/live", "preview"] {
        bob.get(&format!("{private}/{path}")).html(404);
    }
    let fields = [("port", "3000"), ("input", r#"{"type": "press", "key": "a"}"#)];
    for path in ["desktop/take", "desktop/input", "desktop/hand-back", "preview"] {
        bob.post(&format!("{shared}/{path}"), &fields).html(404);
        bob.post(&format!("{private}/{path}"), &fields).html(404);
    }

    let mut stream = bob.client().stream(&format!("{shared}/desktop/live"), None);
    let state = stream.next().unwrap();
    assert_eq!((&*state.event, &state.data["isOn"]), ("state", &json!(false)));
    assert!(!state.data.to_string().contains("<form"));
    server.admin().delete("/v1/users/bob");
    stream.wait_for_end();
}

#[test]
fn a_stopped_sandbox_says_so_and_a_withdrawn_grant_closes_the_preview() {
    let server = Server::start(Fixture::new([]));
    let url = server.remote("shop").url;
    let (ada, _) = server.new_member("ada", &[&url]);
    let started = ada.create(json!({"prompt": {"text": "Go"}, "repos": [{"url": url}]}));
    ada.finish(&started);
    let (visitor, page) = (Visitor::user(&server, "ada"), format!("/agents/{}", started.agent));
    for tab in ["desktop", "preview"] {
        let tab = format!("{page}/{tab}");
        wait_until("it says so", || visitor.page(&tab).contains("has stopped"));
    }
    assert_contains(&visitor.post(&format!("{page}/desktop/take"), &[]).html(409), "not running");
    let preview = Preview::open(&server, &visitor, &started.agent, "3000");
    let inside = preview.with_cookies(&preview.cookie());
    inside.get("/").is(409);

    assert!(server.admin().delete(&format!("/v1/users/ada/grants?pattern={url}")).status < 300);
    assert_contains(&inside.get("/").text, "has not been granted");
    visitor.post(&format!("{page}/desktop/take"), &[]).html(400);
}
