//! What fronts serve of an agent's files, and when those go.

use serde_json::json;

use super::{
    RESTORING, copy_on, count_steps, fleet_of, follow_up, keys, last_result, start_in, turns,
};
use crate::support::{Fleet, assert_contains, wait_until};

/// As if the time for which unused objects are kept had passed.
fn make_due(fleet: &Fleet) {
    fleet.sql("update blobs set review_at = 1 where review_at > 0");
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn any_front_serves_redacted_artifacts_when_no_worker_is_left() {
    let fixture = turns([
        "mkdir -p artifacts/deep; echo \"is $TOKEN\" > 'artifacts/deep/a é.txt'; : > artifacts/empty; \
         seq 3000000 > artifacts/large",
        "rm artifacts/empty",
    ]);
    let mut fleet = fleet_of(fixture, "0s", "");
    let other = fleet.add_front();
    let admin = fleet.admin();
    admin.send("PUT", "/v1/secrets/TOKEN", &json!({"value": "a-secret-value"}).to_string()).is(200);
    let started = admin.prompt("Go");
    admin.finish(&started);
    fleet.workers[0].kill();

    let base = fleet.url.clone();
    let link = |name: &str| {
        let path = format!("{}/artifacts/download?path=artifacts/{name}", started.path());
        admin.get(&path).is(200)["url"].as_str().unwrap().strip_prefix(&base).unwrap().to_owned()
    };
    let (reader, text) = (fleet.fronts[other].anonymous(), link("deep/a%20%C3%A9.txt"));
    assert_eq!(reader.get(&text).text, "is [REDACTED]\n");
    let empty = link("empty");
    assert_eq!((reader.get(&empty).status, reader.get(&empty).text), (200, String::new()));
    let whole: String = (1..=3_000_000).map(|number| format!("{number}\n")).collect();
    // The first crosses from one part of the upload to the next.
    for (start, end) in [((8 << 20) - 10, (8 << 20) + 10), (whole.len() - 20, whole.len())] {
        let part = reader.with("range", &format!("bytes={start}-{}", end - 1)).get(&link("large"));
        assert_eq!((part.status, part.text.as_str()), (206, &whole[start..end]));
    }

    fleet.add_worker();
    follow_up(&fleet, &started);
    reader.get(&empty).fails(404, "artifact_not_found");
    assert_eq!(reader.get(&text).text, "is [REDACTED]\n");
    let large = fleet.objects().into_iter().filter(|(_, size)| *size == whole.len() as u64);
    assert_eq!(large.count(), 1);
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn idle_copies_and_replaced_objects_go_and_all_goes_with_the_agent() {
    let fixture = turns(["echo one > work", "echo two >> work; cat work"]);
    let fleet = fleet_of(fixture, "0s", "snapshot_after = \"1s\"");
    let started = start_in(&fleet, &fleet.remote("shop"));
    fleet.admin().finish(&started);
    assert!(keys(&fleet, "agents").len() > 1);
    make_due(&fleet);
    wait_until("one disk is left", || keys(&fleet, "agents").len() == 1);
    wait_until("the copy is evicted", || !copy_on(&fleet, 0, &started).exists());
    follow_up(&fleet, &started);
    assert_contains(&last_result(&fleet), "one\ntwo");
    assert_eq!(count_steps(&fleet, &started, RESTORING), 1);

    fleet.admin().delete(&started.path()).is(200);
    assert_eq!((keys(&fleet, "agents").len(), keys(&fleet, "bases").len()), (0, 1));
    make_due(&fleet);
    wait_until("the base is gone", || keys(&fleet, "").is_empty());
    wait_until("nothing is listed", || fleet.sql("select count(*) from blobs") == "0");
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_deleted_agents_copy_goes_even_from_a_worker_that_was_down() {
    let mut fleet = fleet_of(turns(["touch a", "touch b"]), "1m", "");
    let [heard, missed] = ["One", "Two"].map(|prompt| {
        let started = fleet.admin().prompt(prompt);
        fleet.admin().finish(&started);
        assert!(copy_on(&fleet, 0, &started).exists());
        started
    });
    fleet.admin().delete(&heard.path()).is(200);
    wait_until("the first is gone", || !copy_on(&fleet, 0, &heard).exists());
    fleet.workers[0].kill();
    fleet.admin().delete(&missed.path()).is(200);
    fleet.workers[0].restart();
    wait_until("the second is gone", || !copy_on(&fleet, 0, &missed).exists());
}
