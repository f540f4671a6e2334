//! What a server refuses to store, and what it warns of.

use drover_config::{Config, ConfigError, Inline};
use drover_connectors::{Connectors, SERVICES, Service, ServiceKind, event_kind};
use drover_protocol::{BotBudget, RunMode};

use crate::forges::forges;
use crate::{Bot, Lack, Manifest, Problem, Problems, triggers};

const MAX_NAME_BYTES: usize = 64;
const MAX_INSTRUCTIONS_BYTES: usize = 256 << 10;
const MAX_FIELDS_BYTES: usize = 64 << 10;
/// Routes beside or below a bot's own have these names.
const RESERVED: [&str; 5] = ["v1", "channels", "playground", "docs", "new"];

impl Bot {
    pub fn check(&self, config: &Config) -> Result<(), Problems> {
        let mut problems = Problems::default();
        if serde_json::Value::from(self.fields()).to_string().len() > MAX_FIELDS_BYTES {
            problems.add("", "the settings are larger than 64 KiB", "Split the bot in two.");
            return Err(problems);
        }
        self.check_name(&mut problems);
        if self.instructions.trim().is_empty() {
            problems.add("instructions", "there are none", "Say what the bot is to do.");
        } else if self.instructions.len() > MAX_INSTRUCTIONS_BYTES
            || self.instructions.contains('\0')
        {
            problems.add("instructions", "they are not text of up to 256 KiB", "Shorten them.");
        }
        self.check_model(config, &mut problems);
        self.check_repositories(config, &mut problems);
        self.check_tools(&mut problems);
        self.check_projects(&mut problems);
        self.check_running(&mut problems);
        triggers::check_channels(&self.spec.channels, &mut problems);
        for (index, trigger) in self.spec.triggers.iter().enumerate() {
            problems.add_below(&format!("triggers[{index}]"), triggers::check(trigger));
        }
        problems.or(())
    }

    /// What will not work on this server as it is set up now.
    pub fn warnings(&self, connectors: &Connectors) -> Vec<String> {
        let mut warnings = Vec::new();
        let Manifest { channels, schedules, .. } = &*self.manifest;
        if self.spec.triggers.is_empty() && channels.is_empty() && schedules.is_empty() {
            warnings.push("it has no triggers, so it runs only when somebody starts it".to_owned());
        }
        for service in SERVICES {
            // The trackers share their tools.
            let is_named = self.trackers().any(|tracker| tracker.name == service.name);
            if service.kind == ServiceKind::Tracker && !is_named {
                continue;
            }
            if service.kind == ServiceKind::Forge && !self.needs_forge(service, connectors) {
                continue;
            }
            let (name, mut uses) = (service.name, self.uses_of(service));
            let Some((_, used)) = uses.next() else { continue };
            if connectors.get(name).is_none() {
                warnings.push(format!(
                    "`{used}` does nothing until the server's config.toml has [{name}]"
                ));
            } else if service.kind == ServiceKind::Chat
                && self.spec.channels.is_empty()
                && event_kind(used).is_none()
            {
                warnings.push(format!("`{used}` can reach no channel until `channels` names one"));
            }
        }
        for channel in channels {
            let service = channel.triggers.first().and_then(|it| event_kind(&it.on));
            if let Some((Service { name, .. }, _)) = service
                && connectors.get(name).is_none()
            {
                warnings.push(format!(
                    "the channel `{}` hears nothing until the server's config.toml has [{name}]",
                    channel.origin.name
                ));
            }
        }
        warnings
    }

    /// The triggers and then the named tools that work with `service`, each with its field.
    fn uses_of<'a>(&'a self, service: &'a Service) -> impl Iterator<Item = (String, &'a str)> {
        let triggers = self.spec.triggers.iter().map(|trigger| trigger.on.as_str()).enumerate();
        let triggers = triggers.filter(|(_, on)| service.events.iter().any(|it| it.name == *on));
        let tools = self.spec.extra_tools.iter().map(String::as_str).enumerate();
        let tools = tools.filter(|(_, tool)| service.tools.contains(tool));
        let triggers = triggers.map(|(index, on)| (format!("triggers[{index}].on"), on));
        triggers.chain(tools.map(|(index, tool)| (format!("extra_tools[{index}]"), tool)))
    }

    fn check_name(&self, problems: &mut Problems) {
        let name = self.name.as_str();
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if !is_plain || name.len() > MAX_NAME_BYTES || name.contains("__") {
            let help = "Use up to 64 letters, digits, hyphens and single underscores, as in \
                        `pr-reviewer`.";
            problems.add("name", "that is not a name for a bot", help);
        } else if RESERVED.contains(&name) {
            problems.add("name", format!("`{name}` is reserved"), "Choose another.");
        }
    }

    fn check_model(&self, config: &Config, problems: &mut Problems) {
        let is_unpriced = match config.model(self.spec.model.as_deref()) {
            Ok(model) => Some(model.name()).filter(|_| !drover_model::has_price(&model)),
            Err(error) => {
                problems.0.push(of_config("model", &error));
                None
            }
        };
        let BotBudget { run_usd, day_usd, run_tokens, day_tokens } = self.spec.budget;
        for (period, dollars, tokens) in
            [("run", run_usd, run_tokens), ("day", day_usd, day_tokens)]
        {
            let (in_dollars, in_tokens) =
                (format!("budget.{period}_usd"), format!("budget.{period}_tokens"));
            if tokens.is_some_and(|count| count == 0 || i64::try_from(count).is_err()) {
                problems.add(&in_tokens, "no run could work within it", "Write a count above 0.");
            }
            if dollars.is_some_and(|amount| !amount.is_finite() || amount <= 0.0) {
                problems.add(in_dollars, "no run could work within it", "Write dollars above 0.");
            } else if let (Some(model), Some(_), None) = (&is_unpriced, dollars, tokens) {
                let help = format!(
                    "Give the model a `price` in the server's config.toml, or add `{in_tokens}`."
                );
                problems.add_lack(Lack::Price, in_dollars, format!("`{model}` has no price"), help);
            }
        }
    }

    fn check_repositories(&self, config: &Config, problems: &mut Problems) {
        if let Err(error) = config.environment(self.spec.environment.as_deref()) {
            problems.0.push(of_config("environment", &error));
        }
        self.check_forges(config, problems);
        if !self.repo_urls(config).is_empty() {
            return;
        }
        const ADD: &str = "Add `repos = [\"owner/name\"]`.";
        if self.spec.branch.is_some() {
            problems.add("branch", "it needs a repository", ADD);
        }
        if let Some((field, used)) = forges().flat_map(|forge| self.uses_of(forge)).next() {
            problems.add(field, format!("`{used}` needs a repository"), ADD);
        }
    }

    fn check_running(&self, problems: &mut Problems) {
        let spec = &self.spec;
        if spec.run_mode == Some(RunMode::Everything) {
            problems.add("run_mode", "a server's runs are always sandboxed", "Remove it.");
        }
        for (field, limit) in [("timeout", &spec.timeout), ("tool_timeout", &spec.tool_timeout)] {
            if limit.as_deref().is_some_and(|written| crate::time_limit(written).is_none()) {
                let help = "Write a time with its unit, such as \"30m\" or \"2h\".";
                problems.add(field, "that is not a time limit", help);
            }
        }
        for field in self.masked_fields() {
            let help = "This copy was made for somebody who may only see the bot. Write them in.";
            problems.add(field, "its values are hidden", help);
        }
        for (name, server) in &spec.mcp_servers {
            let alone = [(name.clone(), server.clone())].into();
            if let Err(error) = (Inline { mcp_servers: alone, ..Inline::default() }).check() {
                problems.0.push(of_config(&format!("mcp_servers.{name}"), &error));
            }
        }
    }
}

fn of_config(field: &str, error: &ConfigError) -> Problem {
    Problem::new(field, error).with_help(error.help())
}
