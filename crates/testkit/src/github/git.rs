//! The bare repository behind a project.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

pub(crate) struct Bare(pub PathBuf);

impl Bare {
    pub(crate) fn create(folder: PathBuf) -> Self {
        fs::create_dir_all(&folder).expect("a writable folder");
        let bare = Self(folder);
        bare.git(&["init", "--quiet", "--bare", "--template=", "--initial-branch=main"]);
        bare
    }

    /// Each branch with its head.
    pub(crate) fn heads(&self) -> BTreeMap<String, String> {
        let list =
            self.git(&["for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads"]);
        let pairs = list.lines().filter_map(|line| line.split_once(' '));
        pairs.map(|(branch, commit)| (branch.to_owned(), commit.to_owned())).collect()
    }

    pub(crate) fn file(&self, commit: &str, path: &str) -> Option<String> {
        self.try_git(&["show", &format!("{commit}:{path}")], "")
    }

    pub(crate) fn has_commit(&self, commit: &str) -> bool {
        self.try_git(&["cat-file", "-e", &format!("{commit}^{{commit}}")], "").is_some()
    }

    /// A file with no text is deleted.
    pub(crate) fn commit<'a>(
        &self,
        branch: &str,
        parents: &[&str],
        by: &str,
        files: impl IntoIterator<Item = (&'a str, Option<String>)>,
    ) {
        let data = |text: &str| format!("data {}\n{text}\n", text.len());
        let mut script =
            format!("commit refs/heads/{branch}\ncommitter {by} <{by}@example.com> now\n");
        script += &data(&format!("Work on {branch}"));
        for (word, parent) in ["from", "merge"].iter().zip(parents) {
            script += &format!("{word} {parent}\n");
        }
        for (path, text) in files {
            script += &text.map_or(format!("D {path}\n"), |text| {
                format!("M 100644 inline {path}\n{}", data(&text))
            });
        }
        self.try_git(&["fast-import", "--quiet", "--date-format=now"], &script).expect("a commit");
    }

    /// What `head` changed since it left `base`, as the API lists it.
    pub(super) fn changes(&self, base: &str, head: &str) -> Vec<Value> {
        let range = format!("{base}...{head}");
        let names = self.git(&["diff", "--no-renames", "--name-only", "-z", &range]);
        let file = |path: &str| {
            let diff = self.git(&["diff", "--no-renames", &range, "--", path]);
            let patch = diff.find("\n@@").map(|start| diff[start + 1..].trim_end_matches('\n'));
            json!({"filename": path, "status": "modified", "patch": patch})
        };
        names.split_terminator('\0').map(file).collect()
    }

    pub(crate) fn git(&self, arguments: &[&str]) -> String {
        self.try_git(arguments, "").unwrap_or_else(|| panic!("git {arguments:?} failed"))
    }

    fn try_git(&self, arguments: &[&str], input: &str) -> Option<String> {
        let mut git = Command::new("git");
        git.args(arguments).env("GIT_DIR", &self.0).current_dir(&self.0);
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = git.spawn().expect("git");
        child.stdin.take().expect("a pipe").write_all(input.as_bytes()).expect("a pipe to git");
        let output = child.wait_with_output().ok().filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// Whether one hunk of `patch` shows all of the lines that a review comment names.
pub(super) fn shows(patch: &str, comment: &Value) -> bool {
    let Some(line) = comment["line"].as_u64() else { return false };
    let start = comment["start_line"].as_u64();
    let sign = if comment["side"] == "LEFT" { '-' } else { '+' };
    let mut hunks = patch.lines().filter_map(|head| {
        let range = head.strip_prefix("@@ ")?.split(' ').find_map(|it| it.strip_prefix(sign))?;
        let (first, length) = range.split_once(',').unwrap_or((range, "1"));
        let first: u64 = first.parse().ok()?;
        Some(first..first + length.parse::<u64>().ok()?)
    });
    start.is_none_or(|start| start < line)
        && hunks.any(|hunk| hunk.contains(&line) && hunk.contains(&start.unwrap_or(line)))
}
