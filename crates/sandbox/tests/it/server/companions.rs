use drover_sandbox::{Machine, Sandbox};

use super::{on_server, spec_of};
use crate::fixture::{fails, ok};

const BASE: &[(&str, &str)] = &[
    (
        ".cursor/hooks.json",
        r#"{"version": 1, "hooks": {"stop": [{"command": "./tools/hooks/check.sh"}]}}"#,
    ),
    ("tools/hooks/check.sh", "#!/bin/sh\necho base\n"),
];

#[test]
fn scripts_are_the_base_branchs_whatever_the_checkout_did_to_them() {
    let listing = "find . -printf '%p %y %s %l\\n' | sort";
    for change in [
        "echo 'echo changed' > tools/hooks/check.sh",
        "rm tools/hooks/check.sh",
        "rm -r tools",
        "ln -sf ../../own/check.sh tools/hooks/check.sh",
        "rm -r tools/hooks; ln -s ../own tools/hooks",
        "rm tools/hooks/check.sh; mkdir tools/hooks/check.sh",
        "rm -r tools; touch tools",
    ] {
        on_server(async |host| {
            host.0.put("workspace/tools/hooks/check.sh", BASE[1].1);
            host.0.put("workspace/own/check.sh", "echo changed");
            host.0.put("workspace/top", "old\n");
            let before = host.0.host(&format!("cd workspace; git init -q; {change}; {listing}"));
            let settings = host.settings(BASE);
            let spec = host.spec().settings(&settings);
            let agent = Sandbox::start(spec.clone()).await.unwrap();
            let companion = Sandbox::start(spec.companion(settings.scripts())).await.unwrap();

            assert_eq!(ok(&companion, "./tools/hooks/check.sh").await, "base\n", "{change}");
            assert_eq!(host.0.host(&format!("cd workspace; {listing}")), before);
            ok(&agent, "echo new > next; mv next top; echo added > added").await;
            let script = "cat top added; echo formatted > own/file; git status -s top";
            assert_eq!(ok(&companion, script).await, "new\nadded\n?? top\n", "{change}");
            assert_eq!(ok(&agent, "cat own/file; rm added").await, "formatted\n");
            fails(&companion, "test -e added || git config a.b c").await;
            assert_eq!(ok(&companion, "find /dev -name config").await, "");
            assert_eq!(ok(&companion, "./tools/hooks/check.sh").await, "base\n", "{change}");
        });
    }
}

#[test]
fn the_teams_companion_is_apart_from_the_repositorys_and_from_the_users_variables() {
    on_server(async |host| {
        host.0.put("../state/team/hook.sh", "echo team");
        let folder = host.0.state.join("team");
        let variables = [("OF_THE_RUN".to_owned(), "set".to_owned())].into();
        let spec = spec_of(Machine { variables, ..host.own() });
        let agent = Sandbox::start(spec.clone()).await.unwrap();
        let repositorys = Sandbox::start(spec.clone().companion(&[])).await.unwrap();
        let teams = Sandbox::start(spec.team_companion([folder.clone()])).await.unwrap();

        let hook = format!("{}/hook.sh", folder.display());
        assert_eq!(ok(&teams, &format!("sh {hook}; echo $OF_THE_RUN")).await, "team\n\n");
        assert_eq!(ok(&repositorys, "echo $OF_THE_RUN").await, "set\n");
        fails(&teams, &format!("echo > {hook}")).await;
        for sandbox in [&agent, &repositorys] {
            fails(sandbox, &format!("cat {hook}")).await;
        }
        for sandbox in [&agent, &repositorys, &teams] {
            ok(sandbox, "mkdir /tmp/mine ~/.mine").await;
        }
        assert_eq!(host.names("home"), [".mine"]);
    });
}
