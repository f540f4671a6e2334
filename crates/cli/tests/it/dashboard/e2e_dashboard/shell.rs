use drover_testkit::github::GitHub;
use drover_testkit::{IdentityProvider, Site, Slack};
use serde_json::json;

use super::browse;
use crate::dashboard::{settings, single_sign_on};

#[test]
#[ignore = "needs Chromium"]
fn an_admin_goes_through_the_settings() {
    let (hub, slack) = (GitHub::start(), Slack::start());
    browse(&settings::furnished(&hub, &slack), "settings", json!(null));
}

#[test]
#[ignore = "needs Chromium"]
fn a_member_signs_in_and_gets_about_by_keyboard() {
    let provider = IdentityProvider::start("ada@example.com");
    let server = single_sign_on::serve(&provider, "members = [\"@example.com\"]");
    let neighbour = Site::start(|_| (200, "<html><body>Another port".to_owned()));
    browse(&server, "shell", json!({"neighbour": neighbour.url("/")}));
}
