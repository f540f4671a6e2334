//! Which tools a run offers, from the lists in its options.

use std::fmt;

use crate::RunOptions;

pub const BUILTIN_TOOLS: &[&str] = &[
    "shell",
    "job",
    "read",
    "ls",
    "grep",
    "glob",
    "web_fetch",
    "todo",
    "skill",
    "edit",
    "apply_patch",
    "write",
    "delete",
    "task",
    "browser",
    "computer",
];

/// Stands for the tools of all MCP servers, and a caller's own.
const MCP: &str = "mcp";

/// Cursor's names, as [`fold`] leaves them.
const SYNONYMS: &[(&str, &str)] = &[
    ("runterminalcmd", "shell"),
    ("await", "job"),
    ("readfile", "read"),
    ("listdir", "ls"),
    ("fetch", "web_fetch"),
    ("updatetodos", "todo"),
    ("todowrite", "todo"),
    ("editfile", "edit"),
    ("strreplace", "edit"),
    ("deletefile", "delete"),
    ("computeruse", "computer"),
    ("recordscreen", "computer"),
    (MCP, MCP),
];

/// Cursor's tools that Drover lacks. A list may name them, which neither adds nor removes a tool.
const ABSENT: &[&str] = &[
    "applyagentdiff",
    "askquestion",
    "createplan",
    "generateimage",
    "listmcpresources",
    "readlints",
    "readmcpresource",
    "readtodos",
    "semsearch",
    "switchmode",
    "websearch",
    "writeshellstdin",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownTool(pub String);

/// `is_other` says which further tools the run has. A server's are known only once it has started.
pub fn check_tool_names<'a>(
    names: impl IntoIterator<Item = &'a String>,
    is_other: impl Fn(&str) -> bool,
) -> Result<(), UnknownTool> {
    let is_known = |name: &str| {
        builtin(name).is_some()
            || ABSENT.contains(&fold(name).as_str())
            || name.contains("__")
            || is_other(name)
    };
    names.into_iter().find(|name| !is_known(name)).cloned().map(UnknownTool).map_or(Ok(()), Err)
}

/// Whether one of `names` stands for `tool`, or for work that `tool` can do.
pub fn covers_tool(names: &[String], tool: &str) -> bool {
    let barring = RunOptions { disallowed_tools: names.to_vec(), ..RunOptions::default() };
    names.iter().any(|name| name == tool)
        || !barring.offers_builtin(tool)
        || tool.contains("__") && !barring.offers_mcp(tool)
}

impl RunOptions {
    pub fn tool_names(&self) -> impl Iterator<Item = &String> {
        self.tools.iter().flatten().chain(&self.disallowed_tools)
    }

    /// Whether `tools` has this built-in tool by its own name.
    pub fn names_tool(&self, tool: &str) -> bool {
        self.tools.as_deref().is_some_and(|names| has(names, &[tool]))
    }

    /// A tool is barred together with those that could do its work.
    pub fn offers_builtin(&self, tool: &str) -> bool {
        let (allowing, barring): (&[&str], &[&str]) = match tool {
            "job" => (&["job", "shell"], &["job", "shell"]),
            "edit" => (&["edit", "apply_patch"], &["edit"]),
            "write" => (&["write"], &["write", "edit"]),
            "browser" | "computer" => (&[tool], &[tool, "web_fetch"]),
            "apply_patch" => {
                let parts = ["edit", "write", "delete"];
                let has_parts = parts.iter().all(|part| self.offers_builtin(part));
                return (has_parts || self.names_tool(tool))
                    && !has(&self.disallowed_tools, &[tool, "edit", "write", "delete"]);
            }
            _ => (&[tool], &[tool]),
        };
        self.tools.as_deref().is_none_or(|names| has(names, allowing))
            && !has(&self.disallowed_tools, barring)
    }

    /// For the tool of an MCP server or of the caller. A bot lists its servers apart from `tools`.
    pub fn offers_mcp(&self, tool: &str) -> bool {
        let covers = |names: &[String]| has(names, &[MCP]) || names.iter().any(|it| it == tool);
        (self.assignment.is_some() || self.tools.as_deref().is_none_or(covers))
            && !covers(&self.disallowed_tools)
    }
}

fn has(names: &[String], tools: &[&str]) -> bool {
    names.iter().filter_map(|name| builtin(name)).any(|name| tools.contains(&name))
}

fn builtin(name: &str) -> Option<&'static str> {
    let folded = fold(name);
    let own = BUILTIN_TOOLS.iter().find(|tool| fold(tool) == folded);
    own.or_else(|| SYNONYMS.iter().find(|(theirs, _)| *theirs == folded).map(|it| &it.1)).copied()
}

/// Cursor writes `webFetch`, `WebFetch` and `web_fetch_tool_call`.
fn fold(name: &str) -> String {
    name.strip_suffix("_tool_call").unwrap_or(name).replace('_', "").to_ascii_lowercase()
}

impl UnknownTool {
    pub fn help(&self) -> Option<String> {
        let names = BUILTIN_TOOLS.join(", ");
        Some(format!("Use one of {names}; `mcp` for all MCP tools; or `SERVER__TOOL` for one."))
    }
}

impl fmt::Display for UnknownTool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "there is no tool called {:?}", self.0)
    }
}

impl std::error::Error for UnknownTool {}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(tools: Option<&[&str]>, disallowed: &[&str]) -> RunOptions {
        let own = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
        RunOptions {
            tools: tools.map(own),
            disallowed_tools: own(disallowed),
            ..Default::default()
        }
    }

    fn offered(tools: Option<&[&str]>, disallowed: &[&str]) -> Vec<&'static str> {
        let options = options(tools, disallowed);
        BUILTIN_TOOLS.iter().copied().filter(|tool| options.offers_builtin(tool)).collect()
    }

    #[test]
    fn cursors_names_choose_our_tools() {
        let names = ["Shell", "read_file", "webFetch", "update_todos_tool_call", "semSearch"];
        assert_eq!(offered(Some(&names), &[]), ["shell", "job", "read", "web_fetch", "todo"]);
        assert_eq!(offered(Some(&[]), &[]), [""; 0]);
    }

    #[test]
    fn no_tool_does_the_work_of_a_barred_one() {
        let changing = ["edit", "apply_patch", "write", "delete"];
        assert_eq!(offered(Some(&changing), &["edit"]), ["delete"]);
        assert_eq!(offered(Some(&changing), &["delete"]), ["edit", "write"]);
        assert_eq!(offered(Some(&["edit"]), &[]), ["edit"]);
    }

    #[test]
    fn an_allowlist_leaves_out_the_servers_that_it_does_not_name() {
        assert!(!options(Some(&["read"]), &[]).offers_mcp("db__query"));
        assert!(options(Some(&["db__query"]), &[]).offers_mcp("db__query"));
        assert!(options(Some(&["mcp"]), &["db__drop"]).offers_mcp("db__query"));
        assert!(!options(Some(&["mcp"]), &["db__drop"]).offers_mcp("db__drop"));
        assert!(!options(None, &["mcp"]).offers_mcp("db__query"));
    }

    #[test]
    fn a_misspelt_name_is_an_error() {
        let options = options(Some(&["readLints", "db__query", "lookup"]), &["shel"]);
        let checked = check_tool_names(options.tool_names(), |name| name == "lookup");
        assert_eq!(checked, Err(UnknownTool("shel".to_owned())));
    }
}
