//! One call into a bot's code. It alone knows on whose behalf that code then asks for things.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use drover_bot::{Bot, Callbacks, Confinement, Failure, Host, HostError};
use drover_connectors::Answer;
use drover_protocol::{Activity, AgentId, Assignment, DeliveryId, Lineage, RunId, UserId};
use drover_runner::{Envoy, Keys, Log, ToolCaller};
use drover_store::{Origin, Sender, Store, StoreError, outlast};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::oneshot;

use super::outage::Outage;
use super::unmet::{Reply, parse, unknown};
use crate::automations::Inbox;
use crate::hitch::Hitch;
use crate::index::Listener;
use crate::lock;

pub(super) struct Scope {
    pub inbox: Inbox,
    pub envoy: Envoy,
    pub revision: u32,
    pub lineage: Lineage,
    /// What kind of code it is, such as `tool` or `hook`.
    pub source: &'static str,
    pub session: Option<AgentId>,
    /// The turn in which, or about which, it runs.
    pub run: Option<RunId>,
    /// What a channel's handler is asked about.
    pub activity: Option<Activity>,
    /// That turn's, while it lasts.
    pub log: Option<Arc<dyn Log>>,
    pub outage: Outage,
    /// Somebody waits for the code to be done. Once they give up, it can ask for nothing more.
    end: Mutex<Option<oneshot::Sender<Option<Failure>>>>,
}

/// Tells when the work that a handler has left running is over.
pub(super) struct Ending(oneshot::Receiver<Option<Failure>>, Outage);

pub(super) enum End {
    Announced(Option<Failure>),
    /// It left nothing running, or its process has died.
    Silent,
    Overdue,
    /// It has failed after the store failed it.
    Thwarted(Hitch),
}

impl Scope {
    /// Outside any run. The delivery stands in for one, and its writes are listed under it.
    pub(super) fn of_delivery(
        inbox: &Inbox,
        bot: &Listener,
        id: &DeliveryId,
        source: &'static str,
    ) -> Self {
        let lineage = Lineage { root: id.clone(), depth: 0 };
        let sender =
            sender(&bot.name, AgentId::new(""), RunId::new(id.as_str()), bot.runs_as, &lineage);
        let envoy = Envoy {
            server: inbox.runner.clone(),
            bot: Arc::clone(&bot.definition),
            sender,
            captured: inbox.mode.captures(),
            tool: None,
            topic: None,
            keys: Keys::of(format!("{} {id}", bot.name)),
        };
        Self::new(inbox, envoy, bot.revision, lineage, source)
    }

    /// `call` names it within the run.
    pub(super) fn of_run(
        inbox: &Inbox,
        bot: Arc<Bot>,
        assignment: &Assignment,
        (agent, run, owner): (&AgentId, &RunId, UserId),
        (source, call): (&'static str, u64),
    ) -> Self {
        let Assignment { revision, lineage, topic, captured, .. } = assignment.clone();
        let envoy = Envoy {
            server: inbox.runner.clone(),
            sender: sender(&bot.name, agent.clone(), run.clone(), owner, &lineage),
            bot,
            captured,
            tool: None,
            topic,
            keys: Keys::of(format!("{run} {source} {call}")),
        };
        let (session, run) = (Some(agent.clone()), Some(run.clone()));
        Self { session, run, ..Self::new(inbox, envoy, revision, lineage, source) }
    }

    pub(super) fn of_tool(inbox: &Inbox, caller: ToolCaller) -> Self {
        let ToolCaller { bot, assignment, agent, run, owner, serial, tool, log, .. } = caller;
        let place = (&agent, &run, owner);
        let mut scope = Self::of_run(inbox, Arc::new(bot), &assignment, place, ("tool", serial));
        (scope.envoy.tool, scope.log) = (Some(tool), Some(log));
        scope
    }

    /// For a tool that this code calls.
    pub(super) fn child(&self, call: &Value) -> Self {
        let Envoy { server, bot, sender, captured, tool, topic, keys } = &self.envoy;
        let envoy = Envoy {
            server: server.clone(),
            bot: Arc::clone(bot),
            sender: sender.clone(),
            captured: *captured,
            tool: tool.clone(),
            topic: topic.clone(),
            keys: Keys::of(keys.next(call)),
        };
        Self {
            session: self.session.clone(),
            run: self.run.clone(),
            activity: self.activity.clone(),
            log: self.log.clone(),
            outage: self.outage.clone(),
            ..Self::new(&self.inbox, envoy, self.revision, self.lineage.clone(), "tool")
        }
    }

    fn new(
        inbox: &Inbox,
        envoy: Envoy,
        revision: u32,
        lineage: Lineage,
        source: &'static str,
    ) -> Self {
        let (session, run, activity, log, outage, end) = Default::default();
        Self {
            inbox: inbox.clone(),
            envoy,
            revision,
            lineage,
            source,
            session,
            run,
            activity,
            log,
            outage,
            end,
        }
    }

    pub(super) fn descend_from(&mut self, lineage: Lineage) {
        if let Some(origin) = &mut self.envoy.sender.origin {
            origin.lineage = lineage.clone();
        }
        self.lineage = lineage;
    }

    /// Takes on the session's topic, and is captured if its last turn was.
    pub(super) async fn enter(&mut self, session: &AgentId) -> Result<(), StoreError> {
        let latest = self.own_session(session).await?;
        if let Some(assignment) = self.store().run(&latest).await?.options.assignment {
            self.envoy.captured |= assignment.captured;
            self.envoy.topic = assignment.topic;
        }
        self.envoy.sender.agent_id = session.clone();
        self.session = Some(session.clone());
        Ok(())
    }

    /// Its latest turn. Another bot's session looks like none at all.
    pub(super) async fn own_session(&self, id: &AgentId) -> Result<RunId, StoreError> {
        let agent = self.store().agent(id).await?;
        let is_own = agent.cloud.is_some_and(|it| {
            it.bot.as_ref() == Some(&self.bot().name) && it.owner == self.envoy.sender.owner
        });
        is_own.then_some(agent.latest_run_id).ok_or_else(|| StoreError::NoSuchAgent(id.to_string()))
    }

    /// `None` for the stand-in that a tool is given outside any session.
    pub(super) async fn real_session(
        &self,
        id: Option<AgentId>,
    ) -> Result<Option<AgentId>, StoreError> {
        let Some(id) = id.filter(AgentId::is_cloud) else { return Ok(None) };
        self.own_session(&id).await.map(|_| Some(id))
    }

    pub(super) fn ending(&self) -> Ending {
        let (sender, receiver) = oneshot::channel();
        *lock(&self.end) = Some(sender);
        Ending(receiver, self.outage.clone())
    }

    /// Nobody has said what a handler or a hook does, so a captured one gets no secrets or network.
    pub(super) async fn host(&self) -> Result<Arc<Host>, HostError> {
        self.host_with(if self.envoy.captured {
            Confinement::Isolated
        } else {
            Confinement::Declared
        })
        .await
    }

    pub(super) async fn host_with(&self, confinement: Confinement) -> Result<Arc<Host>, HostError> {
        self.stand_by().await?;
        self.envoy.server.host_of(&self.bot().name, self.revision, confinement).await
    }

    /// Waits while the store is away, and fails if another process has taken this work over.
    async fn stand_by(&self) -> Result<(), StoreError> {
        outlast(|| self.store().check_fence()).await
    }

    pub(super) fn bot(&self) -> &Bot {
        &self.envoy.bot
    }

    pub(super) fn store(&self) -> &Store {
        self.inbox.store()
    }

    /// Whether it is captured beside live work, which it must not touch. All that a trial's server
    /// holds is thrown away.
    pub(super) fn is_rehearsal(&self) -> bool {
        self.envoy.captured && !self.inbox.mode.is_trial()
    }

    /// Keeps a rehearsal's names apart from the live ones.
    pub(super) fn own_name(&self, name: &str) -> String {
        match self.is_rehearsal() {
            true => format!("scratch {} {name}", self.envoy.sender.agent_id),
            false => format!("live {name}"),
        }
    }

    async fn answer(&self, method: &str, params: Value) -> Reply {
        #[derive(Deserialize)]
        struct SlackCall {
            method: String,
            args: Map<String, Value>,
        }
        self.stand_by().await?;
        match method.split_once('.').unwrap_or_default() {
            ("kv", action) => self.kv(action, params).await,
            ("files", action) => self.files(action, parse(params)?).await,
            ("artifacts", "tag") => self.tag_artifact(parse(params)?).await,
            ("artifacts", "list") => self.list_artifacts(parse(params)?).await,
            ("pull", "call") => Ok(self.envoy.pull(parse(params)?).await?),
            (forge, "request") => {
                let Answer { status, link, data } =
                    self.envoy.request(forge, parse(params)?).await?;
                let headers = link.map_or_else(|| json!({}), |link| json!({"link": link}));
                Ok(json!({"status": status, "headers": headers, "data": data}))
            }
            ("slack", "call") => {
                let SlackCall { method, args } = parse(params)?;
                Ok(self.envoy.slack(&method, args).await?)
            }
            ("mcp", _) => self.mcp(method, params).await,
            ("reminders", action) => self.reminders(action, params).await,
            ("session", "send") => self.send(parse(params)?).await,
            ("session", "get") => self.get_session(parse(params)?).await,
            ("session", "steer") => self.steer(parse(params)?).await,
            ("session", "wait") => self.wait(parse(params)?).await,
            ("tool", "call") => self.call_tool(parse(params)?).await,
            _ => Err(unknown(method)),
        }
    }
}

#[async_trait]
impl Callbacks for Scope {
    async fn call(&self, method: &str, params: Value) -> Result<Value, Failure> {
        if method == "scope.end" {
            let failure = Option::deserialize(&params["error"]).unwrap_or_default();
            let _ = lock(&self.end).take().map(|end| end.send(failure));
            return Ok(Value::Null);
        }
        if lock(&self.end).as_ref().is_some_and(oneshot::Sender::is_closed) {
            return Err(Failure::new("this handler's time is up").with_code("cancelled"));
        }
        self.answer(method, params)
            .await
            .inspect_err(|it| self.outage.note(it))
            .map_err(Failure::from)
    }
}

impl Ending {
    pub(super) async fn within(self, limit: Duration) -> End {
        match tokio::time::timeout(limit, self.0).await {
            Ok(Ok(failure)) => match self.1.hitch().filter(|_| failure.is_some()) {
                Some(hitch) => End::Thwarted(hitch),
                None => End::Announced(failure),
            },
            Ok(Err(_)) => End::Silent,
            Err(_) => End::Overdue,
        }
    }
}

fn sender(bot: &str, agent_id: AgentId, run_id: RunId, owner: UserId, lineage: &Lineage) -> Sender {
    let origin = Origin { bot: bot.to_owned(), lineage: lineage.clone(), run_id: run_id.clone() };
    Sender { run_id, agent_id, owner, origin: Some(origin) }
}
