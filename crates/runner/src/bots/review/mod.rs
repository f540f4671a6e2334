//! Turns what a model found into one review: placed where the diff allows, and new.

mod diff;
pub(super) mod identity;

use std::collections::HashMap;

use drover_connectors::{ChangedFile, ReviewThread};
use drover_protocol::{Effect, Finding};
use drover_store::EffectRecord;

use self::diff::Lines;
use super::shorten;
use super::telling::MAX_BODY_CHARACTERS;

/// What is known of the pull request.
pub(super) struct Scene<'a> {
    pub(super) bot: &'a str,
    pub(super) commit: &'a str,
    /// Absent if the forge would not say.
    pub(super) files: Option<&'a [ChangedFile]>,
    pub(super) threads: &'a [ReviewThread],
    /// What the bot has written there before.
    pub(super) earlier: &'a [EffectRecord],
}

#[derive(Debug, Default)]
pub(super) struct Plan {
    pub(super) anchored: Vec<Finding>,
    /// These go in the review's body.
    pub(super) loose: Vec<Finding>,
    /// These were reported before, and are not posted again.
    pub(super) repeated: Vec<Finding>,
    /// The fingerprints of all three, each as it was first given.
    pub(super) reported: Vec<String>,
    /// The threads whose findings hold no more.
    pub(super) fixed: Vec<String>,
}

impl Scene<'_> {
    /// It fills in the fingerprints of `findings`.
    pub(super) fn plan(&self, findings: Vec<Finding>) -> Plan {
        let files = self.files.unwrap_or_default().iter();
        let files = files.filter(|file| findings.iter().any(|it| it.path == file.path));
        let diffs: HashMap<_, _> =
            files.filter_map(|it| Some((&it.path, Lines::of(it.patch.as_ref()?)))).collect();
        let fingerprint = |(ordinal, it): (usize, &Finding)| {
            let code = diffs.get(&it.path).and_then(|lines| lines.text(it.on_old_side, it.line));
            let code = code.map_or_else(|| format!("line {}", it.line), str::to_owned);
            identity::fingerprint(self.bot, &it.path, &code, &it.body, ordinal)
        };
        let new: Vec<_> = findings.iter().enumerate().map(fingerprint).collect();
        let known = self.known();
        let pairs = identity::recognise(&new, &known);

        let mut plan = Plan::default();
        for ((finding, new), pair) in findings.into_iter().zip(new).zip(pairs) {
            let Finding { on_old_side, start_line, line, .. } = finding;
            let fits =
                |it: &Lines<'_>| it.can_anchor(on_old_side, start_line.unwrap_or(line), line);
            let list = match pair {
                Some(_) => &mut plan.repeated,
                None if self.files.is_none() || diffs.get(&finding.path).is_some_and(fits) => {
                    &mut plan.anchored
                }
                None => &mut plan.loose,
            };
            let fingerprint = pair.map_or(new, |index| known[index].to_owned());
            plan.reported.push(fingerprint.clone());
            list.push(Finding { fingerprint, ..finding });
        }
        // Nothing can have been fixed since an earlier review of this same commit.
        let holds = |fingerprint: &str| {
            let of_commit = self.reviews().filter(|(commit, _)| *commit == self.commit);
            of_commit.flat_map(|it| it.1).chain(&plan.reported).any(|it| it == fingerprint)
        };
        let fixed = self
            .own_threads()
            .filter(|(thread, fingerprint)| !thread.is_resolved && !holds(fingerprint));
        plan.fixed = fixed.map(|(thread, _)| thread.id.clone()).collect();
        plan
    }

    /// One that a person resolved stays known. One that was fixed is news if it comes back.
    fn known(&self) -> Vec<&str> {
        let has_thread = |fingerprint: &&str| self.own_threads().any(|it| it.1 == *fingerprint);
        let unthreaded = self.reviews().flat_map(|it| it.1).map(String::as_str);
        let threaded = self.own_threads().filter(|(thread, _)| !self.was_fixed(thread));
        let all = threaded.map(|it| it.1).chain(unthreaded.filter(|it| !has_thread(it)));
        let mut known: Vec<_> = all.collect();
        known.sort_unstable();
        known.dedup();
        known
    }

    fn was_fixed(&self, thread: &ReviewThread) -> bool {
        let resolves = |record: &EffectRecord| {
            matches!(&record.intent.effect, Effect::ResolveThread { thread_id, .. }
                if *thread_id == thread.id)
        };
        thread.is_resolved && self.earlier.iter().any(resolves)
    }

    fn own_threads(&self) -> impl Iterator<Item = (&ReviewThread, &str)> {
        let begun = self.threads.iter().filter_map(|it| Some((it, it.fingerprint.as_deref()?)));
        begun.filter(|(_, fingerprint)| identity::is_of(self.bot, fingerprint))
    }

    /// The commit of each, and what it reported.
    fn reviews(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.earlier.iter().filter_map(|record| match &record.intent.effect {
            Effect::Review { commit, .. } => Some((commit.as_str(), &record.intent.reported[..])),
            _ => None,
        })
    }
}

/// The same review with its findings in its body, if it is one that has any.
pub(crate) fn without_anchors(effect: &Effect) -> Option<Effect> {
    let Effect::Review { findings, .. } = effect else { return None };
    let mut plain = (!findings.is_empty()).then(|| effect.clone())?;
    if let Effect::Review { body, findings, .. } = &mut plain {
        *body = with_findings(body, &std::mem::take(findings));
    }
    Some(plain)
}

pub(super) fn with_findings(body: &str, findings: &[Finding]) -> String {
    let entries = findings.iter().map(|it| format!("\n\n**`{}`**\n\n{}", place(it), it.body));
    shorten(&format!("{body}{}", entries.collect::<String>()), MAX_BODY_CHARACTERS)
}

pub(super) fn place(Finding { path, start_line, line, on_old_side, .. }: &Finding) -> String {
    let start = start_line.map(|start| format!("{start}-")).unwrap_or_default();
    format!("{path}:{start}{line}{}", if *on_old_side { " (before the change)" } else { "" })
}
