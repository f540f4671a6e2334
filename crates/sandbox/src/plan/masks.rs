//! Applies `.cursorignore` and the deny lists to commands, for the files that exist now.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use drover_config::PathGlob;

use super::git::Git;
use super::patterns::IGNORE_FILE;
use super::{Environment, Isolation, Layout, Matcher, Patterns};
use crate::paths;

/// People ignore these to save noise, not to keep secrets, and builds fail without them.
#[rustfmt::skip]
const NEEDED_BY_BUILDS: &[&str] = &[
    "node_modules", "target", "vendor", ".venv", "venv", "__pycache__", ".pytest_cache",
    ".mypy_cache", ".ruff_cache", ".tox", "dist", "build", "out", "coverage", ".next", ".nuxt",
    ".turbo", ".cache", ".gradle", ".yarn",
];
/// Each is a mount, and is looked at before every command.
const MAX_MASKS: usize = 1000;
const MAX_VISITED: usize = 200_000;

struct Walk<'a, F> {
    layout: &'a mut Layout,
    patterns: &'a Patterns,
    matcher: Matcher,
    tracked: LazyCell<BTreeSet<PathBuf>, F>,
    hidden: Vec<PathBuf>,
    protected: usize,
    visited: usize,
    left_readable: Vec<PathBuf>,
}

pub(super) fn add(
    layout: &mut Layout,
    env: &mut Environment,
    patterns: &Patterns,
    git: &Git,
) -> io::Result<()> {
    let workspace = layout.workspace.clone();
    let mut roots = BTreeSet::new();
    if patterns.ignore_files.iter().flatten().any(|file| !file.search_only) {
        roots.insert(workspace.as_path());
        roots.extend(patterns.concealed.as_deref());
    }
    let is_whole = |glob: &&PathGlob| matches!(glob.glob(), "" | "**");
    for glob in &patterns.denied_writes {
        if is_whole(&glob) && !workspace.starts_with(glob.base()) {
            layout.protect(glob.base());
        } else if layout.is_writable(glob.base()) {
            roots.insert(glob.base());
        } else if workspace.starts_with(glob.base()) {
            roots.insert(&workspace);
        }
    }
    for glob in &patterns.denied_reads {
        if is_whole(&glob) && !glob.base().starts_with(&workspace) {
            layout.hide(glob.base());
        } else {
            roots.insert(glob.base());
        }
    }
    let open_ended =
        patterns.denied_writes.iter().filter(|glob| !is_whole(glob) && !layout.read_only);
    let open_ended: Vec<_> = open_ended
        .map(|glob| format!("{:?}", paths::shown(&glob.base().join(glob.glob()), &workspace)))
        .collect();
    if !open_ended.is_empty() {
        layout.warnings.push(format!(
            "Commands can still create new files that match the `Write` entries {} of the deny \
             list; only the files that exist now are protected from them.",
            open_ended.join(", ")
        ));
    }
    let outermost =
        roots.iter().filter(|root| !root.ancestors().skip(1).any(|up| roots.contains(up)));

    let mut walk = Walk {
        layout,
        patterns,
        matcher: Matcher::new(patterns, &workspace),
        tracked: LazyCell::new(|| git.tracked_files()),
        hidden: Vec::new(),
        protected: 0,
        visited: 0,
        left_readable: Vec::new(),
    };
    for root in outermost {
        if let Ok(metadata) = root.symlink_metadata() {
            walk.visit(root, metadata.is_dir(), Inherited::default());
        }
    }
    walk.warn();
    if !walk.hidden.is_empty() {
        // Or `git add -A` would commit the empty masks.
        let excludes =
            walk.layout.give("git-excludes", &git.excludes_with(&walk.hidden, &workspace))?;
        env.add_git_setting("core.excludesFile", &excludes.to_string_lossy());
    }
    Ok(())
}

/// What a folder passes on to its entries.
#[derive(Clone, Copy, Default)]
struct Inherited {
    unreadable: bool,
    protected: bool,
}

impl<F: FnOnce() -> BTreeSet<PathBuf>> Walk<'_, F> {
    fn visit(&mut self, path: &Path, is_dir: bool, mut inherited: Inherited) {
        self.visited += 1;
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        if self.is_over_limit() || name == ".git" || path == Path::new("/proc") {
            return;
        }
        let for_builds = is_dir && NEEDED_BY_BUILDS.contains(&name);
        let denied = self.patterns.denies_reading(path);
        let named = denied || self.matcher.names(path, is_dir, false);
        // The helper reads these from inside, and would take a masked one for an empty one.
        let holds_rules = name == IGNORE_FILE && path.parent() != Some(&self.layout.workspace);
        if (named || inherited.unreadable) && !holds_rules {
            if (denied || !for_builds) && self.hide(path) {
                return;
            }
            self.left_readable.extend((!inherited.unreadable).then(|| path.to_owned()));
            inherited.unreadable = true;
        }
        let holds_workspace = self.layout.workspace.starts_with(path);
        let is_protected = name == IGNORE_FILE || self.patterns.denies_writing(path);
        if is_protected && !inherited.protected && !holds_workspace {
            self.layout.protect(path);
            self.protected += 1;
            inherited.protected = true;
        }
        if is_dir && (holds_workspace || denied || !for_builds) {
            for entry in fs::read_dir(path).into_iter().flatten().flatten() {
                let is_dir = entry.file_type().is_ok_and(|kind| kind.is_dir());
                self.visit(&entry.path(), is_dir, inherited);
            }
        }
    }

    /// A mask on a tracked file would be committed as a change, and git can show the file anyway.
    fn hide(&mut self, path: &Path) -> bool {
        let Ok(real) = paths::real(path) else { return false };
        let holds_tracked = self.tracked.range(real.clone()..).next();
        let possible = !holds_tracked.is_some_and(|file| file.starts_with(&real))
            && !self.layout.workspace.starts_with(&real)
            // A symlink must not hide a system folder that it happens to name.
            && (real == path || real.is_file())
            // Landlock could leave a file out only by making its folder read-only.
            && !(self.layout.isolation == Isolation::Landlock && self.layout.is_writable(&real));
        if possible {
            self.layout.hide(path);
            self.hidden.push(real);
        }
        possible
    }

    fn is_over_limit(&self) -> bool {
        self.visited > MAX_VISITED || self.hidden.len() + self.protected >= MAX_MASKS
    }

    fn warn(&mut self) {
        const RULES: &str = ".cursorignore and the deny lists";
        if self.is_over_limit() {
            self.layout.warnings.push(format!(
                "{RULES} cover too many files to apply them all to commands; the file tools obey \
                 them in full. Name folders in place of files."
            ));
        }
        for file in self.matcher.invalid_files() {
            self.layout.warnings.push(format!(
                "{:?} has a pattern that is not valid, so it hides its whole folder. Correct it.",
                paths::shown(&file, &self.layout.workspace)
            ));
        }
        if self.left_readable.is_empty() {
            return;
        }
        self.left_readable.sort();
        let shown = |path: &PathBuf| format!("{:?}", paths::shown(path, &self.layout.workspace));
        let mut names: Vec<_> = self.left_readable.iter().take(5).map(shown).collect();
        let more = self.left_readable.len() - names.len();
        names.extend((more > 0).then(|| format!("{more} more")));
        let why = match self.layout.isolation {
            Isolation::Landlock => "the reduced sandbox cannot hide a part of the workspace",
            _ => "git tracks them or builds need them",
        };
        self.layout.warnings.push(format!(
            "{RULES} hide these from the file tools but not from commands, because {why}: {}.",
            names.join(", ")
        ));
    }
}
