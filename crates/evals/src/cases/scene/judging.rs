//! A judge is a run with no tools, so it is metered, logged and recorded like any other.

use drover_config::ConfigError;
use drover_protocol::{AgentId, Limits, Outcome, Part, RunOptions, Source};
use drover_store::{NewCloudAgent, NewRun};

use super::Scene;
use crate::cases::error::Stop;
use crate::cases::judge::{CONDUCT, Grade, Question};

const MAX_TOKENS: u64 = 200_000;

impl Scene {
    pub(crate) async fn grade(
        &self,
        question: &Question,
        model: Option<&str>,
    ) -> Result<Grade, Stop> {
        Ok(question.read(&self.ask(question.prompt(), model).await?)?)
    }

    pub(crate) async fn ask(&self, prompt: String, model: Option<&str>) -> Result<String, Stop> {
        let answer = self.consult(prompt, model.or(self.judge.as_deref())).await;
        answer.map_err(|stop| self.abandon(self.tape.staleness().map_or(stop, Stop::Failed)))
    }

    async fn consult(&self, prompt: String, model: Option<&str>) -> Result<String, Stop> {
        let engine = &self.stage.engine;
        let record = engine.store().bot(&self.stage.bot).await?.ok_or("the bot is gone")?;
        let entry = match engine.config().model(model) {
            Err(ConfigError::NoModel { .. }) => {
                let bot = engine.store().bot_revision(&record.name, record.revision).await?;
                engine.config().model(bot.spec.model.as_deref())
            }
            entry => entry,
        };
        let entry = entry.map_err(|error| match error {
            ConfigError::MissingVariable { .. } => {
                Stop::Skipped(format!("the judge has no key: {error}"))
            }
            _ => Stop::with_help(&format!("there is no judge: {error}"), error.help()),
        })?;
        let options = RunOptions {
            model: Some(entry.name()),
            limits: Limits { max_tokens: Some(MAX_TOKENS), ..Limits::default() },
            source: Source::Eval,
            tools: Some(Vec::new()),
            system_prompt: Some(CONDUCT.to_owned()),
            ..RunOptions::default()
        };
        let agent = NewCloudAgent {
            id: AgentId::generate_for_cloud(),
            name: "Judge".to_owned(),
            owner: record.runs_as,
            bot: None,
            spec: Default::default(),
            confidential: Default::default(),
        };
        let run = NewRun { prompt: vec![Part::text(prompt)], options, ..NewRun::default() };
        let run = engine.create(agent, run).await?;
        match self.stage.automations.ended(&run.agent_id, &run.id).await? {
            Outcome::Finished { answer } => Ok(answer),
            Outcome::Error(it) => {
                Err(Stop::with_help(&format!("the judge failed: {}", it.message), it.help))
            }
            Outcome::Cancelled => Err("the judge was stopped".into()),
        }
    }
}
