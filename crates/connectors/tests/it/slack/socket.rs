use std::io;
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use drover_connectors::{Connector, Envelope, Sink};

use super::{ALICE, CHANNEL, World};

/// Its first write fails.
#[derive(Default)]
struct Inbox(Mutex<Option<Vec<Envelope>>>);

#[async_trait]
impl Sink for Inbox {
    async fn deliver(&self, envelope: Envelope) -> io::Result<()> {
        let mut stored = self.0.lock().unwrap();
        let Some(stored) = stored.as_mut() else {
            *stored = Some(Vec::new());
            return Err(io::ErrorKind::StorageFull.into());
        };
        stored.push(envelope);
        Ok(())
    }

    async fn has(&self, _: &str) -> io::Result<bool> {
        Ok(false)
    }

    fn repos(&self) -> Vec<String> {
        Vec::new()
    }

    async fn bookmark(&self, _: &str) -> io::Result<Option<String>> {
        Ok(None)
    }

    async fn set_bookmark(&self, _: &str, _: &str) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn only_what_is_stored_is_acknowledged_and_the_socket_comes_back() {
    let (world, inbox) = (World::new(), Inbox::default());
    let slack = &world.slack;
    let events = ["a", "b", "c"].map(|text| slack.mention_event(&slack.say(CHANNEL, ALICE, text)));
    let deliver = async |event| {
        let id = slack.push(event);
        while !slack.is_acknowledged(&id) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    slack.rate_limit("apps.connections.open", 1);
    let scene = async {
        let unstored = slack.push(&events[0]);
        deliver(&events[0]).await;
        assert!(!slack.is_acknowledged(&unstored));
        slack.refresh_socket();
        deliver(&events[1]).await;
        slack.drop_socket();
        deliver(&events[2]).await;
    };
    tokio::select! {
        () = world.connector.listen(&inbox) => panic!("it stopped listening"),
        ended = tokio::time::timeout(Duration::from_secs(60), scene) => ended.unwrap(),
    }
    assert_eq!(slack.sockets_opened(), 3);
    let by_webhook = events.each_ref().map(|event| world.envelope(event));
    assert_eq!(inbox.0.into_inner().unwrap().unwrap(), by_webhook);
}
