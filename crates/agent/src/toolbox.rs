//! The tools that an agent can call, and those of them that the model is shown.

use std::sync::{Arc, Mutex};

use drover_model::estimate_text_tokens;
use drover_protocol::ToolSpec;

use crate::tools::{LoadTools, builtin_tools, facility_tools};
use crate::{Agent, Tool, lock};

/// Above either of these, outside tools are shown by name only until the model loads them.
const MAX_SHOWN: usize = 40;
const MAX_SHOWN_TOKENS: u64 = 10_000;

type Tools = Arc<[Arc<dyn Tool>]>;

pub(crate) struct Toolbox {
    pub(crate) offered: Vec<ToolSpec>,
    /// What `offered` adds to a request.
    pub(crate) tokens: u64,
    callable: Vec<(String, Arc<dyn Tool>)>,
    outside: Vec<Tools>,
    loaded: Vec<String>,
}

/// The latest toolbox. It stays byte for byte the same until a tool comes or goes.
#[derive(Default)]
pub(crate) struct Shelf(Mutex<Option<Arc<Toolbox>>>);

impl Agent {
    pub(crate) fn toolbox(&self) -> Arc<Toolbox> {
        let sources = self.harness.sources.iter().chain(&self.harness.servers);
        let outside: Vec<_> = sources.map(|source| source.tools()).collect();
        let loaded = self.journal.conversation().tally.loaded_tools.clone();
        let mut shelf = lock(&self.shelf.0);
        shelf.take_if(|toolbox| {
            let mut pairs = toolbox.outside.iter().zip(&outside);
            toolbox.loaded != loaded || pairs.any(|(old, new)| !Arc::ptr_eq(old, new))
        });
        Arc::clone(shelf.get_or_insert_with(|| Arc::new(Toolbox::fill(self, outside, loaded))))
    }
}

impl Toolbox {
    pub(crate) fn get(&self, name: &str) -> Option<&dyn Tool> {
        self.callable.iter().find(|(other, _)| other == name).map(|(_, tool)| &**tool)
    }

    fn fill(agent: &Agent, outside: Vec<Tools>, loaded: Vec<String>) -> Self {
        let mut toolbox =
            Self { offered: Vec::new(), tokens: 0, callable: Vec::new(), outside, loaded };
        for tool in builtin_tools(agent).into_iter().chain(facility_tools(agent, true)) {
            toolbox.offer(tool);
        }

        let options = &agent.harness.options;
        let usable = |sources: &[Tools]| {
            let tools = sources.iter().flat_map(|tools| tools.iter().cloned());
            tools.filter(|it| it.is_read_only() || !agent.read_only).collect::<Vec<_>>()
        };
        let (further, servers) = toolbox.outside.split_at(agent.harness.sources.len());
        let (mut further, mut outside) = (usable(further), usable(servers));
        further.retain(|tool| !options.disallowed_tools.contains(&tool.spec().name));
        further.into_iter().for_each(|tool| toolbox.offer(tool));

        outside.retain(|tool| options.offers_mcp(&tool.spec().name));
        let specs: Vec<_> = outside.iter().map(|tool| tool.spec()).collect();
        let mut on_request = facility_tools(agent, false);
        on_request.retain(|tool| toolbox.get(&tool.spec().name).is_none());
        if specs.len() <= MAX_SHOWN && tokens(&specs) <= MAX_SHOWN_TOKENS {
            outside.into_iter().for_each(|tool| toolbox.offer(tool));
        } else {
            on_request.extend(outside);
        }
        if !on_request.is_empty() {
            let specs: Vec<_> = on_request.iter().map(|tool| tool.spec()).collect();
            toolbox.offer(Arc::new(LoadTools(specs.clone())));
            let loaded = toolbox.loaded.iter();
            let loaded = loaded.filter_map(|name| specs.iter().find(|spec| spec.name == *name));
            toolbox.offered.extend(loaded.cloned());
            toolbox.callable.extend(specs.into_iter().map(|spec| spec.name).zip(on_request));
        }
        toolbox.tokens = tokens(&toolbox.offered);
        toolbox
    }

    /// The first tool of a name keeps it.
    fn offer(&mut self, tool: Arc<dyn Tool>) {
        let spec = tool.spec();
        if self.get(&spec.name).is_none() {
            self.callable.push((spec.name.clone(), tool));
            self.offered.push(spec);
        }
    }
}

fn tokens(specs: &[ToolSpec]) -> u64 {
    estimate_text_tokens(&serde_json::to_string(specs).unwrap_or_default())
}
