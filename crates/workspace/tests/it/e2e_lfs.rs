use std::fs;

use drover_testkit::Forge;

use crate::fixture::{BRANCH, Remote, World, assert_contains, pushed, sh, spec};
use crate::transfers::{pull, send};

const TRACK: &str = "git lfs install --local; git lfs track '*.bin'; echo one > a.bin";

/// What the remote stores for a file of the agent's branch.
fn stored(remote: &Remote, file: &str) -> String {
    let pointer = remote.git(&format!("show {BRANCH}:{file}"));
    let oid = pointer.lines().find_map(|line| line.strip_prefix("oid sha256:")).expect(&pointer);
    fs::read_to_string(Forge::lfs_object(&remote.bare, oid)).unwrap()
}

#[tokio::test]
#[ignore = "needs git-lfs"]
async fn large_files_are_fetched_and_pushed_by_the_host() {
    for over_http in [false, true] {
        let mut world = World::new();
        let remote = world.remote("shop", TRACK);
        let forge = world.forge();
        let shop = if over_http { spec(&[&forge.url("/shop.git")]) } else { remote.spec() };
        assert_eq!(world.look("a", &shop, "cat a.bin; git status --short").await, "one");
        remote.push("main", "echo two > a.bin");
        assert_eq!(world.look("b", &shop, "cat a.bin; git status --short").await, "two");
        let script = "echo three > b.bin; echo is hunter2 > c.bin";
        pushed(&world.work_with_secrets("b", &shop, script, &["hunter2"]).await);
        assert_eq!(stored(&remote, "b.bin") + &stored(&remote, "c.bin"), "three\nis [REDACTED]\n");
        assert_eq!(sh(&remote.bare, "grep -rl hunter2 . || :"), "");
    }
}

#[tokio::test]
#[ignore = "needs git-lfs"]
async fn large_files_travel_both_ways() {
    let world = World::new();
    let remote = world.remote("shop", TRACK);
    sh(&remote.clone, "echo own > b.bin; git add b.bin; git commit -qm own; echo new > c.bin");
    let (_, spec) = send(&world, &remote.clone, remote.spec()).await;
    pushed(&world.work("a", &spec, "cat a.bin b.bin c.bin > d.bin").await);
    assert_eq!(stored(&remote, "b.bin"), "own\n");
    pull(&world, "a", &remote.clone).await.unwrap();
    assert_eq!(sh(&remote.clone, "cat d.bin"), "one\nown\nnew");
}

#[tokio::test]
#[ignore = "needs git-lfs"]
async fn a_missing_object_or_a_strange_server_is_named() {
    let world = World::new();
    let remote = world.remote("shop", TRACK);
    sh(&remote.bare, "rm -r lfs");
    assert_contains(&world.refusal("a", &remote.spec()).await, "Git LFS");
    let stranger = Forge::start(&world.root);
    // Git LFS puts back a hook that is removed, and the test's own push would then pay the visit.
    remote.push(
        "main",
        &format!(
            "git config -f .lfsconfig lfs.url {}; git config core.hooksPath /dev/null",
            stranger.url("/lfs")
        ),
    );
    assert_contains(&world.refusal("a", &remote.spec()).await, "only to its own host");
    assert!(stranger.visits().is_empty());
}
