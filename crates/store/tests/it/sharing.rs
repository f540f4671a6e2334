//! What processes that share no disk keep in the store instead.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use drover_protocol::BotScope;
use drover_store::{Definition, KEPT_LOG_LINES, LogLine, NewBot, NewUser, Role, Store};
use jiff::Timestamp;

use crate::empty_store;

async fn add_bot(store: &Store) {
    let definition = Definition::default();
    let (name, owner) = ("helper".into(), store.team_account().await.unwrap().id);
    let (scope, folder) = (BotScope::TeamOwned, None);
    let bot = NewBot { name, owner, scope, enabled: true, folder, definition };
    store.create_bot(None, bot).await.unwrap();
}

#[tokio::test]
async fn a_lock_has_one_holder_and_one_who_stops_waiting_does_not_keep_it() {
    let (place, store) = empty_store().await;
    let (other, holders) = (place.open().await, AtomicU32::new(0));
    let held = store.lock("a").await.unwrap();
    drop(other.lock("b").await.unwrap());
    assert!(tokio::time::timeout(Duration::from_millis(200), other.lock("a")).await.is_err());
    drop(held);

    let take_turns = async |store: &Store| {
        for _ in 0..3 {
            let _lock = store.lock("a").await.unwrap();
            assert_eq!(holders.fetch_add(1, Ordering::SeqCst), 0);
            store.bots().await.unwrap();
            holders.fetch_sub(1, Ordering::SeqCst);
        }
    };
    tokio::join!(take_turns(&store), take_turns(&store), take_turns(&other));
}

#[tokio::test]
async fn a_bots_log_is_numbered_across_processes_and_keeps_only_its_end() {
    let (place, store) = empty_store().await;
    store.first_key(None).await.unwrap();
    add_bot(&store).await;
    let other = place.open().await;
    let lines = vec![LogLine { index: 1, at: Timestamp::now(), text: "a\0b".into() }; 700];
    let print = async |store: &Store| {
        for _ in 0..3 {
            store.add_to_bot_log("helper", &lines).await.unwrap();
        }
    };
    tokio::join!(print(&store), print(&other));

    let kept = store.bot_log("helper", 0).await.unwrap();
    assert!(kept.iter().map(|line| line.index).eq(4201 - KEPT_LOG_LINES as u64..=4200));
    assert_eq!(store.bot_log("helper", 4199).await.unwrap()[0].text, "a\0b");
    assert_eq!(store.bot_log("helper", u64::MAX).await.unwrap(), []);

    store.delete_bot(None, "helper").await.unwrap();
    print(&other).await;
    add_bot(&store).await;
    assert_eq!(store.bot_log("helper", 0).await.unwrap(), []);
}

#[tokio::test]
async fn a_login_goes_with_its_user_and_a_late_refresh_does_not_bring_it_back() {
    let (_place, store) = empty_store().await;
    store.first_key(None).await.unwrap();
    let ada = NewUser { name: "ada".into(), email: None, role: Role::Member };
    let ada = store.add_user(None, ada).await.unwrap().id;
    for text in ["first", "second"] {
        store.save_login(ada, "lab", text).await.unwrap();
        assert_eq!(store.login(ada, "lab").await.unwrap().as_deref(), Some(text));
    }
    store.remove_user(None, ada).await.unwrap();
    store.save_login(ada, "lab", "third").await.unwrap();
    assert_eq!(store.login_names(ada).await.unwrap(), [""; 0]);
}
