//! Connects every model that a run may call, before it starts.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use drover_agent::Models;
use drover_config::{Config, EditTool, HookAction, ModelEntry, Settings};
use drover_model::{Model, ModelError, connect};
use drover_protocol::{Part, RunMode, RunOptions, Source};

use crate::RunError;
use crate::lock;

/// The models that have been connected, so that runs share connections and certificates.
#[derive(Default)]
pub(crate) struct Catalogue {
    kept: Mutex<BTreeMap<String, Arc<dyn Model>>>,
    pub(crate) source: Option<Arc<ModelSource>>,
}

/// Gives the model for an entry, in the place of [`drover_model::connect`].
pub type ModelSource = dyn Fn(ModelEntry) -> Result<Arc<dyn Model>, ModelError> + Send + Sync;

/// A run's own model.
pub(crate) struct Main {
    pub(crate) model: Arc<dyn Model>,
    edit_tool: EditTool,
    needs_price: bool,
}

impl Catalogue {
    /// Any name is accepted for some providers, and callers choose the names.
    const MAX_KEPT: usize = 64;

    pub(crate) fn main(
        &self,
        config: &Config,
        options: &RunOptions,
        prompt: &[Part],
        given: Option<Arc<dyn Model>>,
    ) -> Result<Main, RunError> {
        let (model, edit_tool) = match given {
            Some(model) => (model, EditTool::default()),
            None => self.connect(config, options.model.as_deref())?,
        };
        // Scores can be compared only if every model had the same tools.
        let is_compared = matches!(options.source, Source::Sdk | Source::Bench | Source::Eval);
        let edit_tool = if is_compared && !options.tuned { EditTool::default() } else { edit_tool };
        if !model.info().images && prompt.iter().any(|part| matches!(part, Part::Image(_))) {
            return Err(RunError::NoImages(model.info().name.clone()));
        }
        let needs_price = options.limits.max_cost_usd.is_some();
        Ok(Main { model: priced(model, needs_price)?, edit_tool, needs_price })
    }

    /// Also returns warnings, for models that files name and this machine does not have.
    pub(crate) fn around(
        &self,
        Main { model: main, edit_tool, needs_price }: Main,
        config: &Config,
        settings: &Settings,
        run_mode: RunMode,
    ) -> Result<(Models, Vec<String>), RunError> {
        let by_name = |name: &str| priced(self.connect(config, Some(name))?.0, needs_price);
        let prompt_hooks = settings.hooks().iter().filter_map(|hook| match &hook.action {
            HookAction::Prompt { model, .. } => Some((model.as_deref(), &hook.origin.file)),
            HookAction::Command(_) => None,
        });
        let judges = run_mode == RunMode::AutoReview || prompt_hooks.clone().next().is_some();
        let classifier = match config.classifier_model().filter(|_| judges) {
            Some(name) => by_name(name)?,
            None => Arc::clone(&main),
        };

        let subagents =
            settings.guidance().subagents().iter().map(|it| (it.model.as_deref(), &it.file));
        let (mut named, mut warnings) = (BTreeMap::new(), Vec::new());
        for (name, file) in prompt_hooks.chain(subagents) {
            let Some(name) = name.filter(|name| !named.contains_key(*name)) else { continue };
            match by_name(name) {
                Ok(model) => drop(named.insert(name.to_owned(), model)),
                // It only asks for a quick model, if there is an alias of that name.
                Err(_) if name == "fast" => {}
                Err(error) => warnings.push(format!(
                    "{}: the run's own model stands in for `{name}`: {error}",
                    file.display()
                )),
            }
        }
        Ok((Models { main, edit_tool, classifier, named }, warnings))
    }

    fn connect(
        &self,
        config: &Config,
        name: Option<&str>,
    ) -> Result<(Arc<dyn Model>, EditTool), RunError> {
        let entry = config.model(name)?;
        if let Some(source) = &self.source {
            // A recording must not depend on the settings of whoever made it.
            return Ok((source(entry)?, EditTool::default()));
        }
        let (name, edit_tool) = (entry.name(), entry.settings.edit_tool);
        let mut kept = lock(&self.kept);
        if let Some(model) = kept.get(&name) {
            return Ok((Arc::clone(model), edit_tool));
        }
        let model = connect(entry)?;
        if kept.len() < Self::MAX_KEPT {
            kept.insert(name, Arc::clone(&model));
        }
        Ok((model, edit_tool))
    }
}

fn priced(model: Arc<dyn Model>, needs_price: bool) -> Result<Arc<dyn Model>, RunError> {
    if needs_price && model.info().price.is_none() {
        return Err(RunError::Unpriced(model.info().name.clone()));
    }
    Ok(model)
}
