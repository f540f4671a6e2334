//! Makes an image the system of a build, which then needs the image no more.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::archive::Defaults;
use super::root::Root;
use crate::files;

const MAX_ACCOUNT_BYTES: u64 = 1 << 20;

/// `home` is the agent's. It blocks.
pub(super) fn lay(image: &Path, defaults: &Defaults, system: &Path, home: &Path) -> io::Result<()> {
    files::copy(image, system)?;
    let mut root = Root::new(system)?;
    if let Some(theirs) = home_of(&defaults.user, &read(&root, "/etc/passwd".as_ref())?) {
        // What the Dockerfile installed for its user is looked for below `$HOME`.
        fs::create_dir_all(home)?;
        let place = root.follow(&theirs)?;
        if theirs == Path::new(drover_config::SANDBOX_HOME) && place.is_dir() {
            files::copy(&place, home)?;
        } else {
            let entries = files::list(&place).unwrap_or_default();
            for name in entries.iter().filter_map(|entry| entry.file_name()) {
                symlink(theirs.join(name), home.join(name))?;
            }
        }
    }
    for (path, ours) in drover_sandbox::Image::account_files() {
        let theirs = read(&root, &path)?;
        let is_ours = |line: &str| ours.lines().any(|it| name_in(it) == name_in(line));
        let others = theirs.lines().filter(|line| !is_ours(line));
        let text: String = ours.lines().chain(others).flat_map(|line| [line, "\n"]).collect();
        root.file(&path, 0o644, text.as_bytes())?;
    }
    Ok(())
}

/// Empty if there is no such file.
fn read(root: &Root, path: &Path) -> io::Result<String> {
    let file = root.follow(path)?;
    if !file.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_ACCOUNT_BYTES) {
        return Ok(String::new());
    }
    Ok(String::from_utf8_lossy(&fs::read(file)?).into_owned())
}

fn name_in(line: &str) -> &str {
    line.split(':').next().unwrap_or_default()
}

/// `user` is as `USER` has it: a name or an id, and perhaps a group.
fn home_of(user: &str, accounts: &str) -> Option<PathBuf> {
    let user = Some(name_in(user)).filter(|user| !user.is_empty()).unwrap_or("0");
    let home = accounts.lines().find_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
        [name, _, id, _, _, home, ..] if name == user || id == user => Some(Path::new(home)),
        _ => None,
    })?;
    (home.is_absolute() && home.parent().is_some()).then(|| home.to_owned())
}
