//! A conversation with the bot. Each message is a delivery, and so meets its newest version.

use std::cell::RefCell;
use std::sync::Arc;

use drover_automation::Message;
use drover_protocol::{AgentId, Auth, RunOptions, Session};
use drover_runner::Target;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::cloud::Cloud;
use crate::driver::{Driver, Told};
use crate::error::CliError;
use crate::output::{Format, Output};
use crate::reporter::Reporter;
use crate::signals::Signals;
use crate::stage::Stage;
use crate::terminal::{self, Typed};
use crate::view::Entry;

const HELP: &str = "Type to talk to it. /new starts another session, and Ctrl-D leaves.";

pub(super) async fn hold(
    stage: &Stage,
    signals: &Arc<Signals>,
    reporter: &mut Reporter,
    notices: &mut UnboundedReceiver<Entry>,
) -> Result<(), CliError> {
    let cloud = Cloud {
        client: stage.client()?,
        runner: &stage.runner,
        signals: Arc::clone(signals),
        workspace: ".".into(),
        environment: None,
        moving: RefCell::default(),
    };
    let mut told = Told::default();
    told.has_seen_prompts = true;
    let mut driver = Driver {
        runner: &stage.runner,
        cloud: Some(&cloud),
        signals: Arc::clone(signals),
        reporter,
        output: Output::new(Format::Text, false),
        target: Target::Existing(AgentId::generate()),
        options: RunOptions::default(),
        trust: false,
        model: None,
        steerable: true,
        told,
    };
    driver.reporter.note(HELP);
    // The other is busy while a message is read, and dropping one resets the terminal.
    let (mut session, mut aside) = (new_session(), Reporter::new(false));
    while let Some(text) = read(stage, &mut driver, &mut aside, notices).await? {
        match text.trim() {
            "" => {}
            "/exit" | "/quit" => break,
            "/help" => driver.reporter.note(HELP),
            "/new" => {
                session = new_session();
                driver.reporter.note("The next message starts another session.");
            }
            _ => {
                let message = Message { session: session.clone(), text, ..Message::default() };
                if let Err(error) = turn(stage, &mut driver, message).await {
                    driver.reporter.error(&error);
                }
            }
        }
    }
    Ok(())
}

async fn turn(stage: &Stage, driver: &mut Driver<'_>, message: Message) -> Result<(), CliError> {
    driver.target = Target::Existing(stage.automations.send(&stage.bot, message).await?.agent);
    driver.work(None).await.map(drop)
}

/// `None` when it is time to leave. Notices that came during the last turn are shown first.
async fn read(
    stage: &Stage,
    driver: &mut Driver<'_>,
    aside: &mut Reporter,
    notices: &mut UnboundedReceiver<Entry>,
) -> Result<Option<String>, CliError> {
    while let Ok(entry) = notices.try_recv() {
        driver.reporter.show(&entry);
    }
    driver.reporter.gap();
    let history = stage.runner.home().data_dir().join("history");
    let mut reading = std::pin::pin!(driver.reporter.console.read(&history));
    loop {
        tokio::select! {
            biased;
            () = driver.signals.leaving().cancelled() => {
                terminal::restore();
                return Ok(None);
            }
            typed = &mut reading => {
                return match typed.map_err(|error| CliError::io("read the terminal", &error))? {
                    Typed::Message(text) => Ok(Some(text)),
                    Typed::Dropped | Typed::End => Ok(None),
                };
            }
            Some(entry) = notices.recv() => terminal::above_prompt(|| aside.show(&entry)),
        }
    }
}

fn new_session() -> Session {
    let auth = Auth {
        authenticator: "local-dev".to_owned(),
        principal_id: crate::client::variable("USER").unwrap_or_else(|| "developer".to_owned()),
        principal_type: "user".to_owned(),
        ..Auth::default()
    };
    let key = uuid::Uuid::new_v4().simple().to_string();
    Session { channel: "http".to_owned(), key: Some(key), auth: Some(auth), ..Session::default() }
}
