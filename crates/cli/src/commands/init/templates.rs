//! The projects in `templates/`, as `--template` offers them.

use clap::ValueEnum;
use drover_bot::Template as Folder;

/// What a template has in the place of the user's own repository.
pub(super) const EXAMPLE_REPO: &str = "acme/shop";

#[derive(Clone, Copy, Default, ValueEnum)]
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
    /// Each by its path in the project.
    pub(super) fn files(self) -> &'static [(&'static str, &'static str)] {
        let folder = self.to_possible_value().and_then(|it| Folder::named(it.get_name()));
        folder.map_or(&[], |folder| folder.files)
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
    Folder::named("common").and_then(|folder| folder.file(name)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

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
        assert_eq!(Template::value_variants().len(), Folder::all().count());
        for template in Template::value_variants() {
            let name = template.to_possible_value().unwrap().get_name().to_owned();
            let mut on_disk = paths_below(&root.join(&name), "");
            on_disk.sort();
            let carried: Vec<_> = template.files().iter().map(|(path, _)| *path).collect();
            assert_eq!(carried, on_disk, "{name}");
        }
    }
}
