use drover_config::{Dockerfile, SetupSteps, WarningKind};

use crate::explain;
use crate::project::{Project, assert_has};

#[test]
fn worktree_setup_is_commands_or_a_script() {
    let file = "repo/.cursor/worktrees.json";
    let project = Project::new(&[(file, r##"{ "setup-worktree": ["make", "# later"] }"##)]);
    let steps = || project.trusted().worktree_setup().unwrap().unwrap().steps.clone();
    assert_eq!(steps(), SetupSteps::Commands(vec!["make".into()]));
    assert_has(&explain(project.untrusted().worktree_setup()), &["--trust"]);

    project.write(file, r#"{ "setup-worktree": ["make"], "setup-worktree-unix": "go" }"#);
    assert_has(
        &explain(project.trusted().worktree_setup()),
        &["worktrees.json:1:54:", "Put commands in a list"],
    );
    project.write("repo/.cursor/go", "");
    assert_eq!(steps(), SetupSteps::Script(".cursor/go".into()));
    assert_eq!(project.trusted().scripts().len(), 1);
}

#[test]
fn the_cloud_environment_is_read() {
    let file = "repo/.cursor/environment.json";
    let project = Project::new(&[(
        file,
        r#"{ "build": { "dockerfile": "Dockerfile", "context": "." },
        "install": "make", "terminals": [[{ "command": "a" }], { "command": "b" }], "ports": [{ "port": 80 }],
        "egressMode": "network_settings_only", "egressAllowlist": ["a.test"], "enable_testing": "true",
        "mcpServerAllowlist": [{ "command": "x", "toolAllowlist": ["t"] }], "target": null }"#,
    )]);
    let settings = project.untrusted();
    let environment = settings.cloud_environment().unwrap().unwrap();
    let build = environment.build.unwrap();
    assert_eq!(
        (build.dockerfile, build.context),
        (Dockerfile::Path(".cursor/Dockerfile".into()), "".into())
    );
    assert_eq!((environment.terminals.len(), environment.ports), (2, vec![(80, None)]));
    assert!(settings.trust_request().is_none() && settings.warnings().is_empty());

    for (text, cause) in [
        (r#"{ "install": {} }"#, "`install` must be text"),
        (r#"{ "ports": [{ "port": 0 }] }"#, "`ports[0].port` must be a number from 1"),
        (r#"{ "build": { "dockerfile": "../../x" } }"#, "outside the repository"),
    ] {
        project.write(file, text);
        let settings = project.untrusted();
        assert_has(&explain(settings.cloud_environment()), &[cause]);
        assert_has(&project.warnings(&settings, WarningKind::Note), &[cause]);
    }
}
