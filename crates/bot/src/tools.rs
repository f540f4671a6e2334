//! The tools that only a bot has, and which of them one bot gets.

use std::collections::BTreeSet;

use drover_protocol::{BUILTIN_TOOLS, check_tool_names};

use crate::problems::suggest;
use crate::{Bot, Lack, Problems};

/// Each with what it lets a bot do.
pub const PURPOSES: [(&str, &str); 13] = [
    ("comment_on_pr", "comment on a pull request or an issue"),
    ("review_pr", "post a review with inline comments"),
    ("dismiss_review", "dismiss a review; needs allow_approvals"),
    ("request_reviewers", "ask people for a review"),
    ("create_pr", "push its changes and open a pull request"),
    ("push_to_pr", "push to the branch of the pull request that woke it"),
    ("read_pr", "read a pull request's diff, threads and CI logs"),
    ("send_to_slack", "post in its `channels`"),
    ("read_slack", "read its `channels`"),
    ("read_issue", "read an issue or incident of a tracker"),
    ("comment_on_issue", "comment on an issue or incident of a tracker"),
    ("update_issue", "change its status, assignee, priority or labels"),
    ("memory", "keep notes from one run to the next"),
];

/// Built-in tools that a bot has only where their programs are, unless it asks for them by name.
const OPTIONAL: [&str; 2] = ["browser", "computer"];

pub const BOT_TOOLS: [&str; PURPOSES.len()] = {
    let (mut names, mut index) = ([""; PURPOSES.len()], 0);
    while index < names.len() {
        names[index] = PURPOSES[index].0;
        index += 1;
    }
    names
};

impl Bot {
    /// Those of [`BOT_TOOLS`] that it has, by name or by default.
    pub fn tools(&self) -> BTreeSet<&'static str> {
        let spec = &self.spec;
        let is_in = |list: &[String], tool: &str| list.iter().any(|name| name == tool);
        let has_repository = !spec.repos.is_empty() || spec.environment.is_some();
        let is_default = |tool: &str| match tool {
            "memory" => true,
            "read_pr" => has_repository,
            // A reviewer pushes nothing.
            "create_pr" => has_repository && !is_in(&spec.extra_tools, "review_pr"),
            "read_issue" => self.trackers().next().is_some(),
            "read_slack" => is_in(&spec.extra_tools, "send_to_slack"),
            _ => false,
        };
        let granted =
            BOT_TOOLS.into_iter().filter(|it| is_default(it) || is_in(&spec.extra_tools, it));
        granted.filter(|tool| !is_in(&spec.disallowed_tools, tool)).collect()
    }

    pub(crate) fn check_tools(&self, problems: &mut Problems) {
        let spec = &self.spec;
        let lists = [
            ("tools", spec.tools.as_deref().unwrap_or_default()),
            ("extra_tools", &spec.extra_tools),
            ("disallowed_tools", &spec.disallowed_tools),
            ("require", &spec.require),
            ("ask", &spec.ask),
        ];
        for (key, names) in lists {
            for (index, name) in names.iter().enumerate() {
                let field = format!("{key}[{index}]");
                if let Some(help) = self.help_if_unknown(key, name) {
                    let message = format!("there is no tool {name:?}");
                    problems.add_lack(Lack::Tool(name.clone()), field, message, help);
                } else if let Some((message, help)) = self.tool_fault(key, name) {
                    problems.add(field, message, &help);
                }
            }
        }
    }

    fn help_if_unknown(&self, key: &str, name: &String) -> Option<String> {
        let is_own = |name: &str| self.manifest.tool(name).is_some();
        if BOT_TOOLS.contains(&name.as_str()) || check_tool_names([name], is_own).is_ok() {
            return None;
        }
        let own = self.manifest.tools.iter().map(|tool| tool.origin.name.as_str());
        let known: Vec<&str> = match key {
            "tools" => BUILTIN_TOOLS.to_vec(),
            "extra_tools" => [&BOT_TOOLS[..], &OPTIONAL].concat(),
            _ => BOT_TOOLS.iter().chain(BUILTIN_TOOLS).copied().chain(own).collect(),
        };
        Some(suggest(name, known))
    }

    fn tool_fault(&self, key: &str, name: &String) -> Option<(String, String)> {
        let spec = &self.spec;
        let is_for_bots = BOT_TOOLS.contains(&name.as_str());
        let is_left_out = BUILTIN_TOOLS.contains(&name.as_str())
            && !spec.extra_tools.contains(name)
            && spec.tools.as_ref().is_some_and(|tools| !tools.contains(name));
        let (fault, help) = match key {
            "tools" if is_for_bots => ("is not a built-in tool", "Move it to `extra_tools`."),
            "extra_tools" if !is_for_bots && !OPTIONAL.contains(&name.as_str()) => {
                ("is not an extra tool", "Remove it: a bot has it anyway.")
            }
            "extra_tools" | "require" if spec.disallowed_tools.contains(name) => {
                ("is in `disallowed_tools` too", "Remove it from one of them.")
            }
            "extra_tools" if name == "dismiss_review" && !spec.allow_approvals => {
                ("needs approvals switched on", "Add `allow_approvals = true`.")
            }
            "require" | "ask" if is_for_bots && !self.tools().contains(name.as_str()) => {
                ("is not one of this bot's tools", "Add it to `extra_tools`.")
            }
            "require" if is_left_out => ("is not one of this bot's tools", "Add it to `tools`."),
            _ => return None,
        };
        Some((format!("`{name}` {fault}"), help.to_owned()))
    }
}
