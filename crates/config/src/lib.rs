//! Where Drover keeps its state, and what its settings say. Nothing here runs anything.
//!
//! [`Config`] is `config.toml`. [`Settings`] is the project files of a team, a repository and a
//! user, parsed and combined.

mod builtin;
mod cloud;
mod config;
mod environment;
mod error;
mod glob;
mod guidance;
mod home;
mod hooks;
mod ignore;
mod json;
mod layers;
mod load;
mod mcp;
mod merge;
mod model;
mod nesting;
mod network;
mod permissions;
mod place;
mod places;
mod provider;
mod remember;
mod report;
mod repository;
mod sandbox;
mod scripts;
mod secret;
mod section;
mod server;
mod settings;
mod source;
mod trust;
mod units;
mod verdict;
mod worktrees;

pub use cloud::{AllowedMcpServer, CloudEnvironment, Dockerfile, ImageBuild, Terminal};
pub use config::Config;
pub use environment::Environment;
pub use error::{ConfigError, most_similar};
pub use glob::{MAX_GLOB_BRACES, MAX_GLOB_BYTES, PathGlob};
pub use guidance::{
    FrontMatter, GivenSkill, Guidance, PathGuidance, Rule, RuleKind, Skill, SlashCommand, Subagent,
};
pub use home::Home;
pub use hooks::{Dialect, Hook, HookAction, HookEvent, Subject};
pub use ignore::{Ignore, IgnoreFile};
pub use layers::{Layer, Layers, Origin, UserLayer};
pub use mcp::{McpAuth, McpServer, McpTransport};
pub use model::{EditTool, ModelEntry, ModelSettings, Price, ReasoningEffort};
pub use nesting::{TooDeep, check_toml_depth};
pub use network::{HostPattern, NetworkMode, NetworkPolicy, Registry};
pub use permissions::Permissions;
pub use provider::Provider;
pub use remember::Always;
pub use report::{FileRead, Warning, WarningKind};
pub use repository::{Repository, Tree, TreeEntry};
pub use sandbox::{ReadBoundary, SandboxKind, SandboxPolicy};
pub use scripts::Script;
pub use secret::Secret;
pub use server::{
    AutomationSettings, ClusterSecrets, ClusterSettings, DEFAULT_POOL, DiskChoice, ForgeSettings,
    GitCredential, GitHubApp, GitHubSettings, ImageBuilder, ImageSettings, ImageUse, Inline,
    LogFormat, MachineSettings, OidcSettings, Resources, SANDBOX_HOME, ServerSettings,
    SlackSettings, TrackerSettings, VmSettings, check_pool_name, is_image_name,
};
pub use settings::Settings;
pub use source::{decode_text, read_text_file};
pub use trust::{TrustItem, TrustRequest, TrustState, TrustStore};
pub use units::parse_duration;
pub use verdict::Verdict;
pub use worktrees::{SetupSteps, WorktreeSetup};
