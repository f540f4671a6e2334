//! The part of the connectors' conformance that only a whole server can show.

use std::time::Duration;

use drover_connectors::SERVICES;
use drover_testkit::conformance::{self, Fault, Gateway, Signed};
use drover_testkit::{ScriptedModel, Step};
use serde_json::json;

use super::Team;
use crate::support::wait_until;

const WORDS: &str = "Said once";

#[test]
fn each_service_hears_once_from_a_server_that_is_killed_in_the_middle_of_the_write() {
    std::thread::scope(|scope| {
        for service in SERVICES {
            let thread = std::thread::Builder::new().name(service.name.into());
            thread.spawn_scoped(scope, move || survive(service.name)).unwrap();
        }
    });
}

fn survive(service: &str) {
    let subject = conformance::subject(service).expect("every service is enrolled");
    let (gateway, say) = (Gateway::start(&subject.api_url()), subject.say(WORDS));
    let model = ScriptedModel::respond_with(move |request| match request.tool_results().len() {
        0 => say.clone(),
        _ => Step::text("Done."),
    });
    let mut team = Team::stopped(model, |_, _| subject.settings(&gateway.url()));
    let variables = [subject.token(), subject.secret()];
    team.server.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    team.restart();
    team.bot("answerer", subject.bot());
    let send = |team: &Team, hook: &Signed| hook.send(&format!("{}/hooks/{service}", team.url));

    let (news, reached) = (subject.news(), gateway.spoil(WORDS, 0, Fault::StuckAfter));
    assert_eq!(send(&team, &Signed { headers: Vec::new(), ..news.clone() }), 401);
    assert_eq!(send(&team, &news) / 100, 2);
    assert!(reached.wait(Duration::from_mins(2)), "{:#}", json!(team.deliveries()));
    team.restart();
    for hook in [news].into_iter().chain(subject.echo()) {
        assert_eq!(send(&team, &hook) / 100, 2);
    }
    team.admin().finish(&team.started("answerer", 1));
    wait_until("all is read and sent", || {
        std::thread::sleep(Duration::from_millis(40));
        team.admin().get("/v1/effects?state=waiting").is(200)["items"] == json!([])
            && team.deliveries().iter().all(|it| it["status"] != "pending")
    });
    let runs = team.outcomes("answerer", 1).into_iter().filter(|it| it["runId"].is_string());
    assert_eq!(runs.count(), 1, "{:#}", json!(team.deliveries()));
    assert_eq!(subject.texts().iter().filter(|text| text.contains(WORDS)).count(), 1);
    let heard: String = team.model.requests().iter().map(|it| it.body.to_string()).collect();
    assert!(variables.iter().all(|(_, secret)| !(team.log() + &heard).contains(secret)));
}
