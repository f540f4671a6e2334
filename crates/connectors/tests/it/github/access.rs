use std::time::Duration;

use drover_config::{Config, Home};
use drover_connectors::github::setup::{self, Level};
use drover_connectors::{Connectors, ServiceError};
use drover_testkit::Site;
use drover_testkit::github::{Failure, GitHub, Kind};
use futures_util::future::join_all;

use super::{REPO, Scene, comment, config, connector, topic};

#[tokio::test]
async fn an_apps_token_is_shared_limited_to_its_repository_and_renewed() {
    let scene = Scene::with_app();
    let topic = topic();
    let reads = join_all((0..5).map(|_| scene.forge().pull_request(&topic))).await;
    assert!(reads.iter().all(Result::is_ok), "{reads:?}");
    let mints: Vec<_> = scene.hub.requests().into_iter().filter(|it| it.method == "POST").collect();
    assert_eq!(
        (mints.len(), mints[0].body.to_string()),
        (1, r#"{"repositories":["shop"]}"#.into())
    );

    scene.hub.expire_app_tokens();
    scene.hub.set_token_life(Duration::from_mins(5));
    scene.perform(&comment("Hello", None), "fx-1").await.unwrap();
    assert_eq!((scene.hub.count(Kind::Comment), scene.hub.app_tokens().len()), (1, 2));

    let credential = scene.forge().git_credential(REPO).await.unwrap().unwrap();
    assert_eq!(credential.token.expose(), scene.hub.app_tokens()[2], "the last was near its end");
    assert_eq!(scene.forge().git_credential("acme/other").await.unwrap(), None);
    let error = scene.forge().standing("acme/other", "bob").await.unwrap_err();
    assert_eq!(error.to_string(), "the GitHub App is not installed on acme/other");
}

#[tokio::test]
async fn a_rate_limit_says_how_long_and_nothing_is_asked_until_then() {
    for failure in [Failure::RateLimit(900), Failure::SecondaryLimit(900)] {
        let scene = Scene::with_token();
        scene.hub.fail("POST", failure, 1);
        for _ in 0..2 {
            let error = scene.perform(&comment("Hello", None), "fx-1").await.unwrap_err();
            let ServiceError::Unavailable { retry_after: Some(time), .. } = error else {
                panic!("{error:?}")
            };
            assert!((600..=900).contains(&time.as_secs()), "{time:?}");
        }
        assert_eq!(scene.hub.requests().len(), 1);
    }
    let site = Site::start(|_| {
        (403, r#"{"message": "You have exceeded a secondary rate limit."}"#.into())
    });
    let error = ask(&site.url("")).await;
    assert!(matches!(error, ServiceError::Unavailable { retry_after: Some(_), .. }), "{error:?}");
}

#[tokio::test]
async fn an_outage_delays_a_read_and_puts_a_write_in_doubt() {
    let scene = Scene::with_token();
    scene.hub.set_down(true);
    let read = scene.forge().pull_request(&topic()).await;
    assert!(matches!(read, Err(ServiceError::Unavailable { .. })), "{read:?}");
    let write = scene.perform(&comment("Hello", None), "fx-1").await;
    assert!(matches!(write, Err(ServiceError::Uncertain(_))), "{write:?}");
}

#[tokio::test]
async fn a_redirect_is_not_followed_with_the_token() {
    let elsewhere = Site::start(|_| (200, "{}".into()));
    let target = elsewhere.url("/moved");
    let site = Site::start(move |_| (301, target.clone()));
    assert!(ask(&site.url("")).await.help().unwrap().contains("renamed"));
    assert!(elsewhere.visits().is_empty());
}

async fn ask(api_url: &str) -> ServiceError {
    let github = connector(&config(&format!(
        "[github]\napi_url = {api_url:?}\ntoken_env = \"GITHUB_TOKEN\""
    )));
    github.forge().unwrap().pull_request(&topic()).await.unwrap_err()
}

#[test]
fn half_an_app_or_two_credentials_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    for (table, cause) in [
        ("app_id = 1", "has no `private_key_file`"),
        ("private_key_file = 'a.pem'", "has no `app_id`"),
        ("app_id = 1\nprivate_key_file = 'a.pem'\ntoken_env = 'A'", "both a token and an app"),
        ("poll = 60", "`github.poll` has a value that cannot be used"),
    ] {
        std::fs::write(folder.path().join("config.toml"), format!("[github]\n{table}")).unwrap();
        let error = Config::load_with(&Home::at(folder.path()), Default::default()).err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn one_address_of_an_enterprise_gives_the_other() {
    for (git, api) in [
        ("https://git.acme.test", "https://git.acme.test/api/v3"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com"),
    ] {
        for line in [format!("git_url = {git:?}"), format!("api_url = {api:?}")] {
            let config = config(&format!("[github]\n{line}"));
            assert_eq!([&config.github().git_url, &config.github().api_url], [git, api]);
        }
    }
}

#[test]
fn a_repository_is_known_by_an_address_on_the_forge() {
    assert!(Connectors::new(&config("")).forge_of("https://github.com/acme/shop").is_none());
    let connectors = Connectors::new(&config("[github]\ngit_url = \"https://acme.test/git\""));
    let repo = |text: &str| connectors.forge_of(text).map(|(.., repo)| repo);
    for path in ["", ".git", "/", "/pull/7", "/pull/7/files"] {
        assert_eq!(repo(&format!("https://acme.test/git/acme/shop{path}")).as_deref(), Some(REPO));
    }
    for other in [
        "https://github.com/acme/shop",
        "http://acme.test/git/acme/shop",
        "https://acme.test@other.test/git/acme/shop",
        "https://acme.test/gitx/acme/shop",
        "https://acme.test/git/acme",
        "../shop",
        REPO,
    ] {
        assert_eq!(repo(other), None, "{other}");
    }
}

#[tokio::test]
async fn the_set_up_is_examined_without_a_write() {
    for scene in [Scene::with_token(), Scene::with_app()] {
        let faults = async |repo: &str| {
            let found = setup::examine(&scene.config, &[repo.to_owned()]).await.into_iter();
            found
                .filter(|it| it.level != Level::Good)
                .map(|it| (it.level, it.message))
                .collect::<Vec<_>>()
        };
        let [(Level::Warning, message)] = &faults(REPO).await[..] else { panic!() };
        assert!(message.ends_with("has no webhook that leads to Drover"), "{message}");
        scene.hub.send_hooks_to(scene.hub.url("/hooks/github"));
        assert_eq!(faults(REPO).await, []);
        assert!(matches!(faults("acme/other").await[..], [(Level::Problem, _)]));
        let is_read = |call: &drover_testkit::github::Call| {
            call.method == "GET" || call.path.ends_with("/access_tokens")
        };
        assert!(scene.hub.requests().iter().all(is_read));
    }
    let scene = Scene::with_app();
    std::fs::write(scene.hub.key_file(), GitHub::TOKEN).unwrap();
    let [found] = &setup::examine(&scene.config, &[]).await[..] else { panic!() };
    assert!(found.message.ends_with("it holds no RSA key in PEM form"), "{found:?}");
}
