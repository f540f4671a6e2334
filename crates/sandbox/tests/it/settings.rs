use drover_protocol::SandboxLevel;
use drover_sandbox::{Expect, Sandbox};

use crate::fixture::{
    Machine, Setting, confined, everywhere, fails, in_settings, is_full, ok, refusal, run, warns,
};
use crate::git::assert_protected;
use crate::search::{places, search};

const COMMIT_ALL: &str = "git add -A && git commit -q --allow-empty -m all";

async fn write(sandbox: &Sandbox, path: &str) -> Result<(), drover_sandbox::FileError> {
    sandbox.write(path, b"new".into(), Expect::Anything).await
}

fn sandbox_json(machine: &Machine, fields: &str) {
    machine.put(".cursor/sandbox.json", format!("{{{fields}}}"));
}

#[test]
fn a_read_only_workspace_can_be_read_searched_and_asked_about() {
    confined(async |machine| {
        machine.host(&format!("git init -q; echo old > file; {COMMIT_ALL}"));
        sandbox_json(&machine, r#""type": "workspace_readonly""#);
        for spec in [machine.spec().read_only(), machine.spec_with_settings()] {
            let sandbox = Sandbox::start(spec).await.unwrap();
            assert_eq!(
                ok(&sandbox, "git diff; git log --format=%s; touch $TMPDIR/x").await,
                "all\n"
            );
            for script in ["echo x > file", "touch new", "rm file", "git tag x"] {
                fails(&sandbox, script).await;
            }
            assert!(refusal(write(&sandbox, "file").await).contains("read-only"));
            refusal(sandbox.delete("file").await);
            assert_eq!(places(&sandbox, search("^old", ".")).await, "file:1 ");
        }
    });
}

#[test]
fn without_confinement_file_operations_still_refuse_by_name() {
    in_settings(&[Setting::Best], async |mut machine| {
        machine.host("git init -q; mkdir ~/.ssh; echo key > ~/.ssh/key");
        machine.set("GITHUB_TOKEN", "for approved commands");
        sandbox_json(&machine, r#""type": "insecure_none""#);
        for (spec, says_why) in
            [(machine.spec().unconfined(), false), (machine.spec_with_settings(), true)]
        {
            let sandbox = Sandbox::start(spec).await.unwrap();
            assert_eq!(
                (sandbox.level(), warns(&sandbox, "insecure_none")),
                (SandboxLevel::Off, says_why)
            );
            let script = "touch ../outside; git config a.b c; cat ~/.ssh/key; echo $GITHUB_TOKEN";
            assert_eq!(ok(&sandbox, script).await, "key\nfor approved commands\n");
            refusal(sandbox.read("../home/.ssh/key", 99).await);
            refusal(write(&sandbox, "../outside").await);
            refusal(write(&sandbox, ".git/config").await);
            write(&sandbox, "inside").await.unwrap();
        }
        let planning = Sandbox::start(machine.spec_with_settings().read_only()).await.unwrap();
        fails(&planning, "touch file").await;

        machine.confined = false;
        let planning = Sandbox::start(machine.spec().read_only()).await.unwrap();
        assert!(warns(&planning, "only the file tools"));
        refusal(write(&planning, "file").await);
    });
}

#[test]
fn extra_paths_open_what_they_name_but_no_credentials() {
    confined(async |machine| {
        machine.host("mkdir -p ~/out ~/.aws; echo key > ~/.aws/credentials");
        let paths = r#"["~/out", "~/.aws", "~/absent", "../state", "/"]"#;
        sandbox_json(&machine, &format!(r#""additionalReadwritePaths": {paths}"#));
        let sandbox = machine.start_with_settings().await;
        ok(&sandbox, "touch ~/out/one").await;
        write(&sandbox, "../home/out/two").await.unwrap();
        assert!(machine.has("../home/out/one") && machine.has("../home/out/two"));
        fails(&sandbox, "cat ~/.aws/credentials").await;
        fails(&sandbox, "touch ~/other").await;
        for text in
            [".aws: it may hold", "state: it may hold", "absent: it does not exist", "/: it is"]
        {
            assert!(warns(&sandbox, text), "{text}: {:?}", sandbox.warnings());
        }
    });
}

#[test]
fn a_read_boundary_leaves_the_workspace_the_system_and_what_is_listed() {
    confined(async |mut machine| {
        for name in ["notes", "docs/a.md", "docs/b.txt", "real/tool"] {
            machine.put(format!("../home/{name}"), "text\n");
        }
        machine.host(&format!("ln -s real ~/link; git init -q; echo a > a; {COMMIT_ALL}"));
        machine.host("git worktree add -q ../tree; mkdir ../tree/sub");
        machine.workspace = machine.root.join("tree/sub");
        machine.set("PATH", "/usr/bin:/bin");
        sandbox_json(
            &machine,
            r#""readBoundary": "workspace", "additionalReadPaths": ["~/docs/*.md"],
               "additionalReadonlyPaths": ["~/link"]"#,
        );
        let sandbox = machine.start_with_settings().await;
        let script = format!(
            "cat ~/docs/a.md ~/link/tool; touch b $TMPDIR/b; {COMMIT_ALL}; git ls-files .."
        );
        assert_eq!(ok(&sandbox, &script).await, "text\ntext\n../a\n.cursor/sandbox.json\nb\n");
        for script in
            ["cat ~/notes", "ls /var/log", "touch ~/link/new", "touch /new", "cat ../../work/a"]
        {
            fails(&sandbox, script).await;
        }
        assert_eq!(sandbox.read("../../home/docs/a.md", 9).await.unwrap(), b"text\n");
        assert!(sandbox.read("../../home/notes", 9).await.is_err());
        for path in ["/var/log", "../../home/docs/b.txt"] {
            assert!(refusal(sandbox.read(path, 9).await).contains("readBoundary"));
        }
    });
}

#[test]
fn temporary_files_can_be_ruled_out_and_long_output_is_still_kept() {
    confined(async |machine| {
        sandbox_json(&machine, r#""disableTmpWrite": true"#);
        let sandbox = machine.start_with_settings().await;
        fails(&sandbox, "mktemp").await;
        fails(&sandbox, "mktemp -p /tmp").await;
        let in_temp = format!("{}/file", sandbox.temp_dir().display());
        assert!(refusal(write(&sandbox, &in_temp).await).contains("disableTmpWrite"));
        let file = run(&sandbox, "seq 50000").await.output.file.unwrap();
        let excerpt = sandbox.read_lines(file.to_str().unwrap(), 25_000, 1, 99).await.unwrap();
        assert_eq!(excerpt.lines, ["25000"]);
    });
}

#[test]
fn a_shared_build_cache_opens_the_users_caches_and_not_their_programs() {
    confined(async |machine| {
        machine.host("mkdir -p ~/.npm ~/.cargo/registry ~/.cargo/bin");
        let script =
            "mkdir -p $npm_config_cache; cd ~/.cargo; touch $npm_config_cache/x registry/x bin/x";
        let landed = || {
            [".npm", ".cargo/registry", ".cargo/bin"]
                .map(|at| machine.has(format!("../home/{at}/x")))
        };
        run(&machine.start_with_settings().await, script).await;
        assert_eq!(landed(), [false, false, false]);
        sandbox_json(&machine, r#""enableSharedBuildCache": true"#);
        run(&machine.start_with_settings().await, script).await;
        assert_eq!(landed(), [true, true, false]);
    });
}

#[test]
fn ignored_files_do_not_exist_for_the_file_operations() {
    everywhere(async |machine| {
        machine.put(".cursorignore", "*.env\n!example.env\nprivate/\n!private/open\nconf/key\n");
        machine.put(".cursorindexingignore", "big.txt\n");
        machine.put("sub/.cursorignore", "own\n!*.env\n");
        let hidden = ["a.env", "private/open", "conf/key", "sub/own", "sub/b.env"];
        for path in hidden.iter().chain(&["example.env", "big.txt", "own"]) {
            machine.put(path, "word\n");
        }
        machine.host("ln -s a.env alias; ln -s /etc/passwd link.env");
        let sandbox = machine.start_with_settings().await;
        for path in hidden.iter().chain(&["alias", "link.env", "sub/../a.env", "later.env"]) {
            assert!(refusal(sandbox.read(path, 99).await).contains(".cursorignore"), "{path}");
            refusal(write(&sandbox, path).await);
        }
        refusal(sandbox.rename("a.env", "seen").await);
        refusal(sandbox.rename("conf", "seen").await);
        refusal(sandbox.grep(search("word", "private")).await);
        assert_eq!(places(&sandbox, search("word", ".")).await, "example.env:1 own:1 ");
        assert_eq!(sandbox.glob("*.env", ".", 9).await.unwrap().items, ["example.env"]);
        assert_eq!(sandbox.list("sub", 9).await.unwrap().items.len(), 1);
        assert_eq!(sandbox.read("big.txt", 9).await.unwrap(), b"word\n");
    });
}

#[test]
fn an_ignore_file_that_names_itself_still_hides_tracked_files_from_searches() {
    everywhere(async |machine| {
        machine.put("sub/tracked", "word\n");
        machine.put("beside", "word\n");
        machine.host(&format!("git init -q; {COMMIT_ALL}"));
        machine.put(".cursorignore", "*.env\n");
        machine.put("sub/.cursorignore", "*\n");
        let sandbox = machine.start_with_settings().await;
        assert_eq!(places(&sandbox, search("word", ".")).await, "beside:1 ");
    });
}

#[test]
fn an_ignore_file_that_cannot_be_compiled_hides_its_whole_folder() {
    everywhere(async |machine| {
        let too_deep = format!("{}b{}", "{a*,x".repeat(100), "}".repeat(100));
        machine.put("deep/.cursorignore", format!("key\n{too_deep}\n"));
        machine.put("mistyped/.cursorignore", "{key,token\n");
        machine.put(".cursorignore", "*.env\n");
        for path in ["deep/key", "mistyped/key", "beside"] {
            machine.put(path, "word\n");
        }
        let sandbox = machine.start_with_settings().await;
        for path in ["deep/key", "mistyped/key"] {
            assert!(refusal(sandbox.read(path, 99).await).contains(".cursorignore"), "{path}");
        }
        assert_eq!(places(&sandbox, search("word", ".")).await, "beside:1 ");
        let warning = r#""mistyped/.cursorignore" has a pattern that is not valid"#;
        assert_eq!(warns(&sandbox, warning), machine.confined);
    });
}

#[test]
fn ignored_files_are_hidden_from_commands_without_harm_to_commits_or_builds() {
    confined(async |machine| {
        machine.put(".cursorignore", "*.env\nprivate/\nmixed/\nnode_modules\n");
        machine.put("mixed/tracked", "open\n");
        machine.host(&format!(
            "git init -q; {COMMIT_ALL}; mkdir -p ~/.config/git; echo '*.swp' > ~/.config/git/ignore"
        ));
        ["deep/a [1].env", "private/key", "mixed/key"]
            .iter()
            .for_each(|path| machine.put(path, "secret\n"));
        machine.put("node_modules/lib", "open\n");
        machine.put(".git/info/exclude", "node_modules\n");
        let sandbox = machine.start_with_settings().await;
        assert_eq!(ok(&sandbox, "cat mixed/tracked node_modules/lib").await, "open\nopen\n");
        if !is_full(&sandbox) {
            return assert!(
                warns(&sandbox, "reduced sandbox cannot hide") && warns(&sandbox, "private")
            );
        }
        assert!(
            warns(&sandbox, r#"builds need them: "mixed", "node_modules"."#),
            "{:?}",
            sandbox.warnings()
        );
        fails(&sandbox, "mv deep moved || rm private mixed/key || grep -r secret .").await;
        let script = format!("touch new new.swp; {COMMIT_ALL}; git show --name-status --format=");
        assert_eq!(ok(&sandbox, &script).await, "A\tnew\n");
        assert_eq!(machine.get("mixed/key").unwrap(), "secret\n");
    });
}

#[test]
fn the_deny_lists_bind_file_operations_and_commands() {
    confined(async |machine| {
        let deny =
            r#"["Read(**/*.pem)", "Read(~/diary)", "Write(**/*.lock)", "Write(release/**)"]"#;
        machine.put(".cursor/cli.json", format!(r#"{{"permissions": {{"deny": {deny}}}}}"#));
        ["keys/a.pem", "../home/diary/today"].iter().for_each(|path| machine.put(path, "secret\n"));
        machine.put("app/deps.lock", "locked\n");
        let sandbox = machine.start_with_settings().await;
        for path in ["keys/a.pem", "../home/diary/today"] {
            assert!(refusal(sandbox.read(path, 99).await).contains("`Read` entry"));
        }
        assert_eq!(places(&sandbox, search("secret", "..")).await, "");
        fails(&sandbox, "grep -r secret ~/diary").await;
        assert_eq!(ok(&sandbox, "cat keys/a.pem").await.is_empty(), is_full(&sandbox));
        assert_protected(&sandbox, &machine, "app/deps.lock").await;
        assert_protected(&sandbox, &machine, "release/notes").await;
        assert!(refusal(write(&sandbox, "new.lock").await).contains("`Write` entry"));
        assert!(warns(&sandbox, "**/*.lock"), "{:?}", sandbox.warnings());
    });
}

#[test]
fn package_managers_keep_their_mirrors_and_lose_their_tokens() {
    confined(async |machine| {
        machine.put(
            "../home/.npmrc",
            "registry=https://npm.invalid/\n//npm.invalid/:_authToken=secret\n",
        );
        machine.put(
            "../home/.config/pip/pip.conf",
            "[global]\nindex-url = https://me:secret@py.invalid\n",
        );
        let sandbox = machine.start().await;
        let script =
            "cat ${NPM_CONFIG_USERCONFIG:-~/.npmrc} ${PIP_CONFIG_FILE:-~/.config/pip/pip.conf}";
        let expected = "registry=https://npm.invalid/\n[global]\nindex-url = https://py.invalid\n";
        assert_eq!(ok(&sandbox, script).await, expected);
        fails(&sandbox, "grep -qr secret ~").await;
    });
}
