use drover_protocol::{AgentId, CloudSpec};
use drover_workspace::CloudError;
use tokio::io::AsyncReadExt;

use crate::fixture::{BRANCH, Remote, World, assert_contains, pushed, sh, spec};

fn files(remote: &Remote, branch: &str) -> String {
    remote.git(&format!("ls-tree -r --name-only {branch}")).replace('\n', " ")
}

#[tokio::test]
async fn what_is_left_is_committed_and_pushed_once() {
    let world = World::new();
    let remote = world.remote("shop", "echo '*.log' > .gitignore");
    assert!(pushed(&world.work("a", &remote.spec(), ":> ignored.log").await).is_empty());
    assert_eq!(remote.git("branch --format='%(refname:short)'"), "main");

    let script = ":> own; git add own; git commit -qm 'My own'; :> left; rm README; :> .git/index.lock
        mkdir -p .git/hooks artifacts; :> artifacts/a; echo 'exit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/*";
    let first = world.work("a", &remote.spec(), script).await;
    assert_eq!(pushed(&first), [remote.git(&format!("rev-parse {BRANCH}"))]);
    assert_eq!(files(&remote, BRANCH), ".gitignore left own");
    assert_eq!(remote.git(&format!("log -1 --format='%s by %an' {BRANCH}")), "Do the work by Ada");
    assert_eq!(remote.git(&format!("log --format=%s main..{BRANCH}")), "Do the work\nMy own");
    assert_eq!(pushed(&world.work("a", &remote.spec(), ":").await), pushed(&first));
}

#[tokio::test]
async fn the_least_change_is_pushed_and_reading_is_none() {
    let world = World::new();
    let remote = world.remote("shop", "mkdir src; echo one > src/a");
    let cases = [
        ("cat README src/a; :> ~/note", ""),
        ("echo two > src/a; echo one > src/a", ""),
        ("echo two > src/a", "M\tsrc/a"),
        ("chmod +x src/a", "M\tsrc/a"),
        ("rm src/a", "D\tsrc/a"),
        ("rm -r src; mkdir src", "D\tsrc/a"),
        ("ln -s a src/b", "A\tsrc/b"),
    ];
    for (number, (script, expected)) in cases.into_iter().enumerate() {
        let spec = CloudSpec { branch: format!("case-{number}"), ..remote.spec() };
        let commits = pushed(&world.work(&spec.branch, &spec, script).await).concat();
        let changes = format!("diff --name-status main...{commits}");
        assert_eq!(commits.is_empty(), expected.is_empty(), "{script}");
        assert!(commits.is_empty() || remote.git(&changes) == expected, "{script}");
    }
}

#[tokio::test]
async fn work_is_kept_wherever_the_agent_left_it() {
    let world = World::new();
    let remote = world.remote("shop", "");
    remote.push("release", ":> theirs");
    let commit = ":> a; git add a; git commit -qm a";
    let cases = [
        (format!("git checkout -qb other; {commit}; :> b"), "README a b"),
        (format!("git checkout -q --detach; {commit}"), "README a"),
        (format!("{commit}; git checkout -q main"), "README a"),
        (format!("{commit}; git checkout -q release"), "README a"),
        (format!("{commit}; git checkout -q main; :> b"), "README a b"),
        (
            "git init -q new; :> new/a; git init -q new/deep; :> new/deep/b; git init -q empty"
                .into(),
            "README new/a new/deep/b",
        ),
        (
            format!("git init -q new; (cd new; {commit}); git add new 2>&1; git commit -qm link"),
            "README new/a",
        ),
    ];
    for (number, (script, expected)) in cases.iter().enumerate() {
        let spec = CloudSpec { branch: format!("case-{number}"), ..remote.spec() };
        let saved = world.work(&spec.branch, &spec, script).await;
        assert_eq!(
            (pushed(&saved).len(), &*files(&remote, &spec.branch)),
            (1, *expected),
            "{script}"
        );
        assert_eq!(pushed(&world.work(&spec.branch, &spec, ":").await), pushed(&saved), "{script}");
    }
    let saved = world
        .work("b", &remote.spec(), &format!("git checkout -qb idea; {commit}; git checkout -q -"))
        .await;
    assert_contains(&saved.warnings[0], "branch idea stays");
}

#[tokio::test]
async fn a_commit_that_was_pushed_and_then_amended_needs_no_force() {
    let world = World::new();
    let remote = world.remote("shop", "");
    let first = world.work("a", &remote.spec(), ":> a").await;
    pushed(&world.work("a", &remote.spec(), "git mv a b; git commit -q --amend -m better").await);
    assert_eq!(files(&remote, BRANCH), "README b");
    remote.git(&format!("merge-base --is-ancestor {} {BRANCH}", pushed(&first)[0]));
}

#[tokio::test]
async fn when_the_branch_has_moved_both_sides_are_kept() {
    let world = World::new();
    let remote = world.remote("shop", "");
    let spec = CloudSpec { work_on_current_branch: true, ..remote.spec() };
    assert_eq!(world.work("a", &spec, ":> a").await.branches[0].name, "main");
    let theirs = remote.push("main", ":> theirs");
    let saved = world.work("a", &spec, ":> b").await;
    assert_contains(&saved.errors[0].to_string(), &format!("was pushed to {BRANCH}"));
    assert_eq!((remote.git("rev-parse main"), &*saved.branches[0].name), (theirs, BRANCH));
    assert_eq!(files(&remote, BRANCH), "README a b");
    pushed(&world.work("a", &spec, "git merge -q --no-edit origin/main").await);
    assert_eq!(files(&remote, "main"), "README a b theirs");

    let taken = world
        .work("b", &remote.spec_at(&remote.git("rev-list --max-parents=0 main")), ":> c")
        .await;
    assert!(matches!(taken.errors[..], [CloudError::Moved { .. }]));
    assert_eq!(files(&remote, &taken.branches[0].name), "README c");
}

#[tokio::test]
async fn the_current_branch_of_a_pull_request_is_the_one_at_its_head() {
    let world = World::new();
    let remote = world.remote("shop", "");
    let spec = CloudSpec { work_on_current_branch: true, ..remote.pull_request(1, ":> a") };
    assert_contains(&world.refusal("a", &spec).await, "no current branch");
    remote.git("branch topic refs/pull/1/head");
    pushed(&world.work("a", &spec, ":> b").await);
    assert_eq!(files(&remote, "topic"), "README a b");
}

#[tokio::test]
async fn a_push_that_is_refused_is_made_by_the_next_run() {
    let world = World::new();
    let remote = world.remote("shop", "");
    sh(
        &remote.bare,
        "mkdir -p hooks; printf '#!/bin/sh\\necho frozen; exit 1' > hooks/update; chmod +x hooks/update",
    );
    let error = world.work("a", &remote.spec(), ":> a").await.errors[0].to_string();
    assert_contains(&error, "frozen");
    assert_contains(&error, "only in the agent's workspace");
    sh(&remote.bare, "rm hooks/update");
    pushed(&world.work("a", &remote.spec(), ":").await);
    assert_eq!(files(&remote, BRANCH), "README a");
}

#[tokio::test]
async fn no_pushed_object_has_a_secret() {
    let world = World::new();
    let remote = world.remote("shop", "");
    let everything = || remote.git("cat-file --batch-all-objects --batch");
    let script = "mkdir -p a/b; printf 'key=hunter2\\0' > a/b/env; :> named-hunter2; git add -A; git commit -qm 'Use hunter2'
        echo hunter2 > gone; git add gone; git commit -qm add; rm gone; echo swordfish > plain";
    let first = world.work_with_secrets("a", &remote.spec(), script, &["hunter2"]).await;
    assert_eq!(pushed(&first).len(), 1);
    assert_eq!(files(&remote, BRANCH), "README a/b/env named-[REDACTED] plain");
    assert_eq!(remote.git(&format!("show {BRANCH}:a/b/env")), "key=[REDACTED]\0");
    assert_eq!(
        remote.git(&format!("log --format=%s main..{BRANCH}")),
        "Do the work\nadd\nUse [REDACTED]"
    );

    let second = world
        .work_with_secrets("a", &remote.spec(), "echo a swordfish > a/new", &["swordfish"])
        .await;
    assert_eq!(remote.git(&format!("rev-parse {}^", pushed(&second)[0])), pushed(&first)[0]);
    assert_eq!(remote.git(&format!("show {BRANCH}:a/new")), "a [REDACTED]");
    assert!(!everything().contains("hunter2"));
}

#[tokio::test]
async fn only_regular_files_below_artifacts_are_served() {
    let world = World::new();
    let agent = AgentId::new("a");
    let secret_file = world.root.join("home/config.toml");
    let script = format!(
        "mkdir -p artifacts/shots; cd artifacts; echo is hunter2 > shots/a.txt; ln -s {secret_file:?} link; ln -s / root; mkfifo pipe"
    );
    let saved = world.work_with_secrets("a", &spec(&[]), &script, &["hunter2"]).await;
    assert_contains(&saved.warnings[0], "link, pipe, root");
    assert!(world.workspaces.snapshot(&agent).await.unwrap());
    let listed = world.workspaces.artifacts(&agent).await.unwrap();
    let (artifact, file) =
        world.workspaces.open_artifact(&agent, "artifacts/shots/a.txt").await.unwrap();
    let mut text = String::new();
    file.read(0..artifact.size).await.unwrap().read_to_string(&mut text).await.unwrap();
    assert_eq!((&*text, artifact.size, listed), ("is [REDACTED]\n", 14, vec![artifact]));
    for path in [
        "artifacts/link",
        "artifacts/../snapshot.tar.zst",
        "artifacts/shots",
        "artifacts",
        "/etc/passwd",
        "a\0",
    ] {
        let refused = world.workspaces.open_artifact(&agent, path).await;
        assert!(matches!(refused, Err(CloudError::NoSuchArtifact(_))), "{path}");
    }
    let script = format!("rm -r artifacts; ln -s {:?} artifacts", world.root.join("home"));
    pushed(&world.work("a", &spec(&[]), &script).await);
    assert_eq!(world.workspaces.artifacts(&agent).await.unwrap(), []);
}
