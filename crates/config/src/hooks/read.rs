//! Reads `hooks.json` and Claude Code's settings. Either file may use either form.

use std::path::Path;
use std::time::Duration;

use drover_protocol::counted;
use fancy_regex::{Regex, RegexBuilder};

use super::{Dialect, Hook, HookAction, HookEvent, Subject};
use crate::ConfigError;
use crate::WarningKind::NotEnforced;
use crate::error::most_similar;
use crate::json::{Node, Object, is_remark};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_LOOP_LIMIT: u32 = 5;
const MAX_HOOKS_IN_FILE: usize = 256;
const MAX_MATCHER_BYTES: usize = 2 << 20;
const EDITOR_EVENTS: [&str; 3] = ["beforeTabFileRead", "afterTabFileEdit", "workspaceOpen"];

/// What an entry takes from its surroundings.
#[derive(Clone)]
struct Context<'a> {
    event: HookEvent,
    dialect: Dialect,
    cwd: &'a Path,
    matcher: Option<Regex>,
}

pub(crate) fn read_hooks_json(root: &mut Object<'_>, cwd: &Path) -> Result<Vec<Hook>, ConfigError> {
    let names = HookEvent::ALL.iter().flat_map(|event| [Some(event.name()), event.claude_name()]);
    let hooks = read_events(root, cwd, Dialect::Cursor)?;
    for name in names.flatten() {
        if let Some(node) = root.take_quietly(name) {
            node.warn(NotEnforced, "never runs; move it inside \"hooks\": { }");
        }
    }
    Ok(hooks)
}

pub(crate) fn read_claude_settings(root: &mut Object<'_>) -> Result<Vec<Hook>, ConfigError> {
    let mut hooks = Vec::new();
    if root.flag("disableAllHooks")? != Some(true) {
        hooks = read_events(root, &root.node.place().project, Dialect::ClaudeCode)?;
    }
    if let Some(mut permissions) = root.take("permissions").and_then(|node| node.object().ok())
        && let Some(deny) = permissions.take("deny").filter(|deny| !deny.clone().items().is_empty())
    {
        let message = "not enforced, as only hooks are read here; copy it to cli.json";
        deny.warn(NotEnforced, message);
    }
    // The rest is another product's business.
    root.take_all();
    Ok(hooks)
}

pub(crate) fn summary(hooks: &[Hook]) -> String {
    let mut events: Vec<_> = hooks.iter().map(|hook| hook.event.name()).collect();
    events.dedup();
    match hooks.len() {
        0 => "no hooks".to_owned(),
        number => format!("{} on {}", counted(number, "hook"), events.join(", ")),
    }
}

fn read_events(
    root: &mut Object<'_>,
    cwd: &Path,
    dialect: Dialect,
) -> Result<Vec<Hook>, ConfigError> {
    let mut hooks = Vec::new();
    let Some(mut events) = root.object("hooks")? else { return Ok(hooks) };
    for (name, list) in events.take_all().into_iter().filter(|(name, _)| !is_remark(name)) {
        let claude = HookEvent::ALL.into_iter().find(|event| event.claude_name() == Some(&name));
        let cursor =
            HookEvent::ALL.into_iter().find(|event| event.name().eq_ignore_ascii_case(&name));
        let Some(event) = claude.or(cursor) else {
            list.warn(NotEnforced, unknown_event(&name));
            continue;
        };
        let dialect = if claude.is_some() { Dialect::ClaudeCode } else { dialect };
        for entry in list.items() {
            read_entry(entry, Context { event, dialect, cwd, matcher: None }, &mut hooks)?;
        }
    }
    Ok(hooks)
}

fn unknown_event(name: &str) -> String {
    if EDITOR_EVENTS.contains(&name) {
        return "never runs: this event happens only in an editor".to_owned();
    }
    match most_similar(name, HookEvent::ALL.map(HookEvent::name)) {
        Some(similar) => format!("never runs: there is no such event; did you mean `{similar}`?"),
        None => "never runs: there is no such event".to_owned(),
    }
}

fn read_entry(
    node: Node<'_>,
    mut context: Context<'_>,
    hooks: &mut Vec<Hook>,
) -> Result<(), ConfigError> {
    if node.as_str().is_some() {
        return Err(node.error("must be an object", r#"Write it as { "command": "..." }."#));
    }
    if hooks.len() >= MAX_HOOKS_IN_FILE {
        let fix =
            format!("Keep to {MAX_HOOKS_IN_FILE} in a file: one script can do the work of many.");
        return Err(node.error("is one hook too many", fix));
    }
    let mut entry = node.object()?;
    if let Some(matcher) = entry.take("matcher") {
        context.matcher = read_matcher(&matcher, context.event)?;
    }
    if let Some(group) = entry.take("hooks") {
        context.dialect = Dialect::ClaudeCode;
        for member in group.items() {
            read_entry(member, context.clone(), hooks)?;
        }
    } else if let Some(action) = read_action(&mut entry)? {
        hooks.push(read_hook(&mut entry, action, context)?);
    }
    entry.finish();
    Ok(())
}

fn read_matcher(node: &Node<'_>, event: HookEvent) -> Result<Option<Regex>, ConfigError> {
    let mut text = node.text()?;
    // No tool's name holds a space, so `Edit | Write` would match nothing.
    if !matches!(event, HookEvent::BeforeShellExecution | HookEvent::AfterShellExecution) {
        text = text.split('|').map(str::trim).collect::<Vec<_>>().join("|");
    }
    if matches!(text.trim(), "" | "*") {
        return Ok(None);
    }
    if text.contains('\u{8}') {
        node.warn(NotEnforced, r"holds a backspace character; for a word boundary write \\b");
    }
    RegexBuilder::new(&text).delegate_size_limit(MAX_MATCHER_BYTES).build().map(Some).map_err(
        |error| {
            let fix = r"Write a regular expression: `.*` for any text, and `\\(` for a bracket.";
            node.error(format!("is not a regular expression: {error}"), fix)
        },
    )
}

fn read_action(entry: &mut Object<'_>) -> Result<Option<HookAction>, ConfigError> {
    let kind = entry.text("type")?.map(|kind| kind.trim().to_lowercase());
    let (prompt, model) = (entry.text("prompt")?, entry.text("model")?);
    Ok(Some(match (kind.as_deref(), entry.text("command")?, prompt) {
        (None | Some("command"), Some(command), _) => HookAction::Command(command),
        (None | Some("prompt"), _, Some(prompt)) => HookAction::Prompt { prompt, model },
        (None | Some("command"), ..) => return Err(entry.missing("command")),
        (Some("prompt"), ..) => return Err(entry.missing("prompt")),
        (Some(other), ..) => {
            let cause = format!("has the type `{other}`, which is not `command` or `prompt`");
            if entry.flag("failClosed")? == Some(true) {
                return Err(entry.node.error(cause, "Use one of those, or remove the hook."));
            }
            entry.node.warn(NotEnforced, format!("never runs: it {cause}"));
            entry.take_all();
            return Ok(None);
        }
    }))
}

fn read_hook(
    entry: &mut Object<'_>,
    action: HookAction,
    Context { event, dialect, cwd, matcher }: Context<'_>,
) -> Result<Hook, ConfigError> {
    let claude = dialect == Dialect::ClaudeCode;
    let timeout = [entry.take("timeout"), entry.take("timeoutSec")].into_iter().flatten().next();
    let loop_limit = match entry.take_nullable("loop_limit") {
        Some(limit) if limit.is_null() => None,
        Some(limit) => Some(limit.parse("a whole number, or null for no limit")?),
        None => Some(DEFAULT_LOOP_LIMIT).filter(|_| !claude),
    };
    entry.unsupported(
        "if",
        "the hook runs whenever its matcher matches, so test this in its script",
    );
    entry.pass_over(&["name", "statusMessage"]);
    let (HookAction::Command(text) | HookAction::Prompt { prompt: text, .. }) = &action;
    if matches!(&action, HookAction::Command(line) if line.contains('\u{a0}')) {
        entry.node.warn(NotEnforced, "has a no-break space, which a shell takes for a letter");
    }
    let hook = Hook {
        event,
        origin: entry.node.origin(text),
        action,
        timeout: timeout.map_or(Ok(DEFAULT_TIMEOUT), |timeout| timeout.timeout())?,
        fail_closed: entry.flag("failClosed")?.unwrap_or(false),
        loop_limit,
        cwd: cwd.to_owned(),
        project_dir: entry.node.place().project.clone(),
        dialect,
        files: Vec::new(),
        // Claude Code ignores a matcher where the subject never varies.
        matcher: matcher.filter(|_| !claude || event.fixed_subject().is_none()),
    };
    if let Some(subject) = event.fixed_subject()
        && !hook.matches(event, Subject::None)
    {
        let message =
            format!("never runs: its matcher is tried on `{subject}`, not on a path or text");
        entry.node.warn(NotEnforced, message);
    }
    Ok(hook)
}
