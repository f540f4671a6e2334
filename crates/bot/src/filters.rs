//! A trigger's filters, compiled. What compiles at a save is what an activity is held against.

use drover_protocol::{Activity, Trigger};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use regex::{Regex, RegexBuilder};

use crate::{Problems, is_project};

const MAX_REGEX_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct Filters {
    trigger: Trigger,
    paths: Option<Globs>,
    base: Option<Globs>,
    branches: Option<Globs>,
    regex: Option<Regex>,
}

/// `*` stays within a name, `**` crosses slashes, and a leading `!` leaves out.
#[derive(Clone, Debug)]
struct Globs {
    wanted: GlobSet,
    unwanted: GlobSet,
}

impl Filters {
    pub fn of(trigger: &Trigger) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let paths = Globs::new("paths", &trigger.paths, true, &mut problems);
        let base = Globs::new("base", &trigger.base, false, &mut problems);
        let branches = Globs::new("branches", &trigger.branches, false, &mut problems);
        let regex = trigger.regex.as_deref().and_then(|text| {
            let built = RegexBuilder::new(text).size_limit(MAX_REGEX_BYTES).build();
            let refuse = |error: regex::Error| {
                let text = error.to_string();
                let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
                let message = format!("this is not a regex: {}", cause.trim_end_matches('.'));
                problems.add("regex", message, "Put a backslash before what is meant literally.");
            };
            built.map_err(refuse).ok()
        });
        problems.or(Self { trigger: trigger.clone(), paths, base, branches, regex })
    }

    pub fn needs_paths(&self) -> bool {
        self.paths.is_some()
    }

    pub fn has_text(&self) -> bool {
        self.regex.is_some() || !self.trigger.keywords.is_empty()
    }

    /// Why the activity does not pass, if it does not. What it lacks fails a filter that is set.
    pub fn mismatch(&self, activity: &Activity) -> Option<String> {
        let Trigger { channels, projects, authors, labels, keywords, when, .. } = &self.trigger;
        let (place, actor) = (activity.place.as_ref(), activity.actor.as_ref());
        let pull_request = activity.pull_request.as_ref();
        let is_place = |channel: &str| {
            let is_named =
                |name: &String| same(name.trim_start_matches('#'), channel.trim_start_matches('#'));
            channel == "*"
                || place.is_some_and(|it| it.id == channel || it.name.iter().any(is_named))
        };
        let is_actor = |author: &str| {
            actor
                .is_some_and(|it| it.id == author || same(&it.name, author.trim_start_matches('@')))
        };
        let has_label = |label: &str| activity.labels.iter().any(|it| same(it, label));
        let has_word = |word: &str| activity.text.to_lowercase().contains(&word.to_lowercase());
        let branch = activity.branch.as_ref().or(pull_request.map(|it| &it.head_branch));
        let outcomes = [
            (any(channels, is_place), "the channel is not among its `channels`"),
            (
                any(projects, |project| place.is_some_and(|it| is_project(project, it))),
                "the project is not among its `projects`",
            ),
            (any(authors, is_actor), "the author is not among its `authors`"),
            (any(labels, has_label), "no label is among its `labels`"),
            (
                fits(self.base.as_ref(), pull_request.map(|it| &it.base_branch)),
                "the base branch is not among its `base`",
            ),
            (fits(self.branches.as_ref(), branch), "the branch is not among its `branches`"),
            (any(keywords, has_word), "the text has none of its `keywords`"),
            (
                self.regex.as_ref().is_none_or(|regex| regex.is_match(&activity.text)),
                "the text does not match its `regex`",
            ),
            (
                fits(self.paths.as_ref(), activity.paths.iter().flatten()),
                "no changed file is among its `paths`",
            ),
        ];
        if let Some((_, reason)) = outcomes.iter().find(|(holds, _)| !holds) {
            return Some((*reason).to_owned());
        }
        let (key, _) = when.iter().find(|(key, values)| {
            // People write an emoji between colons.
            let is_fact = |it: &str| {
                activity
                    .facts
                    .get(*key)
                    .is_some_and(|fact| same(fact, it) || same(fact, it.trim_matches(':')))
            };
            !any(values, is_fact)
        })?;
        Some(format!("the {key} is not among its `when.{key}`"))
    }
}

fn same(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

fn any(list: &[String], holds: impl Fn(&str) -> bool) -> bool {
    list.is_empty() || list.iter().any(|entry| holds(entry.trim()))
}

fn fits<'a>(globs: Option<&Globs>, names: impl IntoIterator<Item = &'a String>) -> bool {
    globs.is_none_or(|Globs { wanted, unwanted }| {
        let is_wanted = |name: &String| wanted.is_empty() || wanted.is_match(name);
        names.into_iter().any(|name| is_wanted(name) && !unwanted.is_match(name))
    })
}

impl Globs {
    /// With `are_paths`, a folder stands for all that is below it.
    fn new(
        field: &str,
        texts: &[String],
        are_paths: bool,
        problems: &mut Problems,
    ) -> Option<Self> {
        const HELP: &str = "Write it like \"src/**/*.rs\" or \"release/*\".";
        if texts.is_empty() {
            return None;
        }
        let (mut wanted, mut unwanted) = (GlobSetBuilder::new(), GlobSetBuilder::new());
        for (index, text) in texts.iter().map(|text| text.trim()).enumerate() {
            let (set, text) = match text.strip_prefix('!') {
                Some(text) => (&mut unwanted, text),
                None => (&mut wanted, text),
            };
            let text = text.trim_start_matches("./").trim_matches('/');
            let below = are_paths.then(|| format!("{text}/**"));
            let build = |text| GlobBuilder::new(text).literal_separator(true).build();
            let globs = [text].into_iter().chain(below.as_deref()).map(build);
            match globs.collect::<Result<Vec<_>, _>>() {
                Ok(globs) => globs.into_iter().for_each(|glob| _ = set.add(glob)),
                Err(error) => {
                    let message = format!("this is not a glob: {}", error.kind());
                    problems.add(format!("{field}[{index}]"), message, HELP);
                }
            }
        }
        match (wanted.build(), unwanted.build()) {
            (Ok(wanted), Ok(unwanted)) => Some(Self { wanted, unwanted }),
            _ => {
                problems.add(field, "these globs are too large", HELP);
                None
            }
        }
    }
}
