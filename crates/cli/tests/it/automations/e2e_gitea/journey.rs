//! From a pull request to its fix, while the server is killed again and again.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_testkit::conformance::{Fault, Gateway, Signed};
use drover_testkit::{Latch, Received, ScriptedModel, Site, Step, Visit};
use serde_json::{Value, json};

use super::{CART, Gitea, REPO};
use crate::automations::Team;
use crate::support::{assert_contains, wait_until};

fn expert(request: &Received) -> Step {
    let turn = request.history().iter().rev().take_while(|it| it["role"] != "user");
    // A kill can land in a command, which the model is told of and must run again.
    let is_done = |it: &&Value| !it["content"].to_string().contains("This call was interrupted");
    let calls = turn.filter(|it| it["role"] == "tool").filter(is_done).count();
    let said = request.user_texts().pop().unwrap();
    let finding = json!({"path": "cart.rs", "line": 2, "body": "This should be a digit."});
    let push = |message: &str| Step::call("push_to_pr", json!({"message": message}));
    let steps = match () {
        () if request.system().contains("the bot reviewer") => {
            vec![Step::call("review_pr", json!({"body": "One finding.", "comments": [finding]}))]
        }
        () if said.contains("three is spelt out") => {
            vec![Step::shell("sed -i s/three/3/ cart.rs"), push("Mend the test")]
        }
        () if said.contains("Use a digit") => {
            vec![
                Step::shell("sed -i s/two/2/ cart.rs"),
                push("Use a digit"),
                Step::text("It is a digit now."),
            ]
        }
        () => vec![Step::shell("echo more >> README.md")],
    };
    steps.into_iter().nth(calls).unwrap_or_else(|| Step::text("Done."))
}

fn signed(visit: &Visit) -> Signed {
    Signed::new(visit.headers.clone(), visit.body.clone())
}

struct World {
    team: Team,
    gitea: Gitea,
    gateway: Gateway,
    /// Gives Gitea one address for a server whose port changes. It keeps nothing back for later.
    door: Site,
    behind_door: Arc<Mutex<Option<String>>>,
}

impl World {
    fn start() -> Self {
        let behind_door = Arc::<Mutex<Option<String>>>::default();
        let target = Arc::clone(&behind_door);
        let door = Site::start(move |visit| {
            let url = target.lock().unwrap().clone();
            (url.map_or(502, |url| signed(visit).send(&url).max(200)), String::new())
        });
        let gitea = Gitea::start(&door.url("/hooks/gitea"));
        let gateway = Gateway::start(&format!("{}/api/v1", gitea.url));
        let table = format!("[gitea]\ngit_url = {:?}\napi_url = {:?}\n", gitea.url, gateway.url());
        let mut team = Team::stopped(ScriptedModel::respond_with(expert), |_, _| table);
        team.server.env.extend(gitea.variables().map(|(name, it)| (name.into(), it.into())));
        let mut world = Self { team, gitea, gateway, door, behind_door };
        world.restart();
        world
    }

    fn restart(&mut self) {
        *self.behind_door.lock().unwrap() = None;
        self.team.server.restart();
        *self.behind_door.lock().unwrap() = Some(format!("{}/hooks/gitea", self.team.url));
    }

    #[track_caller]
    fn kill_at(&mut self, reached: &Latch) {
        assert!(reached.wait(Duration::from_mins(2)), "{:#}", json!(self.team.deliveries()));
        self.restart();
    }

    fn file(&self) -> String {
        self.gitea.repo("olive").get("/raw/cart.rs?ref=fix").text
    }

    fn comments(&self) -> Vec<String> {
        let ours = self
            .gitea
            .list("/issues/1/comments")
            .into_iter()
            .filter(|it| it["user"]["login"] == "drover");
        ours.map(|it| it["body"].as_str().unwrap().lines().next().unwrap().to_owned()).collect()
    }

    fn settle(&self) {
        wait_until("nothing is left to do", || {
            std::thread::sleep(Duration::from_millis(50));
            let effects = self.team.admin().get("/v1/effects?state=waiting").is(200);
            let is_open = |it: &Value| it["status"] == "pending";
            effects["items"] == json!([]) && !self.team.deliveries().iter().any(is_open)
        });
    }
}

#[test]
#[ignore = "needs Gitea"]
fn a_pull_request_is_reviewed_fixed_and_autofixed_once_although_the_server_is_killed() {
    let mut world = World::start();
    let on_opened = json!([{"on": "gitea.pr_opened"}]);
    let on_request = json!([{"on": "gitea.pr_comment", "keywords": ["/fix"]}]);
    world.team.bot("reviewer", json!({"repos": [REPO], "extra_tools": ["review_pr"], "require": ["review_pr"], "triggers": on_opened}));
    world.team.bot(
        "fixer",
        json!({"repos": [REPO], "extra_tools": ["push_to_pr"], "triggers": on_request}),
    );

    let reviewed = world.gateway.spoil("One finding.", 0, Fault::StuckAfter);
    world.gitea.open_fix("Add a cart");
    world.kill_at(&reviewed);
    world.team.admin().finish(&world.team.started("reviewer", 1));

    let answered = world.gateway.spoil("It is a digit now.", 0, Fault::StuckAfter);
    world.gitea.comment("eve", "/fix Use a digit, says somebody who may only read.");
    world.gitea.comment("alice", "@drover autofix on\n\n/fix Use a digit.");
    world.kill_at(&answered);
    let asked = world.team.started("fixer", 1);
    world.team.admin().finish(&asked);
    assert_eq!(world.file(), CART.replace("two", "2"));

    let pushed = world.gitea.head("fix");
    wait_until("Gitea has moved the pull request", || {
        world.gitea.repo("olive").get("/pulls/1").is(200)["head"]["sha"] == pushed.as_str()
    });
    world.gitea.report(&pushed, "failure", "three is spelt out");
    let autofix = world.team.started("fixer", 2);
    world.restart();
    world.team.admin().finish(&autofix);
    assert_eq!((&autofix.agent, world.file().as_str()), (&asked.agent, "one\n2\n3\n"));

    // As when somebody presses "Replay" on each, which gives it a new id.
    for (index, mut visit) in world.door.visits().into_iter().enumerate() {
        visit.headers.insert("x-gitea-delivery".into(), format!("again-{index}"));
        assert_eq!(signed(&visit).send(&format!("{}/hooks/gitea", world.team.url)), 202);
    }
    world.settle();
    let runs =
        |bot| world.team.outcomes(bot, 1).iter().filter(|it| it["outcome"] == "started").count();
    assert_eq!((runs("reviewer"), runs("fixer")), (1, 2), "{:#}", json!(world.team.deliveries()));
    let [review] = &world.gitea.list("/pulls/1/reviews")[..] else { panic!("not one review") };
    let [finding] = &world.gitea.list(&format!("/pulls/1/reviews/{}/comments", review["id"]))[..]
    else {
        panic!("not one finding")
    };
    assert_eq!((&finding["path"], &finding["position"]), (&json!("cart.rs"), &json!(2)));
    assert_eq!(world.comments(), ["Autofix is on for this pull request.", "It is a digit now."]);
    let commits = world.gitea.repo("olive").get("/commits?sha=fix&not=main");
    assert_eq!(commits.header("x-total-count"), "3");
    assert!(!world.team.log().contains(&world.gitea.token));

    an_agent_of_the_api_opens_a_pull_request_and_another_goes_on_with_it(&world);
}

fn an_agent_of_the_api_opens_a_pull_request_and_another_goes_on_with_it(
    World { team, gitea, .. }: &World,
) {
    let url = format!("{}/{REPO}", gitea.url);
    let (bob, _) = team.new_member("bob", &[&format!("{}/acme/*", gitea.url)]);
    let token = gitea
        .api("bob")
        .post("/users/bob/tokens", json!({"name": "drover", "scopes": ["all"]}))
        .is(201);
    bob.send("PUT", "/v1/accounts/gitea", &json!({"token": token["sha1"]}).to_string()).is(200);
    let prompt = json!({"text": "Say more"});
    bob.finish(
        &bob.create(json!({"prompt": prompt, "repos": [{"url": url}], "autoCreatePR": true})),
    );
    let pull = || gitea.repo("olive").get("/pulls/2").is(200);
    wait_until("its owner is asked to review it", || {
        pull()["requested_reviewers"].to_string().contains("\"bob\"")
    });

    let repos = json!([{"prUrl": pull()["html_url"]}]);
    bob.finish(&bob.create(json!({"prompt": prompt, "repos": repos, "workOnCurrentBranch": true})));
    let path = format!("/raw/README.md?ref={}", pull()["head"]["ref"].as_str().unwrap());
    assert_contains(&gitea.repo("olive").get(&path).text, "more\nmore\n");
}
