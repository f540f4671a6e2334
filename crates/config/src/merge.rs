//! The question that every layer's entries pass when they are combined: is this one trusted?

use crate::report::printable;
use crate::verdict::Entry;
use crate::{Layer, Origin, TrustItem, Warning, WarningKind};

#[derive(Default)]
pub(crate) struct Merge {
    pub trusted: bool,
    pub trusts_hooks: bool,
    pub on_server: bool,
    /// What a server does not let a repository have.
    pub refused: Vec<(Origin, String)>,
    pub warnings: Vec<Warning>,
    pub needs_trust: Vec<TrustItem>,
    /// Restrictions that hold only inside a sandbox.
    pub needs_sandbox: Vec<Origin>,
}

impl Merge {
    pub(crate) fn on_server() -> Self {
        Self { trusted: true, on_server: true, ..Self::default() }
    }

    /// As [`Self::admits`], for what widens the sandbox.
    pub(crate) fn admits_wider(&mut self, origin: &Origin, what: impl FnOnce() -> String) -> bool {
        if self.on_server && origin.layer == Layer::Repository {
            self.refuse(origin, &what(), "a repository may not loosen a server's sandbox");
            return false;
        }
        self.admits(origin, what)
    }

    pub(crate) fn refuse(&mut self, origin: &Origin, what: &str, why: &str) {
        let message = format!("skipped, because {why}: {what}");
        self.warnings.push(Warning::at(origin, WarningKind::NotEnforced, message));
        if origin.layer == Layer::Repository {
            self.refused.push((origin.clone(), what.to_owned()));
        }
    }

    /// Whether something that runs code or loosens a limit applies. `what` names it.
    pub(crate) fn admits(&mut self, origin: &Origin, what: impl FnOnce() -> String) -> bool {
        if origin.layer != Layer::Repository {
            return true;
        }
        let description = printable(&what());
        if !self.trusted {
            let message = format!("skipped until the repository is trusted: {description}");
            self.warnings.push(Warning::at(origin, WarningKind::Untrusted, message));
        }
        self.needs_trust.push(TrustItem { file: origin.file.clone(), description });
        self.trusted
    }

    /// One file's list if it applies, else nothing.
    pub(crate) fn admitted<'a, P>(&mut self, list: &'a [Entry<P>], what: &str) -> &'a [Entry<P>] {
        let Some(first) = list.first() else { return list };
        let texts: Vec<_> = list.iter().map(|entry| entry.origin.text.as_str()).collect();
        let admitted = self.admits(&list_origin(first), || format!("{what} {}", texts.join(", ")));
        if admitted { list } else { &[] }
    }

    pub(crate) fn overridden(&mut self, origin: &Origin, by: &Origin) {
        let message =
            format!("has no effect, because `{}` in {} overrides it", by.key, by.file.display());
        self.warnings.push(Warning::at(origin, WarningKind::NotEnforced, message));
    }
}

/// The place of the list that starts with `first`.
pub(crate) fn list_origin<P>(first: &Entry<P>) -> Origin {
    let key = first.origin.key.split('[').next().unwrap_or_default().to_owned();
    Origin { key, ..first.origin.clone() }
}
