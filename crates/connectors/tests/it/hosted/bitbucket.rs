//! What only Bitbucket does.

use drover_protocol::{Standing, Verdict};
use drover_testkit::github::Failure;
use drover_testkit::hosted::{Hosted, Status};
use serde_json::json;

use super::{Scene, at};

#[tokio::test]
async fn an_edit_repeats_the_key_of_the_push_before_it_and_a_late_update_keeps_its_own() {
    let it = Scene::bitbucket();
    let first = it.push("fix", "alice", &[("a", "1")]).pop().unwrap();
    let (edit, head) = (it.retitle(1, "bob", "Another title"), it.head("fix"));
    let second = it.push("fix", "alice", &[("a", "2")]).pop().unwrap();
    let (second, edit) = (it.complete(&second).await, it.complete(&edit).await);
    let first = it.complete(&first).await;
    assert!(edit.key == first.key && first.key != second.key);
    assert_eq!((first.commit, first.pull_request.map(|it| it.head_commit)), (head, it.head("fix")));

    it.fail("/activity", Failure::Status(403), 1);
    assert_eq!(it.kind(&it.push("fix", "alice", &[("a", "3")])[1]).await, "pr_pushed");
}

#[tokio::test]
async fn people_see_no_tag_and_a_bot_sees_whom_a_comment_mentions() {
    let it = Scene::bitbucket();
    it.perform(&it.review(Verdict::Comment, &[at("cart.rs", 2)]), "fx-1").await.unwrap();
    let raw = json!({"content": {"raw": "By code"}});
    let landed = it.perform(&it.request("POST", "/pullrequests/1/comments", raw), "fx-2").await;
    assert_eq!(it.read(&it.last_echo()).unwrap().marks, landed.unwrap().marks);
    let echoes = it.echoes();
    let shown: Vec<_> = echoes.iter().map(|it| &it.payload["comment"]["content"]["html"]).collect();
    assert_eq!(shown, ["<p>Finding 0</p>", "<p>A look.</p>", "<p>By code</p>"]);

    let asked = it.read(&it.comment(1, "bob", "@{557058:1} autofix on, for @{557058:99}")).unwrap();
    assert_eq!(asked.text, "@drover-user autofix on, for @{557058:99}");
}

#[tokio::test]
async fn an_access_token_that_has_no_account_knows_its_words_and_believes_no_person() {
    let mut it = Scene::bitbucket();
    it.reconnect("", &it.token_of("robot"), Hosted::WEBHOOK_SECRET);
    assert_eq!(it.connector.check().await.unwrap(), "an access token");
    it.perform(&it.say("Ours.", None), "fx-1").await.unwrap();
    assert_eq!(it.complete(&it.last_echo()).await.actor.unwrap().standing, Standing::Ourselves);

    it.fail("/permissions/", Failure::Status(403), 1);
    let copy = it.complete(&it.comment(1, "bob", &it.last_note().body)).await;
    assert_eq!((copy.actor.unwrap().standing, copy.tag), (Standing::Unknown, None));
}

#[tokio::test]
async fn an_api_token_goes_with_its_email_address_and_with_a_name_of_its_own_for_git() {
    let mut it = Scene::bitbucket();
    it.reconnect("username = \"bob@example.com\"", &it.token_of("bob"), Hosted::WEBHOOK_SECRET);
    assert_eq!(it.connector.check().await.unwrap(), "bob");
    let credential = it.forge().git_credential(&it.repo()).await.unwrap().unwrap();
    assert_eq!(credential.username, "x-bitbucket-api-token-auth");
    assert_eq!(credential.token.expose(), it.token_of("bob"));
}

#[tokio::test]
async fn a_status_that_names_no_branch_is_placed_by_its_commit() {
    let it = Scene::bitbucket();
    it.push("other", "bob", &[("a", "1")]);
    for (branch, is_told, number) in
        [("fix", true, Some(1)), ("main", true, None), ("other", false, None)]
    {
        let status = Status::ended(&it.head(branch).unwrap(), None, "jenkins", false, None);
        let ended = it.complete(&it.report(status)).await;
        assert_eq!(
            (ended.kinds.len() == 1, ended.pull_request.map(|it| it.number)),
            (is_told, number)
        );
        assert_eq!(ended.branch.as_deref(), is_told.then_some(branch));
    }
}
