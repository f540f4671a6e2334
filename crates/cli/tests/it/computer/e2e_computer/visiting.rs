//! Taking over and previews, through the engine's own API.

use std::sync::Arc;
use std::time::Duration;

use drover_config::{Config, Home};
use drover_engine::{DesktopStatus, Engine, HomeLock, Input, LiveError, LiveWorkspace};
use drover_protocol::{AgentId, Api, CloudSpec, EventBody, Outcome, Part};
use drover_runner::Runner;
use drover_store::{NewCloudAgent, NewRun};
use drover_testkit::Latch;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Move, PORT, Processes, SITE, browser, check, open, playing, serve_site, shell};
use crate::support::{ADMIN_KEY, Fixture, assert_contains, wait_until};

drover_sandbox::serve_as_helper_in_tests!();

/// An agent whose model holds back one move until `latch` opens.
struct Visit {
    engine: Engine,
    agent: AgentId,
    live: LiveWorkspace,
    latch: Latch,
    fixture: Fixture,
}

impl Visit {
    async fn start(moves: &[Move], held: usize, settings: &str) -> Self {
        let latch = Latch::new();
        let gate = latch.clone();
        let fixture = playing(Api::Chat, moves, move |request, step| {
            if request.tool_results().len() == held { step.held_until(&gate) } else { step }
        });
        fixture.add_config(&format!("[server]\n{settings}"));
        let home = Home::at(&fixture.drover_home);
        let config = Config::load(&home).unwrap();
        let runner = Arc::new(Runner::open(home, config).await.unwrap());
        let lock = HomeLock::take(runner.home()).await.unwrap();
        runner.store().first_key(Some(ADMIN_KEY)).await.unwrap();
        let owner = runner.store().authenticate(ADMIN_KEY).await.unwrap().unwrap().user.id;
        let engine = Engine::start(runner, lock).await.unwrap();

        let agent = AgentId::generate();
        let new = NewCloudAgent {
            id: agent.clone(),
            name: "Visited".into(),
            owner,
            bot: None,
            spec: CloudSpec::default(),
            confidential: Default::default(),
        };
        let mut run = NewRun { prompt: vec![Part::text("Go")], ..NewRun::default() };
        run.confidential.files = SITE.iter().map(|&(name, it)| (name.into(), it.into())).collect();
        engine.create(new, run).await.unwrap();
        fixture.model.wait_for_requests(held + 1);
        Self { live: engine.live_workspace(&agent).unwrap(), engine, agent, latch, fixture }
    }

    async fn log(&self) -> Vec<EventBody> {
        let events = self.engine.store().events(&self.agent, 0, 1000).await.unwrap();
        events.into_iter().map(|event| event.body).collect()
    }

    /// The log, which must end well.
    async fn finish(&self) -> Vec<EventBody> {
        self.latch.open();
        wait_until("the run has ended", || *self.engine.ended().borrow() > 0);
        let log = self.log().await;
        let last = log.last();
        let has_finished =
            matches!(last, Some(EventBody::RunEnded { outcome: Outcome::Finished { .. } }));
        assert!(has_finished, "{last:?}");
        log
    }

    async fn get(&self, path: &str) -> Result<String, LiveError> {
        let (mut stream, mut reply) = (self.live.connect(PORT).await?, String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        stream.read_to_string(&mut reply).await.unwrap();
        Ok(reply)
    }
}

fn is_control(event: &EventBody) -> bool {
    matches!(event, EventBody::ControlTaken { .. } | EventBody::ControlReturned { .. })
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium and a desktop"]
async fn a_person_watches_takes_control_types_and_hands_back() {
    let moves = [
        serve_site(),
        open("pad.html", "textbox \"Pad\""),
        browser(json!({"action": "back"}), "Not run: a person has used the desktop"),
        browser(json!({"action": "read"}), "value=\"From a person\""),
    ];
    let visit = Visit::start(&moves, 2, "").await;
    let live = &visit.live;
    let mut frames = live.watch().await.unwrap();
    let first = frames.next().await.unwrap();
    assert!(first.starts_with(b"\xff\xd8\xff") && first.ends_with(b"\xff\xd9"));

    let input = |json| serde_json::from_value::<Input>(json).unwrap();
    let click = input(json!({"type": "click", "x": 600, "y": 500}));
    let refusal = |result: Result<(), LiveError>| result.unwrap_err().to_string();
    assert_contains(&refusal(live.input("one", &click).await), "do not have control");
    live.take_control("one").await.unwrap();
    visit.latch.open();
    assert_eq!(live.status().controller.as_deref(), Some("one"));
    assert_contains(&refusal(live.take_control("two").await), "one has control");
    assert_contains(&refusal(live.input("two", &click).await), "one has control");
    assert_contains(&refusal(live.hand_back("two").await), "one has control");
    let no_key = input(json!({"type": "press", "key": "exec"}));
    assert_contains(&refusal(live.input("one", &no_key).await), "is not a key");
    live.input("one", &click).await.unwrap();
    live.input("one", &input(json!({"type": "type", "text": "From a person"}))).await.unwrap();
    assert_ne!(frames.next().await.unwrap(), first);
    live.hand_back("one").await.unwrap();

    let log = visit.finish().await;
    check(&visit.fixture, &moves);
    assert_contains(&visit.fixture.last_request().user_texts()[1], "A person (one) took control");
    let mut held = log
        .into_iter()
        .skip_while(|it| !is_control(it))
        .filter(|event| is_control(event) || matches!(event, EventBody::CallStarted { .. }));
    assert_eq!(held.next(), Some(EventBody::ControlTaken { by: "one".into() }));
    assert_eq!(held.next(), Some(EventBody::ControlReturned { by: "one".into(), lapsed: false }));

    let processes = Processes::of(&visit.fixture.last_request());
    drop(frames);
    wait_until("the camera has stopped", || !processes.running().contains(&"ffmpeg"));
    visit.engine.delete(&visit.agent).await.unwrap();
    assert_eq!(processes.running(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium and a desktop"]
async fn control_that_is_left_idle_lapses_and_does_not_use_up_the_time_limit() {
    let visit = Visit::start(&[], 0, "run_timeout = \"20s\"\ncontrol_timeout = \"22s\"").await;
    assert_eq!(visit.live.status().desktop, DesktopStatus::Off);
    visit.live.take_control("one").await.unwrap();
    let log = visit.finish().await;
    assert!(log.contains(&EventBody::ControlReturned { by: "one".into(), lapsed: true }));
    visit.engine.drain().await;
    assert!(visit.engine.live_workspace(&visit.agent).is_none());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium and a desktop"]
async fn a_port_that_was_previewed_outlives_its_run_for_a_while() {
    let moves = [serve_site(), shell("echo ${HTTP_PROXY##*:}", "")];
    let visit = Visit::start(&moves, 2, "linger = \"5s\"").await;
    let processes = Processes::of(&visit.fixture.last_request());
    assert_eq!(Vec::from_iter(visit.live.ports().await.unwrap()), [PORT]);
    let proxy = check(&visit.fixture, &moves)[1].trim().parse().unwrap();
    assert!(matches!(visit.live.connect(proxy).await, Err(LiveError::NotListening(_))));
    assert_contains(&visit.get("/").await.unwrap(), "Corner shop");

    visit.finish().await;
    assert!(visit.live.status().lingers_until.is_some());
    assert_contains(&visit.get("/pad.html").await.unwrap(), "textarea");
    tokio::time::timeout(Duration::from_secs(60), visit.live.ended()).await.unwrap();
    assert!(matches!(visit.get("/").await, Err(LiveError::Ended)));
    assert_eq!(processes.running(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium and a desktop"]
async fn a_suspended_run_holds_no_process_and_nobody_keeps_control_of_it() {
    let visit = Visit::start(&[serve_site()], 1, "").await;
    visit.live.take_control("one").await.unwrap();
    let processes = Processes::of(&visit.fixture.last_request());
    assert!(processes.running().contains(&"chromium"), "{processes:?}");
    visit.engine.set_paused(None, true).await.unwrap();
    visit.live.ended().await;
    assert_eq!(processes.running(), [""; 0]);
    let returned = EventBody::ControlReturned { by: "one".into(), lapsed: true };
    assert!(visit.log().await.contains(&returned));
}
