//! What Gitea's own webhooks are read as.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use drover_connectors::{Arrival, Connector, Needs, Reading, Webhook};
use drover_protocol::{Activity, Standing};
use drover_testkit::{Site, Visit};
use serde_json::json;

use super::{Gitea, PASSWORD, REPO};
use crate::support::{Client, assert_contains, wait_until};

pub(super) struct Ear {
    pub gitea: Gitea,
    pub connector: Arc<dyn Connector>,
    site: Site,
    heard: RefCell<HashSet<String>>,
    pub runtime: tokio::runtime::Runtime,
}

impl Ear {
    pub(super) fn start() -> Self {
        let site = Site::start(|_| (202, String::new()));
        let gitea = Gitea::start(&site.url("/hooks/gitea"));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { connector: gitea.connector(), gitea, site, heard: RefCell::default(), runtime }
    }

    /// The next activity that may be of this kind, completed.
    #[track_caller]
    pub(super) fn hear(&self, kind: &str) -> Activity {
        let (kind, mut found) = (format!("gitea.{kind}"), None);
        wait_until(&format!("Gitea tells of {kind}"), || {
            std::thread::sleep(Duration::from_millis(30));
            let mut all = self.site.visits().into_iter().filter_map(|visit| self.read(visit));
            found = all
                .find(|it| it.kinds[0] == kind && self.heard.borrow_mut().insert(it.key.clone()));
            found.is_some()
        });
        let mut activity = found.unwrap();
        self.runtime
            .block_on(self.connector.complete(&mut activity, Needs { paths: true }))
            .unwrap();
        activity
    }

    fn read(&self, Visit { headers, body, .. }: Visit) -> Option<Activity> {
        let headers = headers.iter().map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap()));
        let arrival =
            self.connector.receive(Webhook { headers: &headers.collect(), body: &body.into() });
        let Arrival::Delivery(envelope) = arrival.unwrap() else { panic!("a handshake") };
        match self.connector.read(&envelope) {
            Reading::Activity(activity) => Some(*activity),
            _ => None,
        }
    }
}

fn standing(activity: &Activity) -> Standing {
    activity.actor.as_ref().unwrap().standing
}

#[test]
#[ignore = "needs Gitea"]
fn each_trigger_is_heard_with_what_its_payload_leaves_out() {
    let ear = Ear::start();
    let (gitea, alice) = (&ear.gitea, ear.gitea.repo("alice"));
    gitea.open_fix("WIP: Add a cart");
    assert!(ear.hear("draft_opened").pull_request.unwrap().is_draft);
    alice.send("PATCH", "/pulls/1", r#"{"title": "Add a cart"}"#).is(201);
    let opened = ear.hear("pr_opened");
    assert_eq!(
        (opened.paths.unwrap(), opened.branch.unwrap()),
        (vec!["cart.rs".into()], "fix".into())
    );

    let commit = gitea.add_file("more.rs", "more\n", json!({"branch": "fix"}));
    assert_eq!(ear.hear("pr_pushed").commit.unwrap(), commit);
    let mut pushes = std::iter::repeat_with(|| ear.hear("push"));
    assert_eq!(pushes.find(|it| it.commit.as_ref() == Some(&commit)).unwrap().kinds, [""; 0]);

    for (user, expected) in
        [("alice", Standing::Member), ("eve", Standing::Outsider), ("drover", Standing::Member)]
    {
        gitea.comment(user, "Hello");
        let comment = ear.hear("pr_comment");
        assert_eq!(
            (standing(&comment), &comment.kinds[..]),
            (expected, &["gitea.pr_comment".to_owned()][..])
        );
    }

    let label = |name| {
        alice.post("/labels", json!({"name": name, "color": "#ff0000"})).is(201)["id"].take()
    };
    let (bug, urgent) = (label("bug"), label("urgent"));
    let change = |it: Activity| (it.facts["change"].clone(), it.labels.join(","));
    alice.post("/issues/1/labels", json!({"labels": [bug]})).is(200);
    assert_eq!(change(ear.hear("pr_label")), ("added".into(), "bug".into()));
    gitea.repo("bob").post("/issues/1/labels", json!({"labels": [urgent]})).is(200);
    assert_eq!(change(ear.hear("pr_label")), ("added".into(), "urgent".into()));
    alice.delete(&format!("/issues/1/labels/{bug}")).is(204);
    assert_eq!(change(ear.hear("pr_label")), ("removed".into(), "bug".into()));

    reviews(&ear);
    gitea.report(&commit, "error", "It broke");
    let check = ear.hear("check_completed");
    assert_eq!((&*check.facts["name"], &*check.facts["conclusion"]), ("ci/test", "failure"));
    assert_eq!(
        (check.pull_request.unwrap().head_commit, check.branch.unwrap()),
        (commit, "fix".into())
    );

    wait_until("it can be merged", || {
        alice.post("/pulls/1/merge", json!({"Do": "merge"})).status == 200
    });
    assert_eq!(ear.hear("pr_merged").commit.unwrap(), gitea.head("main"));
    let mut pushes = std::iter::repeat_with(|| ear.hear("push"));
    let merge = pushes.find(|it| it.commit == Some(gitea.head("main"))).unwrap();
    assert_eq!(merge.paths.unwrap(), ["cart.rs", "more.rs"]);

    alice.post("/issues", json!({"title": "It is slow"})).is(201);
    alice.post("/issues/2/labels", json!({"labels": [bug]})).is(200);
    assert_eq!(change(ear.hear("issue_label")), ("added".into(), "bug".into()));
    alice.post("/issues/2/comments", json!({"body": "Any news?"})).is(201);
    let comment = ear.hear("issue_comment");
    let told = ear.runtime.block_on(ear.connector.background(&comment, None)).unwrap();
    assert_contains(&format!("{:?}", told.parts), "alice opened the issue: It is slow");

    actions(&ear);
}

fn reviews(ear: &Ear) {
    let bob = ear.gitea.repo("bob");
    bob.post("/pulls/1/reviews", json!({"event": "APPROVED"})).is(200);
    let approval = ear.hear("review_submitted");
    assert_eq!((&*approval.facts["state"], approval.kinds.len()), ("approved", 1));

    let comments = json!([{"path": "cart.rs", "new_position": 2, "body": "Why two?"}]);
    let review =
        bob.post("/pulls/1/reviews", json!({"event": "COMMENT", "comments": comments})).is(200);
    let inline = ear.hear("review_submitted");
    assert_eq!((&*inline.text, &*inline.kinds[1]), ("Why two?", "gitea.review_comment"));

    reply_in_a_browser(&ear.gitea, &review["id"].to_string(), "Because.");
    let reply = ear.hear("pr_comment");
    assert_eq!((&reply.kinds[..], &reply.reply_to), (&inline.kinds[1..], &inline.message_id));
    let told = ear.runtime.block_on(ear.connector.background(&reply, None)).unwrap();
    assert_contains(
        &format!("{:?}", told.parts),
        r"bob wrote:\n> Why two?\n\nalice wrote:\n> Because.",
    );
}

/// The API has no way to make such a reply.
fn reply_in_a_browser(gitea: &Gitea, review: &str, text: &str) {
    let config = ureq::Agent::config_builder().max_redirects(0).proxy(None);
    let (agent, mut cookies) = (ureq::Agent::from(config.build()), Vec::<String>::new());
    let mut visit = |path: &str, form: &[(&str, &str)]| {
        let (url, cookie) = (format!("{}{path}", gitea.url), cookies.join("; "));
        let token =
            cookies.iter().find_map(|it| it.strip_prefix("_csrf=")).unwrap_or_default().to_owned();
        let reply = match form {
            [] => agent.get(url).header("cookie", cookie).call(),
            _ => agent
                .post(url)
                .header("cookie", cookie)
                .send_form([form, &[("_csrf", token.as_str())]].concat()),
        };
        for set in reply.unwrap().headers().get_all("set-cookie") {
            let pair = set.to_str().unwrap().split(';').next().unwrap();
            cookies.retain(|it| it.split('=').next() != pair.split('=').next());
            cookies.push(pair.to_owned());
        }
    };
    visit("/user/login", &[]);
    visit("/user/login", &[("user_name", "alice"), ("password", PASSWORD)]);
    visit(&format!("/{REPO}/pulls/1"), &[]);
    let place = [("origin", "timeline"), ("side", "proposed"), ("path", "cart.rs"), ("line", "2")];
    let form = [("content", text), ("reply", review), ("single_review", "true")];
    visit(&format!("/{REPO}/pulls/1/files/reviews/comments"), &[&place[..], &form].concat());
}

/// The test speaks for a runner whose job fails. Gitea tells of a run only if the default branch
/// has its workflow.
fn actions(ear: &Ear) {
    let workflow =
        "name: CI\non: [push]\njobs:\n  test:\n    runs-on: here\n    steps:\n      - run: make\n";
    let commit = ear.gitea.add_file(".gitea/workflows/ci.yml", workflow, json!({}));
    let token =
        ear.gitea.repo("olive").post("/actions/runners/registration-token", json!({})).is(200);
    let service = Client::new(&format!("{}/api/actions/runner.v1.RunnerService", ear.gitea.url));
    let made = service
        .post("/Register", json!({"name": "it", "token": token["token"], "labels": ["here"]}))
        .is(200);
    let given = |key: &str| made["runner"][key].as_str().unwrap();
    let runner =
        service.with("x-runner-uuid", given("uuid")).with("x-runner-token", given("token"));
    let mut task = json!(null);
    wait_until("there is a job", || {
        task = runner.post("/FetchTask", json!({})).is(200)["task"]["id"].take();
        !task.is_null()
    });
    let now = jiff::Timestamp::now();
    let rows = json!([{"time": now, "content": "make: no targets"}]);
    runner.post("/UpdateLog", json!({"taskId": task, "rows": rows, "noMore": true})).is(200);
    runner
        .post(
            "/UpdateTask",
            json!({"state": {"id": task, "result": "RESULT_FAILURE", "stoppedAt": now}}),
        )
        .is(200);

    let (check, run) = (ear.hear("check_completed"), ear.hear("workflow_completed"));
    assert_eq!((check.branch.unwrap(), check.pull_request), ("main".into(), None));
    assert_eq!((&*run.facts["name"], &*run.facts["conclusion"]), ("CI", "failure"));
    let logs =
        || ear.runtime.block_on(ear.connector.forge().unwrap().check_logs(REPO, &commit)).unwrap();
    let as_administrator = logs();
    let owners = ear.gitea.api("olive").get("/orgs/acme/teams").is(200)[0]["id"].take();
    ear.gitea.api("olive").send("PUT", &format!("/teams/{owners}/members/drover"), "").is(204);
    assert_eq!(logs(), as_administrator);
    let [job] = &as_administrator[..] else { panic!("{as_administrator:?}") };
    assert_eq!((&job.name, job.has_failed), (&check.facts["name"], true));
    assert_contains(job.log.as_ref().unwrap(), "make: no targets");
}
