//! The projects in `templates/`, which the binary carries.

/// What a template has in the place of the user's own repository.
pub(super) const EXAMPLE_REPO: &str = "acme/shop";

macro_rules! files {
    ($folder:literal: $($path:literal),+) => {
        &[$(($path, include_str!(concat!("../../../../../templates/", $folder, "/", $path)))),+]
    };
}

/// Each by its path in the project.
type Texts = &'static [(&'static str, &'static str)];

const COMMON: Texts = files!("common":
    "evals.yml", "first.eval.toml", "gitignore", "tsconfig.editor.json", "usage.md");

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(super) enum Template {
    /// Answers a webhook or a chat; a small start for a bot of your own
    #[default]
    Starter,
    /// Reviews pull requests for bugs
    PrReviewer,
    /// Reviews pull requests for vulnerabilities
    SecurityReviewer,
    /// Approves low-risk pull requests that CODEOWNERS allows
    OwnersApprover,
    /// Fixes failing checks on pull requests
    PrAutofixer,
    /// Triages the bug reports in a Slack channel
    SlackTriage,
    /// Triages new issues in Linear
    LinearTriage,
    /// Triages new issues in Jira
    JiraTriage,
    /// Finds the cause of new errors in Sentry
    SentryInvestigation,
    /// Briefs whoever is paged for an incident in PagerDuty
    IncidentResponse,
    /// Posts a digest of pull requests each weekday
    Digest,
}

impl Template {
    pub(super) fn files(self) -> Texts {
        match self {
            Self::Starter => files!("starter":
                "README.md", "bot/agent.toml", "bot/instructions.md", "evals/urgency.eval.toml"),
            Self::PrReviewer => files!("pr-reviewer":
                "README.md", "bot/agent.toml", "bot/instructions.md", "evals/review.eval.toml"),
            Self::SecurityReviewer => files!("security-reviewer":
                "README.md", "bot/agent.toml", "bot/instructions.md", "evals/review.eval.toml"),
            Self::OwnersApprover => files!("owners-approver":
                "README.md", "bot/agent.toml", "bot/channels/github.ts", "bot/instructions.md",
                "bot/lib/codeowners.ts", "bot/lib/github.ts", "bot/lib/policy.ts",
                "bot/tools/decide.ts", "evals/codeowners.eval.ts", "evals/policy.eval.toml"),
            Self::PrAutofixer => files!("pr-autofixer":
                "README.md", "bot/agent.toml", "bot/instructions.md", "evals/fix.eval.toml"),
            Self::SlackTriage => files!("slack-triage":
                "README.md", "bot/agent.toml", "bot/instructions.md", "evals/triage.eval.toml"),
            Self::LinearTriage => files!("linear-triage":
                "README.md", "bot/agent.toml", "bot/instructions.md", "evals/triage.eval.toml"),
            Self::JiraTriage => files!("jira-triage":
                "README.md", "bot/agent.toml", "bot/instructions.md", "evals/triage.eval.toml"),
            Self::SentryInvestigation => files!("sentry-investigation":
                "README.md", "bot/agent.toml", "bot/instructions.md", "evals/errors.eval.toml"),
            Self::IncidentResponse => files!("incident-response":
                "README.md", "bot/agent.toml", "bot/instructions.md", "evals/incidents.eval.toml"),
            Self::Digest => files!("digest":
                "README.md", "bot/agent.ts", "bot/instructions.md", "bot/lib/settings.ts",
                "bot/tools/pull_requests.ts", "evals/digest.eval.toml"),
        }
    }

    /// What it has in the place of the user's own channel.
    pub(super) fn example_channel(self) -> Option<&'static str> {
        match self {
            Self::SlackTriage => Some("#bugs"),
            Self::Digest => Some("#eng"),
            _ => None,
        }
    }
}

/// A file of `templates/common`.
pub(super) fn common(name: &str) -> &'static str {
    COMMON.iter().find(|(path, _)| *path == name).map_or("", |(_, text)| text)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use clap::ValueEnum;

    use super::*;

    fn paths_below(folder: &Path, prefix: &str) -> Vec<String> {
        let paths = folder.read_dir().unwrap().map(Result::unwrap).flat_map(|entry| {
            let path = format!("{prefix}{}", entry.file_name().display());
            match entry.path().is_dir() {
                _ if path == ".drover" => Vec::new(),
                true => paths_below(&entry.path(), &format!("{path}/")),
                false => vec![path],
            }
        });
        paths.collect()
    }

    #[test]
    fn every_file_of_a_template_is_carried() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../templates");
        for template in Template::value_variants() {
            let name = template.to_possible_value().unwrap().get_name().to_owned();
            let mut on_disk = paths_below(&root.join(&name), "");
            on_disk.sort();
            let carried: Vec<_> = template.files().iter().map(|(path, _)| *path).collect();
            assert_eq!(carried, on_disk, "{name}");
        }
    }
}
