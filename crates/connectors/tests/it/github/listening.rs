use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use drover_connectors::{Envelope, Sink};
use drover_testkit::Site;
use drover_testkit::github::{Failure, GitHub, Hook};
use tokio::sync::watch;

use super::events::do_everything;
use super::{REPO, Scene, connector, read};

#[derive(Default)]
pub(super) struct Inbox {
    envelopes: Mutex<Vec<Envelope>>,
    bookmarks: Mutex<BTreeMap<String, String>>,
    /// How many bookmarks were set. Each round sets one.
    rounds: watch::Sender<usize>,
}

#[async_trait]
impl Sink for Inbox {
    async fn deliver(&self, envelope: Envelope) -> io::Result<()> {
        self.envelopes.lock().unwrap().push(envelope);
        Ok(())
    }

    async fn has(&self, id: &str) -> io::Result<bool> {
        Ok(self.envelopes.lock().unwrap().iter().any(|envelope| envelope.id == id))
    }

    fn repos(&self) -> Vec<String> {
        vec![REPO.into()]
    }

    async fn bookmark(&self, name: &str) -> io::Result<Option<String>> {
        Ok(self.bookmarks.lock().unwrap().get(name).cloned())
    }

    async fn set_bookmark(&self, name: &str, value: &str) -> io::Result<()> {
        self.bookmarks.lock().unwrap().insert(name.into(), value.into());
        self.rounds.send_modify(|rounds| *rounds += 1);
        Ok(())
    }
}

impl Inbox {
    /// Starts a new connector, and gives what it brings in during its first few rounds.
    pub(super) async fn listen(&self, scene: &Scene) -> Vec<Envelope> {
        let (known, last) = (self.envelopes.lock().unwrap().len(), *self.rounds.borrow() + 3);
        let (github, mut rounds) = (connector(&scene.config), self.rounds.subscribe());
        tokio::select! {
            () = github.listen(self) => panic!("it stopped listening"),
            () = tokio::time::sleep(Duration::from_mins(2)) => panic!("no round ends"),
            _ = rounds.wait_for(|rounds| *rounds >= last) => {}
        }
        self.envelopes.lock().unwrap()[known..].to_vec()
    }
}

pub(super) fn polling(settings: fn(&GitHub) -> String) -> Scene {
    Scene::with(|hub| format!("{}poll = \"1ms\"\ncatch_up = \"off\"", settings(hub)))
}

pub(super) fn catching_up(settings: fn(&GitHub) -> String) -> Scene {
    Scene::with(|hub| format!("{}catch_up = \"1ms\"", settings(hub)))
}

/// GitHub's times are whole seconds, so the past ends only with the present second.
async fn leave_this_second() {
    tokio::time::sleep(Duration::from_secs(1)).await;
}

#[tokio::test]
async fn polling_gives_the_keys_that_webhooks_give_and_each_once() {
    let (scene, inbox) = (polling(GitHub::settings), Inbox::default());
    scene.repo.comment(1, "bob", "Long ago");
    leave_this_second().await;
    assert_eq!(inbox.listen(&scene).await, []);
    scene.hub.set_page_size(2);
    let assert_polled = async |hooks: Vec<Hook>| {
        let mut polled = BTreeSet::new();
        for envelope in inbox.listen(&scene).await {
            let mut activity = read(&*scene.github, &envelope).unwrap();
            scene.github.complete(&mut activity, Default::default()).await.unwrap();
            // A test is given neither a pull request's plain push nor the review around a comment.
            let is_wrapper =
                activity.kinds == ["github.review_submitted"] && activity.text.is_empty();
            assert!(
                activity.kinds.is_empty()
                    || is_wrapper
                    || polled.insert((activity.key, activity.topic.map(|it| it.id)))
            );
        }
        let mut sent = BTreeSet::new();
        for hook in hooks {
            let activity = scene.complete(&hook).await;
            sent.insert((activity.key, activity.topic.map(|it| it.id)));
        }
        assert_eq!(polled, sent);
    };

    assert_polled(do_everything(&scene).into_iter().map(|(_, hook)| hook).collect()).await;
    for branch in ["draft", "ready"] {
        scene.repo.push(branch, "bob", &[(branch, "")]);
    }
    assert_polled(vec![
        scene.repo.open_draft("draft", "bob", "Soon"),
        scene.repo.open_pr("ready", "bob", "Now"),
    ])
    .await;
    assert_polled(vec![scene.repo.mark_ready(3, "bob")]).await;
    assert_polled(Vec::new()).await;
    let merged = scene.read(&scene.repo.merge(4, "bob")).unwrap().key;
    assert!(inbox.listen(&scene).await.iter().any(|envelope| envelope.id == merged));
    assert!(scene.hub.requests().iter().any(|call| call.status == 304));
}

#[tokio::test]
async fn polling_rides_out_an_outage_and_a_list_that_it_may_not_read() {
    let (scene, inbox) = (polling(GitHub::app_settings), Inbox::default());
    leave_this_second().await;
    inbox.listen(&scene).await;
    let key = scene.read(&scene.repo.comment(1, "bob", "Hello")).unwrap().key;
    scene.hub.fail("/issues/events", Failure::Status(502), 2);
    scene.hub.fail("/actions/runs", Failure::Status(403), usize::MAX);
    let ids: Vec<_> = inbox.listen(&scene).await.into_iter().map(|envelope| envelope.id).collect();
    assert_eq!(ids, [key]);
}

#[tokio::test]
async fn webhooks_that_failed_are_fetched_in_order_and_no_others() {
    for settings in [GitHub::settings, GitHub::app_settings] {
        let (scene, inbox) = (catching_up(settings), Inbox::default());
        let (up, down) =
            (Site::start(|_| (202, String::new())), Site::start(|_| (502, String::new())));
        let send = |site: &Site, hook: Hook| {
            scene.hub.send_hooks_to(site.url("/hooks/github"));
            hook.send();
            hook
        };
        send(&down, scene.repo.comment(1, "bob", "Before the first start"));
        leave_this_second().await;
        assert_eq!(inbox.listen(&scene).await, []);

        scene.hub.set_page_size(2);
        let missed =
            ["one", "two", "three"].map(|text| send(&down, scene.repo.comment(1, "bob", text)));
        send(&up, send(&down, scene.repo.comment(1, "bob", "Sent again by hand")));
        scene.hub.fail("/deliveries/", Failure::Status(500), 1);
        assert_eq!(inbox.listen(&scene).await, missed.map(|hook| scene.envelope(&hook)));
        assert_eq!(inbox.listen(&scene).await, []);
    }
}
