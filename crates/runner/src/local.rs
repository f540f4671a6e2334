//! A run in a folder of this machine, from the request to its last event.

use std::sync::Arc;
use std::time::Instant;

use drover_agent::{CustomTool, Ending, Latitude, Log, Logins, Person};
use drover_config::{Inline, Settings};
use drover_protocol::{EventBody, Outcome, RunOptions, Source};
use tokio_util::sync::CancellationToken;

use crate::attempt::{Attempt, unenforced, warning};
use crate::budget::Budget;
use crate::claim::Claim;
use crate::connections::Connections;
use crate::isolation::Isolation;
use crate::log::RunLog;
use crate::mcp::Mcp;
use crate::opening::{Opening, real_folder};
use crate::settings::load_with;
use crate::{Attendant, RunError, RunReport, RunRequest, Runner, Target};

impl Runner {
    /// Finds what would keep `request` from starting, and returns the name of its model.
    pub async fn vet(&self, request: &RunRequest) -> Result<String, RunError> {
        request.check_tools()?;
        let (home, config, mut options) = (self.home(), self.config(), request.options.clone());
        let path = match &request.target {
            Target::New { workspace, .. } => workspace.clone(),
            Target::Existing(id) => {
                let agent = self.store().agent(id).await?;
                if agent.cloud.is_some() {
                    return Err(RunError::OnServer(agent.id));
                }
                options.model.get_or_insert(agent.model);
                agent.workspace
            }
        };
        let workspace = real_folder(&path).map_err(|cause| RunError::Workspace { path, cause })?;
        let main = self.catalogue.main(config, &options, &[], request.model.clone())?;
        let (inline, nobody) = (&request.inline, &Attendant::default());
        let settings = load_with(home, config, &workspace, inline, request.trust, nobody).await?;
        settings.permissions().run_mode(options.run_mode)?;
        Ok(main.model.info().name.clone())
    }

    /// With a `pool`, the run shares that budget with others.
    pub(crate) async fn run_from(
        &self,
        pool: Option<Arc<Budget>>,
        request: RunRequest,
        attendant: Attendant,
    ) -> Result<RunReport, RunError> {
        let began = Instant::now();
        let (home, config, store) = (self.home(), self.config(), self.store());
        request.check_tools()?;
        let RunRequest {
            target,
            prompt,
            options,
            trust,
            model,
            name,
            inline,
            custom_tools,
            hidden,
        } = request;
        let agent_id = target.id().clone();
        let _claim = Claim::take(home, &agent_id).await?;
        let opening = Opening::prepare(store, target, prompt, options).await?;
        let _hold = crate::worktree::hold(home, config, &opening.workspace).await?;
        let options = opening.options.clone();
        let RunOptions { mode, force, limits, run_mode, .. } = options;

        let settings =
            load_with(home, config, &opening.workspace, &inline, trust, &attendant).await?;
        let settings = Arc::new(settings);
        let run_mode = settings.permissions().run_mode(run_mode)?;
        let prompt = opening.prompt.as_deref().unwrap_or_default();
        let main = self.catalogue.main(config, &options, prompt, model)?;
        let (models, of_models) = self.catalogue.around(main, config, &settings, run_mode)?;
        let isolation = Isolation {
            home,
            config,
            settings: &settings,
            agent: &agent_id,
            run_mode,
            mode,
            hidden,
        };
        let connections = Connections::default();
        let warming = async { Ok(store.warm_up().await?) };
        let (sandboxes, of_sandbox) = isolation.start_beside(&connections, warming).await?;

        let sandbox = sandboxes.agent().level();
        let started = EventBody::RunStarted {
            model: models.main.info().name.clone(),
            workspace: opening.workspace.to_string_lossy().into_owned(),
            run_mode,
            sandbox,
        };
        let warnings =
            [of_sandbox, unenforced(&settings, sandbox, options.source), of_models].concat();
        let events = [started].into_iter().chain(warnings.into_iter().map(warning)).collect();
        let budget = Arc::new(Budget::new(limits, opening.spent()).drawing_on(pool));
        let (lease, events, conversation) = opening.store(store, name, events).await?;
        let log = Arc::new(RunLog::new(store.clone(), lease, attendant.watch));
        log.announce(events);

        // A benchmark's answers lie outside.
        let may_leave_sandbox = options.source != Source::Bench;
        let attempt = Attempt {
            log: Arc::clone(&log),
            conversation,
            options,
            run_mode,
            latitude: Latitude { force, asks_about_unlisted: true, may_leave_sandbox },
            briefing: String::new(),
            mcp: Mcp::new(Logins::new(home.data_dir()), &settings).with_custom(custom_tools),
            granted: granted(&settings, attendant.approver.is_some()),
            sources: Vec::new(),
            named: Vec::new(),
            listing: None,
            person: Person::new(attendant.approver, Arc::clone(&settings)),
            settings,
            models,
            sandboxes,
            connections,
            budget: budget.clone(),
            steering: attendant.steering,
            cancel: attendant.cancel,
            suspend: CancellationToken::new(),
        };
        let (ending, mut events) = attempt.work().await.map_err(RunError::Log)?;
        // Nothing here has an inbox or a reason to suspend.
        let outcome =
            if let Ending::Ended(outcome) = ending { outcome } else { Outcome::Cancelled };
        events.push(EventBody::RunEnded { outcome: outcome.clone() });
        log.append(None, events).await.map_err(RunError::Log)?;
        Ok(RunReport {
            agent_id,
            run_id: log.lease.run_id.clone(),
            outcome,
            spend: budget.spent(),
            duration: began.elapsed(),
            model_time: log.model_time(),
        })
    }
}

/// A program that hands a run its tools has approved them, unless it can put questions to a person.
fn granted(settings: &Settings, can_ask: bool) -> Vec<String> {
    let servers = settings.mcp_servers();
    let inline = servers.iter().filter(|it| Inline::brought(it)).map(|it| it.name.as_str());
    let is_unclaimed = servers.iter().all(|server| server.name != CustomTool::SERVER);
    let own = inline.chain(is_unclaimed.then_some(CustomTool::SERVER));
    own.filter(|_| !can_ask).map(str::to_owned).collect()
}
