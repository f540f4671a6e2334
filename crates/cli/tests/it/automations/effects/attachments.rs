//! Artifacts on pull requests.

use drover_testkit::Step;
use serde_json::json;

use super::{Team, model, on_pull_requests, text};
use crate::dashboard::Visitor;
use crate::support::{Started, assert_contains};

const WORK: &str = "echo more >> README.md; mkdir artifacts; echo picture > 'artifacts/a cart.png'; \
                    echo film > artifacts/tour.mp4; echo log > 'artifacts/x](y) <b>.html'";
const ANSWER: &str = "See ![the *cart*](/workspace/artifacts/a%20cart.png), not \
                      `![it](artifacts/tour.mp4)` or [this](artifacts/none.png).";

/// Returns the description of the pull request that an agent opens.
fn propose(team: &Team) -> (Started, String) {
    let repos = json!([{"url": team.repo.clone_url()}]);
    let run = team
        .admin()
        .create(json!({"prompt": {"text": "Go"}, "repos": repos, "autoCreatePR": true}));
    team.admin().finish(&run);
    (run, text(&team.repo.pulls()[0]["body"]).to_owned())
}

/// The path of the link that begins with `opening`.
#[track_caller]
fn target(team: &Team, body: &str, opening: &str) -> String {
    // Without a `public_url`, a worker knows no front's address.
    let base = team.tenancy().map_or(team.url.as_str(), |_| "http://127.0.0.1:7433");
    let (_, rest) = body.split_once(&format!("{opening}({base}")).expect(body);
    rest.split(')').next().unwrap().to_owned()
}

#[test]
fn by_default_they_are_links_that_need_a_sign_in() {
    let team = Team::with(model([Step::shell(WORK), Step::text(ANSWER)]), "");
    let (_, body) = propose(&team);
    let link = target(&team, &body, "See [the cart]");
    assert_contains(&body, "not `![it](artifacts/tour.mp4)` or [this](artifacts/none.png).");
    assert_contains(&body, "- [tour.mp4](");
    assert_contains(&body, r"- [x\](y) \<b\>.html](");
    assert!(!body.contains("/public/") && !body.contains("- [a cart"), "{body}");

    assert_contains(&Visitor::anonymous(&team).get(&link).location(), "/sign-in");
    assert_contains(&Visitor::admin(&team).page(&link), "a cart.png");
}

#[test]
fn where_an_admin_allows_it_images_and_videos_are_public_until_revoked() {
    let team =
        Team::with(model([Step::shell(WORK), Step::text(ANSWER)]), "public_artifacts = true");
    let (run, body) = propose(&team);
    let [image, video] = ["See ![the cart]", "- [tour.mp4]"].map(|it| target(&team, &body, it));
    assert_contains(&target(&team, &body, ".html]"), "/artifacts?path=");
    let fetched = team.anonymous().get(&image);
    assert_eq!((fetched.text.as_str(), fetched.header("content-type")), ("picture\n", "image/png"));
    assert_eq!(team.anonymous().get(&video).text, "film\n");
    team.anonymous().get(&image.replace("/public/", "/public/0")).fails(404, "artifact_not_found");

    let revoke = format!("{}/artifacts/public", run.path());
    team.member("bob").delete(&revoke).fails(404, "agent_not_found");
    let (admin, page) = (Visitor::admin(&team), format!("/agents/{}/artifacts", run.agent));
    assert_contains(&admin.page(&page), "Revoke");
    assert!(!admin.submit(&format!("{page}/revoke"), &[]).contains("Revoke"));
    team.anonymous().get(&image).fails(404, "artifact_not_found");
    assert_eq!(team.admin().delete(&revoke).is(200)["revoked"], 0);
}

#[test]
fn a_comment_shows_one_in_the_middle_of_a_run_until_the_server_switches_that_off() {
    let comment = Step::call("comment_on_pr", json!({"body": "![](<artifacts/a cart.png>)"}));
    let mut team = Team::with(model([Step::shell(WORK), comment]), "public_artifacts = true");
    team.bot("tester", on_pull_requests(&["comment_on_pr"], &["comment_on_pr"]));
    team.open_fix();
    team.admin().finish(&team.started("tester", 1));
    let image = target(&team, text(&team.repo.comments(1)[0]["body"]), "![a cart.png]");
    assert_eq!(team.anonymous().get(&image).text, "picture\n");

    let file = team.drover_home.join("config.toml");
    let settings = std::fs::read_to_string(&file).unwrap();
    std::fs::write(file, settings.replace("public_artifacts = true", "")).unwrap();
    team.restart();
    team.anonymous().get(&image).fails(404, "artifact_not_found");
}
