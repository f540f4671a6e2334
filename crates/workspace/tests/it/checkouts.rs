use drover_config::{Inline, Settings};
use drover_protocol::CloudSpec;
use drover_testkit::{Forge, Site};
use drover_workspace::{CloudError, Workspace};

use crate::fixture::{BRANCH, World, assert_contains, pushed, run, sh, spec};

const ALLOW_FILES: &str = "git -c protocol.file.allow=always";

fn rules(world: &World, workspace: &Workspace) -> Vec<String> {
    let environment = world.config.environment(None).unwrap();
    let settings =
        Settings::for_server(&world.config, environment, workspace.repository(), Inline::default());
    settings.unwrap().guidance().rules().iter().map(|rule| rule.body.trim().to_owned()).collect()
}

#[tokio::test]
async fn an_agent_without_a_repository_has_an_empty_folder_of_its_own() {
    let world = World::new();
    assert!(pushed(&world.work("one", &spec(&[]), "echo kept > note").await).is_empty());
    assert_eq!(world.look("one", &spec(&[]), "pwd; cat note").await, "/workspace\nkept");
    for other in ["two", "ONE", "../one", ""] {
        assert_eq!(world.look(other, &spec(&[]), "ls -A").await, "");
    }
}

#[tokio::test]
async fn it_starts_from_a_branch_a_tag_or_a_commit() {
    let world = World::new();
    let remote = world.remote("shop", "echo first > file");
    let first = remote.git("rev-parse main");
    remote.git("tag -a -m release v1 main");
    remote.push("topic/x", "echo topic > file");
    remote.push("main", "echo second > file");
    let starts = [
        ("main", "second"),
        ("HEAD", "second"),
        ("topic/x", "topic"),
        ("refs/heads/topic/x", "topic"),
        ("v1", "first"),
        (&first, "first"),
        (&first[..8], "first"),
    ];
    for (number, (name, contents)) in starts.into_iter().enumerate() {
        let script = "cat file; git branch --show-current; git status --short; git fsck --no-dangling; git show main:file origin/topic/x:file v1:file";
        let seen = world.look(&number.to_string(), &remote.spec_at(name), script).await;
        assert_eq!(seen, format!("{contents}\n{BRANCH}\nsecond\ntopic\nfirst"), "{name}");
    }
    assert_eq!(world.steps("Checking out"), 1);
}

#[tokio::test]
async fn settings_come_from_the_base_whatever_a_pull_request_or_the_agent_writes() {
    let world = World::new();
    let remote = world.remote("shop", "echo strict > AGENTS.md");
    let request = remote.pull_request(7, "echo lax > AGENTS.md");
    let head = remote.git("rev-parse refs/pull/7/head");
    for (agent, spec) in
        [("a", request), ("b", remote.spec_at("refs/pull/7/head")), ("c", remote.spec_at(&head))]
    {
        let workspace = world.prepare(agent, &spec).await;
        assert_eq!(run(&workspace, "cat AGENTS.md").await, "lax");
        assert_eq!(rules(&world, &workspace), ["strict"]);
    }
    let direct = CloudSpec { work_on_current_branch: true, ..remote.spec() };
    pushed(&world.work("d", &direct, "echo mine > AGENTS.md").await);
    assert_eq!(rules(&world, &world.prepare("d", &direct).await), ["strict"]);
    assert_eq!(rules(&world, &world.prepare("e", &direct).await), ["mine"]);
}

#[tokio::test]
async fn a_workspace_follows_a_pull_request_to_its_new_head_under_the_rules_of_its_base() {
    let mut world = World::new();
    let remote = world.remote("shop", "echo main > AGENTS.md");
    remote.push("release", "echo release > AGENTS.md");
    let mut spec = remote.pull_request(7, ":> file");
    spec.repos[0].starting_ref = Some("topic".into());
    spec.work_on_current_branch = true;
    let push = |script| {
        let head = remote.push("topic", script);
        remote.git(&format!("update-ref refs/pull/7/head {head}"));
        Some(head)
    };
    (world.head, world.base_branch) =
        (push("echo 1 > file; echo lax > AGENTS.md"), Some("release"));
    let script = "mkdir artifacts; echo seen > artifacts/a; echo 2 > file; echo x > ~/note";
    let own = pushed(&world.work("a", &spec, script).await)[0].to_owned();
    assert_eq!(remote.git("rev-parse topic"), own);

    let script = "cat file artifacts/a; ls ~; git branch --show-current";
    world.head = Some(own);
    assert_eq!(world.look("a", &spec, script).await, "2\nseen\nnote\ntopic");
    world.head = push("echo 3 > file");
    assert_eq!(world.look("a", &spec, script).await, "3\nseen\ntopic");
    assert_eq!(rules(&world, &world.prepare("a", &spec).await), ["release"]);

    world.head = Some("--upload-pack=x".into());
    assert_contains(&world.refusal("b", &spec).await, "is not a branch");
}

#[tokio::test]
async fn several_repositories_lie_side_by_side() {
    let world = World::new();
    let [shop, docs] = ["shop", "artifacts"].map(|name| world.remote(name, "cp README AGENTS.md"));
    let both = spec(&[&shop.url, &docs.url]);
    assert_eq!(rules(&world, &world.prepare("a", &both).await), ["artifacts", "shop"]);
    let saved = world.work("a", &both, "cat shop/README > artifacts-2/copy").await;
    assert_eq!((pushed(&saved).len(), &saved.branches[0].repo_url), (1, &docs.url));
    assert_eq!(docs.git(&format!("show {BRANCH}:copy")), "shop");
    assert_eq!(shop.git("branch --format='%(refname:short)'"), "main");
}

#[tokio::test]
async fn borrowed_objects_are_read_only_and_of_its_own_repository_alone() {
    let world = World::new();
    let [shop, other] = ["shop", "other"].map(|name| world.remote(name, ""));
    world.prepare("other", &other.spec()).await;
    let script = "ls /git-objects | wc -l; for pack in /git-objects/*/pack/*.pack; do
        chmod u+w $pack 2>/dev/null || echo refused; done";
    assert_eq!(world.look("a", &shop.spec(), script).await, "1\nrefused");
}

#[tokio::test]
async fn bad_requests_are_refused_before_anything_is_fetched() {
    let world = World::new();
    let remote = world.remote("shop", "");
    sh(
        &world.root,
        "git init -q --bare outside.git; ln -s ../outside.git remotes/link.git
        mkdir remotes/pointer; echo \"gitdir: $PWD/outside.git\" > remotes/pointer/.git",
    );
    let inside = |name: &str| format!("file://{}/remotes/{name}", world.root.display());
    let files =
        ["../outside.git", "%2e%2e/outside.git", "link.git", "pointer", "missing"].map(inside);
    let others = [
        "",
        "shop",
        "--upload-pack=x",
        "ext::sh -c id",
        "ssh://git.invalid/a",
        "git@git.invalid:a",
        "https://me:hunter2@git.invalid/a",
        "https://git.invalid/a/../b",
        "https://git.invalid/a/%2E./b",
        "https://git.invalid/a?b",
        "https://git.invalid/a\nb",
    ];
    for url in files.iter().map(String::as_str).chain(others) {
        let error = world.workspaces.check(&spec(&[url])).unwrap_err();
        assert!(matches!(error, CloudError::Repository { .. }), "{url}: {error}");
        assert!(!error.to_string().contains("hunter2"));
    }
    for name in
        ["-x", "a..b", "a b", "a.lock", "a/", "/a", "a//b", ".a", "a^", "a:b", "a@{1}", "a\n"]
    {
        for spec in [remote.spec_at(name), CloudSpec { branch: name.into(), ..remote.spec() }] {
            assert!(
                matches!(world.workspaces.check(&spec), Err(CloudError::BranchName(_))),
                "{name}"
            );
        }
    }
    let mut elsewhere = remote.spec();
    elsewhere.repos[0].pr_url = Some("https://git.invalid/other/pull/1".into());
    let upload = CloudSpec { transfer: Some("../../config.toml".into()), ..spec(&[]) };
    for spec in [elsewhere, upload, spec(&[&remote.url, &remote.url])] {
        world.workspaces.check(&spec).unwrap_err();
    }
    world.workspaces.check(&spec(&["git.invalid/acme/shop", &inside("x/../shop.git")])).unwrap();
}

#[tokio::test]
async fn a_repository_that_cannot_be_had_names_the_cause() {
    let world = World::new();
    let remote = world.remote("shop", "");
    sh(&world.root, "git init -q --bare remotes/empty.git");
    let empty = remote.url.replace("shop", "empty");
    assert_contains(&world.refusal("a", &spec(&[&empty])).await, "is empty");
    for name in ["nope", "abcdef1", &"1".repeat(40)] {
        assert_contains(
            &world.refusal("a", &remote.spec_at(name)).await,
            &format!("{name:?} is not a branch"),
        );
    }
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/shop.git", closed.local_addr().unwrap());
    assert_contains(&world.refusal("a", &spec(&[&url])).await, &format!("cannot fetch {url}"));
    assert_eq!(world.look("a", &remote.spec(), "cat README").await, "shop");
}

#[tokio::test]
async fn a_mirror_recovers_from_a_killed_fetch_and_from_an_emptied_cache() {
    let world = World::new();
    let remote = world.remote("shop", "");
    world.prepare("a", &remote.spec()).await;
    sh(&world.root, "cd home/cache/mirrors/*; touch refs/heads/main.lock packed-refs.lock");
    remote.push("main", "echo new > README");
    assert_eq!(world.look("b", &remote.spec(), "cat README").await, "new");
    sh(&world.root, "rm -r home/cache");
    assert_eq!(pushed(&world.work("a", &remote.spec(), "git log > log").await).len(), 1);
}

#[tokio::test]
async fn submodules_are_checked_out_for_those_who_are_granted_them() {
    let mut world = World::new();
    world.remote("leaf", "");
    world.remote("lib", &format!("{ALLOW_FILES} submodule -q add ../leaf.git leaf"));
    let remote =
        world.remote("shop", &format!("{ALLOW_FILES} submodule -q add ../lib.git 'vendor/a lib'"));
    let script = "cat vendor/*/README vendor/*/leaf/README; git status --short; git submodule status --recursive | cut -c1 | tr ' ' =";
    assert_eq!(world.look("a", &remote.spec(), script).await, "lib\nleaf\n=\n=");
    let saved = world.work("a", &remote.spec(), "echo edit > 'vendor/a lib/README'").await;
    assert!(pushed(&saved).is_empty());
    assert_contains(&saved.warnings[0], "submodule vendor/a lib");

    world.withheld = "leaf";
    assert_contains(&world.refusal("b", &remote.spec()).await, "leaf.git: a submodule");
    remote.push("main", "sed 's,../lib.git,../../lib,' .gitmodules > new; mv new .gitmodules");
    assert_contains(&world.refusal("b", &remote.spec()).await, "`file_repos`");
}

#[tokio::test]
async fn the_token_goes_to_its_own_host_and_nowhere_else() {
    let mut world = World::new();
    let (remote, forge) = (world.remote("shop", ""), world.forge());
    let shop = spec(&[&forge.url("/shop.git")]);
    pushed(&world.work("a", &shop, "env > variables; git config --list > settings").await);
    assert!(!remote.git(&format!("show {BRANCH}")).contains(Forge::TOKEN));
    assert_eq!(sh(&world.root, &format!("grep -rl {} home || :", Forge::TOKEN)), "");

    let stranger = Forge::start(&world.root.join("remotes"));
    let elsewhere = stranger.url("/shop.git");
    let module = format!("[submodule \"x\"]\npath = x\nurl = {elsewhere}");
    remote.push("main", &format!("echo '{module}' > .gitmodules; git clone -q . x"));
    assert_contains(&world.refusal("b", &shop).await, "only to its own host");
    let moved = Site::start(move |_| (302, elsewhere.clone()));
    assert_contains(&world.refusal("b", &spec(&[&moved.url("/shop.git")])).await, "302");
    assert!(stranger.visits().is_empty());

    assert_contains(
        &world.refusal("b", &spec(&[&stranger.url("/shop.git")])).await,
        "cannot fetch",
    );
    assert!(!stranger.visits().iter().any(|visit| visit.headers.contains_key("authorization")));
}

#[tokio::test]
async fn agents_that_start_together_share_one_fetch() {
    let mut world = World::new();
    world.remote("shop", "");
    let forge = world.forge();
    let shop = spec(&[&forge.url("/shop.git")]);
    let names: Vec<_> = (0..12).map(|number| number.to_string()).collect();
    futures_util::future::join_all(names.iter().map(|name| world.prepare(name, &shop))).await;
    let mut visits = forge.visits();
    visits.retain(|it| it.path.contains("/refs?") && it.headers.contains_key("authorization"));
    // The first agent's look at the refs, the others', and the fetch.
    assert_eq!(visits.len(), 3);
}

#[tokio::test]
async fn commits_that_a_person_took_off_the_branch_are_not_pushed_again() {
    let mut world = World::new();
    let remote = world.remote("shop", "");
    let start = remote.push("topic", "echo 1 > file");
    let mut request = remote.spec_at("topic");
    (request.work_on_current_branch, world.head) = (true, Some(start.clone()));
    world.work("a", &request, "echo leaked > unwanted").await;
    assert_eq!(world.look("a", &request, "cat unwanted").await, "leaked");

    remote.git(&format!("update-ref refs/heads/topic {start}"));
    world.work("a", &request, "echo 2 > file").await;
    assert_eq!(remote.git(&format!("diff --name-only {start} topic")), "file");
}
