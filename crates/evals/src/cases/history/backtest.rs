//! Plays episodes to a bot as it is now, one at a time, with its writes captured.

use drover_config::ConfigError;
use drover_protocol::{BotBudget, Effect, Spend};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::Episode;
use super::conduct::{Changes, Conduct};
use super::mirror::Mirrors;
use super::staging::Staging;
use crate::cases::case::Body;
use crate::cases::error::Stop;
use crate::cases::fixture::{Delivery, Fixture};
use crate::cases::scene::Scene;
use crate::cases::turn::Turn;
use crate::cases::{Case, Suite};

/// For all of a backtest. Dollars count only the calls to a model with a price.
#[derive(Clone, Copy, Debug)]
pub struct Cap {
    pub dollars: f64,
    pub tokens: u64,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Retrial {
    Compared {
        now: Conduct,
        changes: Changes,
    },
    /// It cannot be repeated in a way that would say anything.
    Skipped {
        reason: String,
    },
    /// Something other than the bot has failed.
    Broken {
        reason: String,
    },
    /// The cap left too little for it.
    Capped,
}

pub struct Backtest {
    suite: Suite,
    mirrors: Mirrors,
    budget: BotBudget,
    /// `None` once it has run out.
    left: Option<Cap>,
    pub spend: Spend,
}

impl Backtest {
    pub fn new(suite: Suite, cap: Cap) -> Self {
        let (mirrors, budget) = (Mirrors::new(&suite.config), suite.bot.spec.budget);
        Self { suite, mirrors, budget, left: Some(cap), spend: Spend::default() }
    }

    /// Whether dollars can bound it.
    pub fn has_price(&self) -> Result<bool, ConfigError> {
        let model = self.suite.config.model(self.suite.bot.spec.model.as_deref())?;
        Ok(drover_model::has_price(&model))
    }

    /// `None` if it was interrupted.
    pub async fn retry(
        &mut self,
        episode: &Episode,
        cancel: &CancellationToken,
    ) -> Option<Retrial> {
        let staging = episode.incomparable().map_or_else(|| Staging::of(episode), Err);
        let (staging, left) = match (staging, self.left) {
            (Err(reason), _) => return Some(Retrial::Skipped { reason }),
            (_, None) => return Some(Retrial::Capped),
            (Ok(staging), Some(left)) => (staging, left),
        };
        // Each episode has a server of its own, whose day is the episode.
        let (day_usd, day_tokens) = (Some(left.dollars), Some(left.tokens));
        self.suite.bot.spec.budget = BotBudget { day_usd, day_tokens, ..self.budget };
        let (turn, spend) = match self.play(episode, staging, cancel).await {
            Ok((turn, spend)) => (turn?, spend),
            Err(stop) => (Err(stop), Spend::default()),
        };
        self.spend += spend;
        let dollars = left.dollars - spend.cost_usd.unwrap_or_default();
        let tokens = left.tokens.saturating_sub(spend.usage.total());
        self.left = (dollars > 0.0 && tokens > 0).then_some(Cap { dollars, tokens });

        Some(match turn {
            Err(Stop::Failed(reason) | Stop::Skipped(reason)) => Retrial::Broken { reason },
            Ok(turn) if is_over_budget(&turn) && self.is_tighter_than_a_run(left) => {
                self.left = None;
                Retrial::Capped
            }
            Ok(turn) => {
                let now = conduct(&turn, spend);
                Retrial::Compared { changes: now.changes_since(&episode.conduct), now }
            }
        })
    }

    fn is_tighter_than_a_run(&self, left: Cap) -> bool {
        let usual = self.suite.config.automations();
        left.tokens <= self.budget.run_tokens.unwrap_or(usual.run_tokens)
            || left.dollars <= self.budget.run_usd.unwrap_or(usual.run_usd)
    }

    async fn play(
        &mut self,
        episode: &Episode,
        mut staging: Staging,
        cancel: &CancellationToken,
    ) -> Result<(Option<Result<Turn, Stop>>, Spend), Stop> {
        let Some(commits) = cancel.run_until_cancelled(self.mirrors.commits(episode)).await else {
            return Ok((None, Spend::default()));
        };
        let commits = commits?;
        if let Some(commits) = &commits {
            staging.in_repository(episode, commits);
        }
        let Staging { table, payload } = staging;
        let fixture = Fixture {
            repo: Option::deserialize(&table["repo"])?,
            pull_request: Option::deserialize(&table["pull_request"])?,
            slack: Option::deserialize(&table["slack"])?,
            issue: None,
            commits,
        };
        let delivery = Option::<Delivery>::deserialize(&table["delivery"])?;
        let delivery = delivery.map(|it| it.with_payload(payload));

        let scene = Box::pin(Scene::open(&self.suite, &case(episode, fixture))).await?;
        let playing = Box::pin(async {
            match (&delivery, &table["send"]) {
                (Some(delivery), _) => scene.deliver(delivery).await,
                (None, Value::String(text)) => scene.send(text.clone(), Default::default()).await,
                (None, _) => Err("nothing was sent".into()),
            }
        });
        let turn = cancel.run_until_cancelled(playing).await;
        let spend = scene.close(matches!(turn, Some(Ok(_)))).await.spend;
        Ok((turn, spend))
    }
}

fn case(episode: &Episode, fixture: Fixture) -> Case {
    Case {
        id: episode.delivery.to_string(),
        file: String::new(),
        description: None,
        tags: Vec::new(),
        metadata: Map::new(),
        iteration: 1,
        iterations: 1,
        real_writes: false,
        timeout: None,
        judge: None,
        fixture,
        reporters: Vec::new(),
        body: Body::Steps([].into()),
    }
}

fn is_over_budget(turn: &Turn) -> bool {
    turn.data_of("turn.failed").any(|data| data["code"] == "over_budget")
}

fn conduct(turn: &Turn, spend: Spend) -> Conduct {
    let (outcome, reason) = match (&turn.error, &turn.ignored) {
        (Some(error), _) => ("error", error.as_str()),
        (_, Some(reason)) => ("ignored", reason.as_str()),
        _ if !turn.input_requests.is_empty() => ("waiting", "a call needs approval"),
        _ => ("finished", ""),
    };
    let mut conduct = Conduct::new(outcome, reason, spend);
    conduct.note_turn(turn);
    for effect in turn.writes.iter().filter_map(|write| Effect::deserialize(write).ok()) {
        conduct.note_effect(&effect);
    }
    conduct
}
