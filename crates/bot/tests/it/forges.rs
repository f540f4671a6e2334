//! Which forge a bot's repositories are on.

use drover_bot::Bot;
use drover_config::{Config, Home};
use drover_connectors::Connectors;
use serde_json::{Value, json};

const HUB: &str = "[github]\n";
const LAB: &str = "[gitlab]\ngit_url = 'https://code.test'\n";
const TEA: &str = "[gitea]\ngit_url = 'https://code.test/tea'\n";

fn config(tables: &[&str]) -> Config {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("config.toml"), tables.concat()).unwrap();
    let variables = [("", ""); 0].into_iter().collect();
    Config::load_with(&Home::at(folder.path()), variables).unwrap().without_models()
}

fn bot(repos: &[&str], forges: &[&str], tools: &[&str]) -> Bot {
    let triggers: Value =
        forges.iter().map(|it| json!({"on": format!("{it}.pr_opened")})).collect();
    let spec = json!({"repos": repos, "triggers": triggers, "extra_tools": tools, "allow_approvals": true});
    let spec = serde_json::from_value(spec).unwrap();
    Bot { name: "it".into(), instructions: "Look.".into(), spec, ..Bot::default() }
}

#[test]
fn a_bare_name_is_on_the_forge_that_the_triggers_or_else_the_server_name() {
    for (tables, forges, repo, site) in [
        (&[HUB, LAB, TEA][..], &["gitea"][..], "acme/shop", "https://code.test/tea"),
        (&[HUB, LAB, TEA], &["gitlab", "gitlab"], "acme/retail/shop", "https://code.test"),
        (&[HUB, LAB], &[], "acme/shop", "https://github.com"),
        (&[TEA], &[], "acme/shop", "https://code.test/tea"),
        (&[], &[], "acme/shop", "https://github.com"),
        (&[], &["bitbucket"], "acme/shop", "https://bitbucket.org"),
    ] {
        let (config, bot) = (config(tables), bot(&[repo], forges, &[]));
        bot.check(&config).unwrap();
        assert_eq!(bot.repo_urls(&config), [format!("{site}/{repo}")]);
    }
}

#[test]
fn what_is_ambiguous_or_cannot_work_there_is_refused() {
    let (shop, on_tea) = ("acme/shop", "https://code.test/tea/acme/shop");
    for (tables, bot, field, words) in [
        (&[LAB, TEA][..], bot(&[shop], &[], &[]), "repos[0]", "could be on"),
        (&[HUB, LAB, TEA], bot(&[shop], &["gitlab", "gitea"], &[]), "repos[0]", "could be on"),
        (&[HUB, TEA], bot(&[shop], &["github", "gitea"], &[]), "triggers[1].on", "is on gitea"),
        (&[LAB, TEA], bot(&[on_tea], &["gitlab"], &[]), "triggers[0].on", "is on gitlab"),
        (&[TEA], bot(&["acme/retail/shop"], &["gitea"], &[]), "repos[0]", "not one repository"),
        (&[LAB], bot(&["code.test/acme/shop"], &["gitlab"], &[]), "repos[0]", "not one repository"),
        (&[LAB], bot(&[shop], &["gitlab"], &["dismiss_review"]), "extra_tools[0]", "with gitlab"),
    ] {
        let problems = bot.check(&config(tables)).unwrap_err().0;
        assert!(problems.len() == 1 && problems[0].field == field, "{problems:?}");
        assert!(problems[0].message.contains(words), "{problems:?}");
    }
    bot(&[shop, on_tea], &["github", "gitea"], &[]).check(&config(&[HUB, TEA])).unwrap();

    let mut lacking = bot(&[shop], &["gitea"], &[]);
    lacking.spec.triggers[0].on = "gitea.thread_resolved".into();
    let problems = format!("{:?}", lacking.check(&config(&[TEA])).unwrap_err());
    assert!(problems.contains("there is no event") && !problems.contains("github."), "{problems}");
}

#[test]
fn only_the_forge_that_a_bot_uses_is_missed_and_addresses_go_to_the_nearest() {
    let connectors = Connectors::new(&config(&[LAB, TEA]));
    let warnings = |forge| bot(&["acme/shop"], &[forge], &["review_pr"]).warnings(&connectors);
    assert_eq!(warnings("gitea"), [""; 0]);
    assert!(matches!(&warnings("github")[..], [only] if only.ends_with("[github]")));
    let found =
        |url| connectors.forge_of(url).map(|(service, _, repo)| format!("{service}:{repo}"));
    assert_eq!(found("https://code.test/tea/acme/shop").unwrap(), "gitea:acme/shop");
    assert_eq!(found("https://code.test/team/acme/shop.git").unwrap(), "gitlab:team/acme/shop");
    assert_eq!(found("acme/shop"), None);
}
