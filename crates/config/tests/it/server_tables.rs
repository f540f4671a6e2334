use std::path::PathBuf;
use std::time::Duration;

use drover_config::{AutomationSettings, DiskChoice, ImageUse, LogFormat, NetworkMode};

use crate::project::assert_has;
use crate::{explain, load};

#[test]
fn a_server_needs_no_settings() {
    let config = load("", &[("GITHUB_TOKEN", "unasked")]).unwrap();
    assert!(config.server().listen.ip().is_loopback() && config.server().file_repos.is_empty());
    assert_eq!(config.environment(None).unwrap().network_mode(), NetworkMode::Defaults);
    assert_eq!(config.git_credential("https://github.com/acme/shop"), None);
}

#[test]
fn the_tables_are_read() {
    let file = r#"
        [network]
        allow = ["a.test"]
        deny = ["bad.test"]
        [server]
        listen = "localhost:80"
        public_url = "https://Drover.test/"
        file_repos = ["~/git"]
        max_request_size = "2 MiB"
        run_timeout = "never"
        retention = "30 Days"
        setup_timeout = "1h30m"
        max_cost = 5
        log_format = "json"
        [environments.web]
        repos = ["https://h.test/a", { url = "https://h.test/b", ref = "dev" }]
        disk = "fast"
        memory_limit = "1.5GB"
        process_limit = "unlimited"
        [environments.web.network]
        mode = "allowlist"
        allow = []
        deny = ["worse.test"]"#;
    let config = load(file, &[("HOME", "/u")]).unwrap();
    assert_eq!(config.warnings(), [""; 0]);
    assert_has(&config.server_warnings()[0], &["`server.file_repos` names /u/git"]);
    let server = config.server();
    assert_eq!(server.listen.to_string(), "127.0.0.1:80");
    assert_eq!(server.public_url.as_deref(), Some("https://drover.test"));
    assert_eq!(server.file_repos, [PathBuf::from("/u/git")]);
    assert_eq!((server.max_request_bytes, server.log_format), (2 << 20, LogFormat::Json));
    assert_eq!((server.run_limits.timeout_ms, server.run_limits.max_cost_usd), (None, Some(5.0)));
    assert_eq!(server.retention, Some(Duration::from_hours(720)));
    assert_eq!(server.setup_timeout, Duration::from_mins(90));

    let web = config.environment(Some("web")).unwrap();
    assert_eq!((web.repos[1].starting_ref.as_deref(), web.disk), (Some("dev"), DiskChoice::Fast));
    assert_eq!((web.resources.memory_bytes, web.resources.processes), (Some(1_500_000_000), None));
    assert_eq!((web.network_mode(), web.allowed_hosts().len()), (NetworkMode::Allowlist, 0));
    assert_eq!(web.denied_hosts(), ["bad.test", "worse.test"]);
    assert_eq!(config.environment(None).unwrap().allowed_hosts(), ["a.test"]);
    assert_has(&explain(config.environment(Some("webb"))), &["Did you mean `web`?"]);
}

#[test]
fn a_bad_value_is_named_with_its_line_and_a_fix() {
    for (table, line, fix) in [
        ("server", "listen = \"7433\"", "127.0.0.1:7433"),
        ("server", "max_runs = 0", "above 0"),
        ("server", "run_mode = \"everything\"", "always sandboxed"),
        ("server", "retention = 30", "30 days"),
        ("server", "retention = \"0s\"", "Raise it"),
        ("server", "retention = \"-1d\"", "30 days"),
        ("server", "max_cost = nan", "dollars"),
        ("server", "file_repos = [\"\"]", "a list of folders"),
        ("server", "commit_name = \"a <b>\"", "without <"),
        ("server", "public_url = \"https://me:hunter2@h.test\"", "Write it like"),
        ("server", "preview_url = \"https://previews.test\"", "https://*."),
        ("server", "preview_url = \"https://*.previews.test/apps\"", "no path"),
        ("environments.a", "memory_limit = \"512\"", "512 MiB"),
        ("environments.a", "memory_limit = \"4 KB\"", "512 MiB"),
        ("environments.a", "disk_limit = \"99999999 EB\"", "512 MiB"),
        ("environments.a", "repos = [\"https://hunter2@h.test/a\"]", "token_env"),
        ("environments.a", "repos = [{ url = \"u\", branch = \"b\" }]", "ref = "),
        ("environments.a", "isolation = \"kvm\"", "\"vm\""),
        ("environments.a", "pool = \"two words\"", "letters, digits"),
        ("environments.a", "vm = { cpus = 4 }", "isolation = "),
        ("environments.a.vm", "cpus = 0\n[environments.a]\nisolation = \"vm\"", "1 to 255"),
        ("environments.a.images", "local = [\"--root=/\"]", "localhost/base"),
        ("environments.a.images", "allow = true", "\"pull\""),
        ("github", "token_env = \"ghp_hunter2hunter2hunter2hunter2\"", "export"),
    ] {
        let message = explain(load(format!("[{table}]\n{line}"), &[]));
        assert_has(&message, &["config.toml:2:", table, fix]);
        assert!(!message.contains("hunter2"), "{message}");
    }
    assert_has(&explain(load("[environments.\"../a\"]", &[])), &["a name that cannot be used"]);
    assert_has(&explain(load("[environments.a.egress]", &[])), &["[environments.a.network]"]);
    assert!(!explain(load("[git.\"https://me:hunter2@h.test\"]", &[])).contains("hunter2"));
}

#[test]
fn a_token_goes_only_to_its_own_host_and_path() {
    let file = r#"
        [github]
        api_url = "https://ghe.test/api/v3"
        token_env = "HUB"
        webhook_secret_env = "HOOK"
        [slack]
        bot_token_env = "BOT"
        [git."https://lab.test"]
        token_env = "LAB"
        [git."https://lab.test/acme/"]
        token_env = "ACME"
        username = "bot"
        [git."https://unset.test"]
        token_env = "UNSET""#;
    let config = load(file, &[("HUB", "hub"), ("LAB", "lab"), ("ACME", "acme")]).unwrap();
    for (url, token) in [
        ("https://ghe.test/a/b", Some("hub")),
        ("https://github.com/a/b", None),
        ("https://me@LAB.test:443/a", Some("lab")),
        ("https://lab.test/acme/shop.git", Some("acme")),
        ("https://lab.test/acme-two/shop", Some("lab")),
        ("https://lab.test/acme/../other", Some("lab")),
        ("http://lab.test/a", None),
        ("https://lab.test:8443/a", None),
        ("https://lab.test.other.test/a", None),
        ("https://lab.test.git", None),
        ("https://lab.test@other.test/a", None),
        ("https://unset.test/a", None),
    ] {
        assert_eq!(config.git_credential(url).as_ref().map(|it| it.token.expose()), token, "{url}");
    }
    for name in ["HUB", "HOOK", "BOT", "LAB", "UNSET"] {
        assert!(config.secret_vars().contains(&name.to_owned()), "{name}");
    }
    assert_has(&config.server_warnings().concat(), &["UNSET is not set"]);
}

#[test]
fn the_limits_of_automations_have_defaults_and_cannot_be_zero() {
    let usual = load("", &[]).unwrap().automations().clone();
    let file = "[automations]\nrun_usd = 2\nmax_depth = 0\ndelivery_retention = \"never\"";
    let wanted =
        AutomationSettings { run_usd: 2.0, max_depth: 0, delivery_retention: None, ..usual };
    assert_eq!(load(file, &[]).unwrap().automations(), &wanted);
    for line in ["day_usd = 0", "root_tokens = -1", "team_day_usd = \"$5\""] {
        assert_has(&explain(load(format!("[automations]\n{line}"), &[])), &["above 0"]);
    }
}

#[test]
fn single_sign_on_takes_no_unsafe_or_unclear_value() {
    let table = |rest: &str| format!("[server.oidc]\nclient_id = \"a\"\n{rest}");
    let issuer = "issuer = \"https://id.test/.well-known/openid-configuration\"";
    let config = load(table(&format!("{issuer}\nclient_secret_env = \"SSO\"")), &[]).unwrap();
    assert_eq!(config.server().oidc.as_ref().unwrap().issuer, "https://id.test");
    assert!(config.secret_vars().contains(&"SSO".to_owned()));
    assert_has(&config.server_warnings().concat(), &["SSO, which is not set"]);

    assert_has(&explain(load(table(""), &[])), &["has no `issuer`"]);
    assert_has(&explain(load(table("issuer = \"http://id.test\""), &[])), &["https://"]);
    for entry in ["example.com", "*@example.com", "@", "a@b@c", "a@b.test, c"] {
        let file = table(&format!("{issuer}\nmembers = [{entry:?}]"));
        assert_has(&explain(load(file, &[])), &["`server.oidc.members`"]);
    }
}

#[test]
fn a_trackers_table_has_defaults_and_says_what_it_needs() {
    let file = "[linear]\n[sentry]\norganization = \"acme\"\ntoken_env = \"ERRORS\"";
    let config = load(file, &[]).unwrap();
    assert_eq!(config.tracker("linear").unwrap().api_url, "https://api.linear.app");
    assert!(config.tracker("jira").is_none());
    for name in ["LINEAR_TOKEN", "LINEAR_WEBHOOK_SECRET", "ERRORS", "SENTRY_WEBHOOK_SECRET"] {
        assert!(config.secret_vars().contains(&name.to_owned()), "{name}");
    }
    for (file, words) in [
        ("[jira]\nemail = \"a@b.test\"", "has no `api_url`"),
        ("[pagerduty]\nemial = \"a@b.test\"", "Did you mean `email`"),
        ("[sentry]\norganization = \"../acme\"", "no space, colon or slash"),
    ] {
        assert_has(&explain(load(file, &[])), &[words]);
    }
}

#[test]
fn either_address_of_a_forge_follows_from_the_other() {
    for (name, keys, api, git) in [
        ("gitlab", "", "https://gitlab.com/api/v4", "https://gitlab.com"),
        (
            "gitlab",
            "api_url = 'https://a.test/lab/api/v4/'",
            "https://a.test/lab/api/v4",
            "https://a.test/lab",
        ),
        (
            "bitbucket",
            "git_url = 'https://bitbucket.org'",
            "https://api.bitbucket.org/2.0",
            "https://bitbucket.org",
        ),
        (
            "gitea",
            "git_url = 'https://a.test/tea'",
            "https://a.test/tea/api/v1",
            "https://a.test/tea",
        ),
    ] {
        let [token, secret] =
            ["TOKEN", "WEBHOOK_SECRET"].map(|it| format!("{}_{it}", name.to_uppercase()));
        let config = load(format!("[{name}]\n{keys}"), &[(&token, "its-token")]).unwrap();
        let forge = config.forge(name).unwrap();
        assert_eq!((&*forge.api_url, &*forge.git_url), (api, git));
        assert!(config.secret_vars().contains(&token) && config.secret_vars().contains(&secret));
        let repo = format!("{git}/acme/shop");
        assert_eq!(config.git_credential(&repo).unwrap().token.expose(), "its-token");
        assert_eq!(config.forge_at(&repo), Some(name));
    }
    for table in ["[gitea]", "[gitlab]\napi_url = 'https://a.test/other'"] {
        assert_has(&explain(load(table, &[])), &["git_url"]);
    }
}

#[test]
fn a_server_that_runs_as_root_builds_images_only_where_an_admin_says_so() {
    let allowed = |file: &str| load(file, &[]).unwrap().environment(None).unwrap().images.allow;
    let is_root = rustix::process::geteuid().is_root();
    for file in ["", "[environments.default]", "[environments.default.images]\nlocal = []"] {
        assert_eq!(allowed(file), if is_root { ImageUse::Pull } else { ImageUse::Build }, "{file}");
    }
    assert_eq!(allowed("[environments.default.images]\nallow = \"build\""), ImageUse::Build);
}
