//! Pushes and pull requests, of bots and by `autoCreatePR`.

use drover_testkit::Step;
use drover_testkit::github::{Kind, Moment};
use serde_json::{Value, json};

use super::{REPO, Team, by_hand, model, on_pull_requests, text};
use crate::support::assert_contains;

fn change() -> Step {
    Step::shell("echo more >> README.md")
}

fn agent(team: &Team, skip_reviewer: bool) -> Value {
    let repo = json!({"url": team.repo.clone_url(), "startingRef": "release"});
    json!({"prompt": {"text": "Say more"}, "repos": [repo], "autoCreatePR": true,
           "skipReviewerRequest": skip_reviewer})
}

#[test]
fn a_private_bot_opens_pull_requests_as_its_creator_and_a_teams_as_the_server() {
    let create = || Step::call("create_pr", json!({"title": "Say more", "body": "Why."}));
    let team = Team::with(model([create(), change(), create(), change(), create()]), "");
    let (ada, _) = team.new_member("ada", &[&team.repo.clone_url()]);
    team.link_github(&ada, "ada");
    let spec = json!({"repos": [REPO], "triggers": by_hand()});
    for name in ["own", "ours"] {
        team.bot_of(&ada, name, spec.clone());
    }
    team.admin().post("/v1/automations/ours/scope", json!({"scope": "team_owned"})).is(200);
    ada.post("/v1/automations/own/runs", json!({}));
    team.admin().finish(&team.started("own", 1));
    assert_contains(&team.told()[0], "nothing to push");
    team.admin().finish(&team.run_now("ours", 1));

    let pulls = team.repo.pulls();
    let authors: Vec<_> = pulls.iter().map(|pull| text(&pull["user"]["login"])).collect();
    assert_eq!(authors, ["ada", "drover[bot]"]);
    let branch = text(&pulls[0]["head"]["ref"]);
    assert_eq!(team.repo.file(branch, "README.md").unwrap(), "# Shop\nmore\nmore\n");
}

#[test]
fn a_push_is_known_as_the_bots_before_git_has_returned() {
    let push = || Step::call("push_to_pr", json!({"message": "Say more"}));
    let steps = [push(), change(), push(), Step::call("review_pr", json!({"body": "Mended."}))];
    let team = Team::with(model(steps), "");
    let mut spec = on_pull_requests(&["push_to_pr", "review_pr"], &["review_pr"]);
    spec["triggers"] = json!([{"on": "github.pr_opened"}]);
    team.bot("fixer", spec);
    let hold = team.hub.hold(Kind::Push, Moment::After);
    team.open_fix();
    hold.wait_reached();
    let marks = [format!("commit:{}", team.repo.head("fix").unwrap())];
    let origin = super::with_store(&team, async |store| store.origin_of(&marks, None).await);
    assert_eq!(origin.unwrap().unwrap().bot, "fixer");
    hold.release();

    team.admin().finish(&team.started("fixer", 1));
    assert_contains(&team.told()[0], "nothing to push");
    assert_eq!(text(&team.repo.reviews(1)[0]["commit_id"]), team.repo.head("fix").unwrap());
}

#[test]
fn of_several_repositories_each_gets_a_pull_request_but_only_one_a_push_to_its_own() {
    let both = Step::shell("echo more | tee -a shop/README.md docs/README.md");
    let push = Step::call("push_to_pr", json!({"message": "Say more"}));
    let create = Step::call("create_pr", json!({"title": "Say more"}));
    let team = Team::with(model([both, push, create]), "");
    let docs = team.hub.repo("acme/docs", &[("README.md", "# Docs\n")]);
    let (repos, trunk) = (json!([REPO, "acme/docs"]), docs.head("main"));
    let mut spec = on_pull_requests(&["push_to_pr"], &[]);
    spec["repos"] = repos.clone();
    team.bot("fixer", spec);
    team.open_fix();
    team.admin().finish(&team.started("fixer", 1));
    team.was_told(&["more", "Pushed", "Use `push_to_pr`"]);
    assert_eq!((docs.head("main"), docs.branches().len()), (trunk, 1));

    team.bot("writer", json!({"repos": repos, "triggers": by_hand()}));
    team.admin().finish(&team.run_now("writer", 1));
    assert_eq!((team.repo.pulls().len(), docs.pulls().len()), (2, 1));
}

#[test]
fn auto_create_pr_opens_one_pull_request_and_asks_the_owner_to_review_it() {
    let team = Team::with(model([change(), Step::text("I said more."), change()]), "");
    let _ = team.repo.push("release", "alice", &[("VERSION", "1\n")]);
    let admin = team.admin();
    team.link_github(&admin, "ada");
    let first = admin.create(agent(&team, false));
    admin.finish(&first);
    let run = admin.finish(&admin.follow_up(&first, "And more"));
    team.wait_until_all_is_sent();

    let [pull] = &team.repo.pulls()[..] else { panic!("{:?}", team.repo.pulls()) };
    assert_eq!([&pull["title"], &pull["base"]["ref"]], ["Say more", "release"]);
    assert_contains(text(&pull["body"]), "I said more.");
    assert_eq!(pull["requested_reviewers"][0]["login"], "ada");
    assert_eq!(run["git"]["branches"][0]["prUrl"], pull["html_url"]);
    let old = admin.get(&format!("/v0/agents/{}", first.agent)).is(200);
    assert_eq!(old["target"]["prUrl"], pull["html_url"]);
    let found = admin.get(&format!("/v1/agents?prUrl={}", text(&pull["html_url"]))).is(200);
    assert_eq!(found["items"][0]["id"], first.agent);

    admin.finish(&admin.create(agent(&team, true)));
    team.wait_until_all_is_sent();
    assert_eq!([Kind::PullRequest, Kind::Reviewers].map(|kind| team.hub.count(kind)), [2, 1]);
}

#[test]
fn auto_create_pr_says_why_there_is_none() {
    let team = Team::with(model([change()]), "");
    let body = json!({"prompt": {"text": "Go"}, "repos": [{"url": team.remote("other").url}],
                      "autoCreatePR": true});
    let run = team.admin().create(body);
    assert!(team.admin().finish(&run)["git"]["branches"][0]["prUrl"].is_null());
    assert_contains(&team.warnings(&run), "sets up no forge");
}

#[test]
fn a_pull_request_that_a_bot_opens_as_a_person_is_in_its_chain_before_the_reply() {
    let create = Step::call("create_pr", json!({"title": "Say more"}));
    let team = Team::with(model([change(), create]), "[automations]\nmax_depth = 0");
    team.link_github(&team.admin(), "ada");
    team.bot("writer", on_pull_requests(&[], &[]));
    let hold = team.hub.hold(Kind::PullRequest, Moment::Before);
    team.open_fix();
    hold.wait_reached();
    let branch = team.repo.branches().into_iter().find(|it| it.starts_with("drover/")).unwrap();
    team.repo.open_pr(&branch, "ada", "Say more").send();
    assert_contains(text(&team.outcomes("writer", 2)[1]["reason"]), "has reached its depth");
}
