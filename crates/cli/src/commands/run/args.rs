//! The arguments of `drover run`.

use std::path::PathBuf;

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{ValueHint, value_parser};
use drover_protocol::{AgentMode, Limits, RunMode, RunOptions};

use super::cloud::CloudArgs;
use super::worktree::WorktreeArgs;
use crate::commands::amounts::{dollars, milliseconds};
use crate::error::CliError;
use crate::output::Format;

const EXAMPLES: &str = "\
Examples:
  drover run \"fix the failing test\"
  git diff | drover run \"review this change\" -
  drover run --continue \"now add a test for it\"
  drover run --output-format json --timeout 10m --max-cost 2 \"update the changelog\"

Exit status: 0 done, 1 the run failed, 2 wrong usage or configuration, 130 interrupted.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub(crate) struct Args {
    /// The task; `-` stands for stdin. Without it, stdin is read, or a conversation starts
    pub prompt: Vec<String>,
    /// The folder to work in [default: the current one]
    #[arg(long, visible_alias = "workspace", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub cwd: Option<PathBuf>,
    /// The model, as provider/model or an alias
    #[arg(short, long, value_parser = NonEmptyStringValueParser::new())]
    pub model: Option<String>,
    /// Attach a PNG, JPEG, GIF or WebP image; may be repeated
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub image: Vec<PathBuf>,
    /// Go on with an agent, named by the start of its id [default: as --continue]
    #[arg(long, value_name = "ID")]
    pub resume: Option<Option<String>>,
    /// Go on with the agent that last worked in this folder
    #[arg(short = 'c', long = "continue", conflicts_with = "resume")]
    pub latest: bool,
    /// `plan` and `ask` change nothing, and answer with a plan or an explanation
    #[arg(long, value_name = "MODE", value_parser = agent_mode())]
    pub mode: Option<AgentMode>,
    /// Short for --mode plan
    #[arg(long, conflicts_with = "mode")]
    pub plan: bool,
    /// Trust this repository's hooks, MCP servers and permissions until they change
    #[arg(long)]
    pub trust: bool,

    /// What may run unasked; `everything` also turns the sandbox off
    #[arg(long, value_name = "MODE", value_parser = run_mode(), help_heading = "Limits")]
    pub run_mode: Option<RunMode>,
    /// Allow what would need approval; the sandbox stays on
    #[arg(short, long, alias = "yolo", help_heading = "Limits")]
    pub force: bool,
    /// Stop a run after this long: 90, 90s, 5m, 1h
    #[arg(long, value_name = "TIME", value_parser = milliseconds, help_heading = "Limits")]
    #[arg(allow_hyphen_values = true)]
    pub timeout: Option<u64>,
    /// Stop a run at this cost; the model needs a price
    #[arg(long, value_name = "DOLLARS", value_parser = dollars, help_heading = "Limits")]
    #[arg(allow_negative_numbers = true)]
    pub max_cost: Option<f64>,
    /// Stop a run at this many tokens, input and output together
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u64).range(1..))]
    #[arg(allow_negative_numbers = true, help_heading = "Limits")]
    pub max_tokens: Option<u64>,

    /// What to print on stdout
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t, help_heading = "Output")]
    pub output_format: Format,
    /// In stream-json, also print text as it is written
    #[arg(long, help_heading = "Output")]
    pub stream_partial_output: bool,
    /// Never read the keyboard
    #[arg(short, long, help_heading = "Output")]
    pub print: bool,
    /// Show only warnings and errors on stderr
    #[arg(short, long, help_heading = "Output")]
    pub quiet: bool,

    #[command(flatten)]
    cursor: CursorArgs,
    #[command(flatten)]
    pub apart: WorktreeArgs,
    #[command(flatten)]
    pub server: CloudArgs,
}

// Options of Cursor's CLI. Each changes nothing here, or is refused with what to use instead.
#[derive(clap::Args)]
struct CursorArgs {
    /// Trust is all or nothing, so acting on this would also start hooks.
    #[arg(long, hide = true)]
    approve_mcps: bool,
    #[arg(long, hide = true, value_parser = ["enabled", "disabled"])]
    sandbox: Option<String>,
    #[arg(long, hide = true)]
    api_key: Option<String>,
    #[arg(short = 'H', long, hide = true)]
    header: Vec<String>,
}

impl Args {
    /// Whether it goes straight to one run in this folder, with nothing made or waited for before.
    pub(super) fn starts_at_once(&self) -> bool {
        let is_apart = self.apart.worktree.is_some() || self.apart.best_of.is_some();
        !self.prompt.is_empty() && !is_apart && !self.server.cloud
    }

    pub(super) fn options(&self) -> Result<RunOptions, CliError> {
        self.cursor.check(self.run_mode)?;
        let run_mode = self.run_mode;
        let (timeout_ms, max_cost_usd, max_tokens) = (self.timeout, self.max_cost, self.max_tokens);
        let limits = Limits { timeout_ms, max_cost_usd, max_tokens };
        Ok(RunOptions {
            model: self.model.clone(),
            run_mode,
            mode: if self.plan { AgentMode::Plan } else { self.mode.unwrap_or_default() },
            force: self.force,
            limits,
            ..RunOptions::default()
        })
    }
}

impl CursorArgs {
    fn check(&self, run_mode: Option<RunMode>) -> Result<(), CliError> {
        let sandboxed = run_mode != Some(RunMode::Everything);
        let (message, help) = match self.sandbox.as_deref() {
            Some("disabled") if sandboxed => (
                "--sandbox does not turn the sandbox off",
                "Use --run-mode everything, which also allows every command.",
            ),
            Some("enabled") if !sandboxed => (
                "--sandbox enabled contradicts --run-mode everything",
                "Use --force to skip approvals and keep the sandbox.",
            ),
            _ if self.api_key.is_some() => (
                "keys are not taken on the command line, where other users can read them",
                "Set your provider's variable, such as ANTHROPIC_API_KEY, and drop --api-key.",
            ),
            _ if !self.header.is_empty() => (
                "headers are not taken on the command line",
                "Set `headers` in the provider's table in config.toml.",
            ),
            _ => return Ok(()),
        };
        Err(CliError::usage(message, help))
    }
}

fn agent_mode() -> impl TypedValueParser<Value = AgentMode> {
    PossibleValuesParser::new(["agent", "plan", "ask"])
        .try_map(|name| serde_json::from_value::<AgentMode>(name.into()))
}

fn run_mode() -> impl TypedValueParser<Value = RunMode> {
    PossibleValuesParser::new(["allowlist", "auto-review", "everything"])
        .try_map(|name| serde_json::from_value::<RunMode>(name.into()))
}
