//! The built-in tools. Whatever touches files or runs commands does so inside the sandbox.

mod browser;
mod builtin;
mod change;
mod computer;
mod edit;
mod files;
mod html;
mod load_tools;
mod patch;
mod read;
mod replace;
mod screen;
mod search;
mod shell;
mod skill;
mod task;
mod todo;
mod web_fetch;

use std::sync::Arc;

use drover_computer::Facility;
use drover_config::EditTool;

pub use self::builtin::Builtin;
pub(crate) use self::load_tools::LoadTools;
pub(crate) use self::shell::Jobs;
pub(crate) use self::todo::list_todos;
use crate::subagents::MAX_DEPTH;
use crate::{Agent, Tool};

/// `browser` and `computer`: those that were asked for by name, or those that were not.
pub(crate) fn facility_tools(agent: &Agent, named: bool) -> Vec<Arc<dyn Tool>> {
    let provisions = agent.harness.provisions.iter();
    let provisions = provisions.filter(|it| it.is_named == named && !agent.read_only);
    let tools = provisions.map(|it| match it.facility {
        Facility::Browser => Arc::new(browser::Browser) as Arc<dyn Tool>,
        Facility::Desktop => Arc::new(computer::Desktop),
    });
    tools.collect()
}

pub(crate) fn builtin_tools(agent: &Agent) -> Vec<Arc<dyn Tool>> {
    let mut tools: Vec<Arc<dyn Tool>> = vec![
        Arc::new(shell::Shell),
        Arc::new(shell::JobControl),
        Arc::new(read::Read),
        Arc::new(search::Ls),
        Arc::new(search::Grep),
        Arc::new(search::Glob),
        Arc::new(web_fetch::WebFetch),
        Arc::new(todo::TodoList),
        Arc::new(skill::LoadSkill),
    ];
    let options = &agent.harness.options;
    if !agent.read_only {
        let patches = agent.harness.models.edit_tool == EditTool::ApplyPatch
            || options.names_tool("apply_patch") && !options.names_tool("edit");
        if patches && options.offers_builtin("apply_patch") {
            tools.push(Arc::new(patch::ApplyPatch));
        } else {
            tools.push(Arc::new(edit::Edit));
        }
        tools.push(Arc::new(files::Write));
        tools.push(Arc::new(files::Delete));
    }
    if agent.depth() < MAX_DEPTH {
        tools.push(Arc::new(task::Task::of(agent)));
    }
    if options.tools.is_some() || !options.disallowed_tools.is_empty() {
        tools.retain(|tool| options.offers_builtin(&tool.spec().name));
    }
    tools
}

/// For a tool that is only known by its name in a log. A subagent's calls count, not the one that
/// started it.
pub fn may_change_files(tool: &str) -> bool {
    let harmless = [
        read::Read::NAME,
        search::Ls::NAME,
        search::Grep::NAME,
        search::Glob::NAME,
        web_fetch::WebFetch::NAME,
        todo::TodoList::NAME,
        skill::LoadSkill::NAME,
        LoadTools::NAME,
        task::Task::NAME,
    ];
    !harmless.contains(&tool)
}
