//! Why a bot ran or did not, and the writes that have not landed.

use drover_testkit::{Slack, Step};
use serde_json::json;

use super::super::visitor::between;
use super::{MARKUP, REPO, Team, Visitor, assert_inert, editor, open_fix, reviewer};
use crate::support::{assert_contains, wait_until};

#[test]
fn a_delivery_says_of_each_bot_why_it_ran_or_not_and_is_sent_again() {
    let team = Team::start([]);
    let with = |key: &str, value| {
        let mut spec = reviewer();
        spec[key] = value;
        spec
    };
    team.bot("keen", reviewer());
    team.bot("picky", with("triggers", json!([{"on": "github.pr_opened", "base": ["release"]}])));
    team.bot("asleep", with("enabled", json!(false)));
    team.bot("elsewhere", with("repos", json!(["acme/other"])));
    team.bot("deaf", json!({"triggers": [{"on": "webhook"}]}));
    open_fix(&team, MARKUP);
    team.admin().finish(&team.started("keen", 1));
    team.bot("late", reviewer());

    let admin = Visitor::admin(&team);
    let page = format!("/deliveries/{}", team.deliveries()[0]["id"].as_str().unwrap());
    let html = admin.page(&page);
    for (bot, words) in [
        ("keen", "It ran, and finished."),
        ("picky", "The base branch is not among its <code>base</code>."),
        ("asleep", "The bot is disabled."),
        ("elsewhere", "It did not listen in acme/shop."),
        ("deaf", "It has no trigger for <code>github.pr_opened</code>"),
        ("late", "did not when this arrived"),
    ] {
        assert_contains(between(&html, &format!(">{bot}</a>"), "</li>"), words);
    }
    assert_inert(&html);
    for (query, is_listed) in [
        ("bot=picky&service=&outcome=ignored", true),
        ("bot=picky&outcome=started", false),
        ("service=slack", false),
    ] {
        assert_eq!(
            admin.page(&format!("/deliveries?{query}")).contains(&page),
            is_listed,
            "{query}"
        );
    }

    editor(&admin, "picky").with(&[("triggers[0].base", "")]).send(&admin).location();
    admin.submit(&format!("{page}/redeliver"), &[("bot", "picky")]);
    team.admin().finish(&team.started("picky", 1));
}

#[test]
fn a_member_sees_only_the_part_of_their_bots_and_no_payload() {
    let team = Team::start([]);
    let (ann, _) = team.new_member("ann", &[&team.repo.clone_url()]);
    team.member("eve");
    team.bot("boss", reviewer());
    team.bot("unrelated", json!({}));
    team.bot_of(&ann, "anns", reviewer());
    open_fix(&team, "A telling title");
    team.outcomes("anns", 1);

    let id = team.deliveries()[0]["id"].as_str().unwrap().to_owned();
    let (page, ann) = (format!("/deliveries/{id}"), Visitor::user(&team, "ann"));
    let html = ann.page(&page) + &ann.page("/deliveries");
    assert_contains(&html, "anns");
    assert!(["boss", "unrelated", "A telling title"].iter().all(|it| !html.contains(it)));
    ann.post(&format!("{page}/redeliver"), &[("bot", "boss")]).html(404);

    team.bot_of(&team.new_key("eve").0, "eves", json!({}));
    let eve = Visitor::user(&team, "eve");
    eve.get(&page).html(404);
    eve.post("/automations/eves/tests", &[("deliveryId", &id)]).html(404);
    assert!(!eve.page("/deliveries").contains(REPO));
}

#[test]
fn a_write_of_unknown_outcome_is_found_and_sent_again() {
    let team = Team::start([Step::call("send_to_slack", json!({"text": MARKUP}))]);
    team.bot("crier", json!({"extra_tools": ["send_to_slack"], "channels": [Slack::CHANNEL]}));
    team.slack.fail_method("conversations.history", "missing_scope");
    team.slack.lose_reply("chat.postMessage");
    team.member("eve");
    let (admin, eve) = (Visitor::admin(&team), Visitor::user(&team, "eve"));
    admin.post("/automations/crier/run", &[]).location();
    team.admin().finish(&team.started("crier", 1));

    assert_contains(&admin.page("/deliveries"), "outcome of some writes is unknown");
    let html = admin.page("/deliveries/writes");
    assert_inert(&html);
    let retry =
        format!("/deliveries/writes/{}", between(&html, "action=\"/deliveries/writes/", "\""));
    assert!(!eve.page("/deliveries/writes").contains(&retry));
    eve.post(&retry, &[]).html(404);
    admin.submit(&retry, &[]);
    wait_until("it has landed", || admin.page("/deliveries/writes?state=landed").contains("crier"));
    assert_eq!(team.slack.calls("chat.postMessage"), 2);
}
