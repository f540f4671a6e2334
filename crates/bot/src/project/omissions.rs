//! What looks like a part of a bot on the disk, and is not among its files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::layout::may_define;
use super::read::{project_folder, walk, walker};
use crate::folder::{OWN_FOLDERS, own_folder};
use crate::{Problem, Problems};

/// A warning for each such file or folder of the project in `dir`.
pub fn left_out(dir: &Path) -> Vec<Problem> {
    let project = project_folder(dir);
    let Ok(real) = project.canonicalize() else { return Vec::new() };
    let own = own_folder(&real);
    let warning = |path: &Path, message: &str, help: &str| Problem {
        file: path.strip_prefix(&real).ok().map(Path::to_owned),
        ..Problem::new("", message).with_help(help.to_owned())
    };

    let mut warnings = Vec::new();
    for path in ignored_by_git(&real, &own).iter().filter(|path| is_part(&own, path)) {
        let help = "Take it out of .gitignore, or name it in .droverignore if that is meant.";
        warnings.push(warning(path, "this is not read, since .gitignore names it", help));
    }
    let former = real.join(OWN_FOLDERS[1]);
    let mut within = walk(&real, Some(former.clone())).flatten();
    if former != own && within.any(|entry| is_part(&former, entry.path())) {
        let help = "Move what the bot needs into bot/.";
        warnings.push(warning(&former, "this is not read, since there is a bot/", help));
    }
    Problems(warnings).below(&project).0
}

/// Of a folder that is ignored whole, only the folder. What .droverignore names is meant to go.
fn ignored_by_git(project: &Path, own: &Path) -> Vec<PathBuf> {
    let paths = |walk: ignore::Walk| walk.flatten().map(ignore::DirEntry::into_path);
    let taken: Arc<HashSet<_>> = Arc::new(paths(walk(project, Some(own.to_owned()))).collect());
    let (parents, own) = (Arc::clone(&taken), own.to_owned());
    let is_wanted = move |path: &Path| {
        path.starts_with(&own) && path.parent().is_some_and(|it| parents.contains(it))
    };
    let all = walker(project, is_wanted).git_ignore(false).sort_by_file_path(Path::cmp).build();
    // The output of `tsc` may lie beside its source.
    let is_built = |path: &Path| taken.contains(&path.with_extension("ts")) && path.is_file();
    paths(all).filter(|path| !taken.contains(path) && !is_built(path)).collect()
}

fn is_part(folder: &Path, path: &Path) -> bool {
    let relative = path.strip_prefix(folder).ok().and_then(Path::to_str);
    relative.is_some_and(|relative| may_define(relative, path.is_dir()))
}
