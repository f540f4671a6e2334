//! What works alike on every forge, and what keeps two of them apart.

use drover_testkit::hosted::Hosted;
use drover_testkit::{ScriptedModel, Step};
use serde_json::json;

use super::{REPO, Team};
use crate::support::{assert_contains, wait_until};

/// The forges beside GitHub, each with one repository whose `main` holds `files`.
pub(crate) fn other_forges(files: &[(&str, &str)]) -> [Hosted; 3] {
    [
        Hosted::gitlab("acme/retail/shop", files),
        Hosted::bitbucket(REPO, files),
        Hosted::gitea(REPO, files),
    ]
}

impl Team {
    /// It is set up for GitHub too, which has a repository named [`REPO`].
    pub(crate) fn also_on(host: &Hosted, model: ScriptedModel) -> Self {
        let mut team =
            Self::stopped(model, |hub, _| format!("{}{}", hub.app_settings(), host.settings()));
        team.server.env.extend(Hosted::VARIABLES.map(|(name, it)| (name.into(), it.into())));
        team.restart();
        host.send_hooks_to(format!("{}/hooks/{}", team.url, host.service()));
        team
    }
}

#[test]
fn an_agent_opens_a_pull_request_and_another_goes_on_from_its_address() {
    for host in other_forges(&[("README.md", "# Shop\n")]) {
        let change = || Step::shell("echo more >> README.md; env");
        let team =
            Team::also_on(&host, ScriptedModel::start([change(), Step::text("One."), change()]));
        let (url, prompt) = (host.url(&format!("/{}", host.repo())), json!({"text": "Say more"}));
        let request = json!({"prompt": prompt, "repos": [{"url": url}], "autoCreatePR": true});
        let (stranger, _) = team.new_member("eve", &[&team.repo.clone_url()]);
        assert_eq!(stranger.post("/v1/agents", request.clone()).status / 100, 4);

        let (bob, _) = team.new_member("bob", &[&host.url("/acme/**")]);
        let proof = json!({"token": host.token_of("bob")}).to_string();
        bob.send("PUT", &format!("/v1/accounts/{}", host.service()), &proof).is(200);
        let run = bob.finish(&bob.create(request));
        wait_until("its owner is asked to review it", || host.pulls()[0].reviewers == ["bob"]);
        let seen = team.last_request().tool_results().concat();
        assert!(seen.contains("PATH=") && !seen.contains("HOST_"), "{seen}");

        let repos = json!([{"prUrl": run["git"]["branches"][0]["prUrl"]}]);
        bob.finish(
            &bob.create(json!({"prompt": prompt, "repos": repos, "workOnCurrentBranch": true})),
        );
        let text = host.file(&host.pulls()[0].branch, "README.md");
        assert_eq!(text.unwrap(), "# Shop\nmore\nmore\n", "{}", host.service());
    }
}

#[test]
fn one_name_on_two_forges_is_two_repositories() {
    let host = Hosted::gitea(REPO, &[("README.md", "# On Gitea\n")]);
    let model = ScriptedModel::respond_with(|request| match &request.tool_results()[..] {
        [] => Step::shell("cat shop/README.md"),
        [first] => Step::call("comment_on_pr", json!({"body": first})),
        [_, _] => Step::call(
            "comment_on_pr",
            json!({"body": "Across", "repo": "github:acme/shop", "number": 1}),
        ),
        _ => Step::text("Done."),
    });
    let team = Team::also_on(&host, model);
    let url = host.url("/acme/shop");
    let triggers = json!([{"on": "github.pr_opened"}, {"on": "gitea.pr_opened"}]);
    let both =
        json!({"repos": [REPO, url], "extra_tools": ["comment_on_pr"], "triggers": triggers});
    team.bot("both", both);
    team.bot("hub", json!({"repos": [REPO], "triggers": [{"on": "github.pr_merged"}, {"on": "github.pr_pushed"}]}));
    let (ada, _) = team.new_member("ada", &[&team.repo.clone_url()]);
    let on_gitea = json!({"name": "hers", "instructions": "Look.", "repos": [REPO], "triggers": [{"on": "gitea.pr_opened"}]});
    assert_contains(&ada.post("/v1/automations", on_gitea).text, "has not been granted");

    team.repo.push("fix", "alice", &[("new.txt", "new\n")]);
    assert_eq!(team.repo.open_pr("fix", "alice", "Fix it").send(), 202);
    let first = team.started("both", 1);
    team.admin().finish(&first);
    host.push("fix", "alice", &[("new.txt", "new\n")]);
    assert_eq!(host.open_pr("fix", "alice", "Fix it").send(), 202);
    let second = team.started("both", 2);
    team.admin().finish(&second);

    assert_ne!(first.agent, second.agent);
    let [note] = &host.notes()[..] else { panic!("{:?}", host.notes()) };
    assert_contains(&note.body, "# On Gitea");
    let comments = team.repo.comments(1);
    assert_eq!(comments.len(), 3);
    for (comment, words) in comments.iter().zip(["# Shop", "Across", "Across"]) {
        assert_contains(comment["body"].as_str().unwrap(), words);
    }
    assert_eq!(host.push("fix", "alice", &[("newer.txt", "new\n")])[1].send(), 202);
    wait_until("the push is ignored", || team.deliveries().pop().unwrap()["status"] == "ignored");
    assert_eq!(team.outcomes("hub", 0), Vec::<serde_json::Value>::new());
}
