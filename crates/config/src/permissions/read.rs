//! Reads `permissions.json`, `cli.json` and `cli-config.json`. Each may hold the others' keys, as
//! people mix them up and a denial must not be lost for that.

use drover_protocol::{RunMode, counted};

use super::pattern::{Kind, Pattern};
use crate::WarningKind::NotEnforced;
use crate::json::{Node, Object};
use crate::layers::Rank;
use crate::verdict::{Entry, Side};
use crate::{ConfigError, Origin};

const MODES: [(&str, RunMode); 4] = [
    ("allowlist", RunMode::Allowlist),
    ("auto-review", RunMode::AutoReview),
    ("unrestricted", RunMode::Everything),
    ("everything", RunMode::Everything),
];

#[derive(Clone, Debug)]
pub(crate) struct PermissionFile {
    pub(super) rank: Rank,
    pub(super) mode: Option<Entry<RunMode>>,
    pub(super) allow: Vec<AllowList>,
    pub(super) deny: Vec<Entry<Pattern>>,
    pub(super) allow_instructions: Option<(Origin, Vec<Entry<()>>)>,
    pub(super) block_instructions: Vec<Entry<()>>,
}

#[derive(Clone, Debug)]
pub(super) struct AllowList {
    pub origin: Origin,
    /// What it is the list for, even when it is empty.
    pub kinds: &'static [Kind],
    pub entries: Vec<Entry<Pattern>>,
}

impl PermissionFile {
    pub(crate) fn read(root: &mut Object<'_>) -> Result<Self, ConfigError> {
        let mut file = Self {
            rank: root.node.place().rank,
            mode: None,
            allow: Vec::new(),
            deny: Vec::new(),
            allow_instructions: None,
            block_instructions: Vec::new(),
        };
        file.allow(root.take("terminalAllowlist"), &[Kind::Shell], |node, text| {
            let wrapped = text.starts_with("Shell(");
            if wrapped {
                token(node, text)
            } else {
                Pattern::shell(text).inspect(|pattern| warn_of_operator(node, pattern)).map(Some)
            }
        })?;
        file.allow(root.take("mcpAllowlist"), &[Kind::Mcp], |_, text| {
            Pattern::mcp(text).map(Some)
        })?;
        if let Some(mut lists) = root.object("permissions")? {
            file.allow(lists.take("allow"), &[Kind::Shell, Kind::Mcp, Kind::Other], token)?;
            if let Some(deny) = lists.take("deny") {
                file.deny = deny.entries(Side::Deny, token)?;
            }
            lists.unsupported("ask", "use `deny`, or a hook that answers `ask`");
            lists.finish();
        }
        if let Some(mut auto_run) = root.object("autoRun")? {
            let prose = |list: Node<'_>, side| list.entries(side, |_, _| Ok(Some(())));
            if let Some(list) = auto_run.take("allow_instructions") {
                file.allow_instructions = Some((list.origin(""), prose(list, Side::Allow)?));
            }
            if let Some(list) = auto_run.take("block_instructions") {
                file.block_instructions = prose(list, Side::Deny)?;
            }
            auto_run
                .unsupported("instructions", "use `block_instructions` or `allow_instructions`");
            auto_run.finish();
        }
        if file.rank == Rank::Repository {
            root.unsupported("approvalMode", "only the user and the team choose the run mode");
        } else {
            file.mode = root.choice("approvalMode", &MODES)?;
        }
        root.pass_over(&["editor"]);
        Ok(file)
    }

    fn allow(
        &mut self,
        list: Option<Node<'_>>,
        kinds: &'static [Kind],
        parse: impl Fn(&Node<'_>, &str) -> Result<Option<Pattern>, &'static str>,
    ) -> Result<(), ConfigError> {
        if let Some(list) = list {
            let origin = list.origin("");
            self.allow.push(AllowList {
                origin,
                kinds,
                entries: list.entries(Side::Allow, parse)?,
            });
        }
        Ok(())
    }

    pub(crate) fn summary(&self) -> String {
        let allowed = self.allow.iter().map(|list| list.entries.len()).sum();
        let mut parts = vec![counted(allowed, "allow rule"), counted(self.deny.len(), "deny rule")];
        let instructions =
            self.allow_instructions.iter().map(|(_, list)| list.len()).sum::<usize>()
                + self.block_instructions.len();
        parts.extend((instructions > 0).then(|| counted(instructions, "Auto-review instruction")));
        parts.extend(self.mode.iter().map(|mode| format!("run mode {}", mode.origin.text)));
        parts.join(", ")
    }
}

fn token(node: &Node<'_>, text: &str) -> Result<Option<Pattern>, &'static str> {
    let pattern = Pattern::parse(text, node.place())?;
    if pattern.is_none() {
        let forms = "Shell(...), Read(...), Write(...), WebFetch(...) or Mcp(...)";
        node.warn(NotEnforced, format!("`{text}` has no effect; write {forms}"));
    }
    Ok(pattern.inspect(|pattern| warn_of_operator(node, pattern)))
}

fn warn_of_operator(node: &Node<'_>, pattern: &Pattern) {
    if matches!(pattern, Pattern::Shell(command) if command.has_operator()) {
        let message = "never matches a pipe, list or redirection; give each command its own entry";
        node.warn(NotEnforced, message);
    }
}
