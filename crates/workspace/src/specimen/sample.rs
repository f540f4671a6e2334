//! One checkout of a specimen. A second repository beside it, which no agent sees, tells what
//! has changed, so nothing that an agent does to its own has a say.

use std::fs;
use std::path::{Path, PathBuf};

use super::shelf::{IMPERSONAL, SET_ENTRIES, index_line};
use super::{Shelf, Specimen};
use crate::error::At;
use crate::git::{self, Git};
use crate::{Confinement, Result, changes};

const TREE: &str = "tree";
const RECORD: &str = "record.git";
const START: &str = "refs/start";
/// In the record: the folders that were made between the checkout and the start.
const INSTALLED: &str = "installed";
/// Running the tests leaves these, and compiled files could stand in for their sources.
const DEBRIS: &str = "__pycache__/\n.pytest_cache/\n";

pub struct Sample<'a> {
    pub confinement: &'a Confinement,
    /// Holds the checkout and the record.
    pub folder: PathBuf,
}

impl Sample<'_> {
    pub fn tree(&self) -> PathBuf {
        self.folder.join(TREE)
    }

    /// Checks out what the agent may see, in a folder that must be new.
    pub async fn create(&self, shelf: &Shelf, specimen: &Specimen) -> Result<()> {
        let record = Shelf::open(self.folder.join(RECORD)).await?;
        copy(shelf, &record, &specimen.shown).await?;
        record.run(&["update-ref", "refs/heads/main", &specimen.shown], b"").await?;
        record.run(&["symbolic-ref", "HEAD", "refs/heads/main"], b"").await?;
        let info = record.0.join("info");
        fs::create_dir_all(&info)
            .and_then(|()| fs::write(info.join("exclude"), DEBRIS))
            .at(&info)?;

        let git = self.sandbox().await?;
        git.run(&["clone", "--quiet", "--no-hardlinks", "--template=", RECORD, TREE]).await?;
        git.at(TREE.as_ref()).run(&["remote", "remove", "origin"]).await?;
        git.end().await;
        Ok(())
    }

    /// Changes count from here on, except inside the folders that have been added so far.
    pub async fn mark_start(&self) -> Result<()> {
        let git = self.recorder().await?;
        git.run(&["read-tree", "HEAD"]).await?;
        let list = ["ls-files", "-z", "--others", "--directory", "--no-empty-directory"];
        let listed = git.run(&list).await?;
        let folders = git::fields(&listed).filter(|path| path.ends_with(b"/"));
        let installed: Vec<_> = folders.map(git::path).collect();
        let start = snapshot(&git, &installed).await?;
        git.run(&["update-ref", START, &start]).await?;
        git.end().await;
        let file = self.folder.join(RECORD).join(INSTALLED);
        fs::write(&file, git::path_list(&installed)).at(&file)
    }

    /// What has changed since the start, for `git apply`.
    pub async fn patch(&self) -> Result<String> {
        let git = self.recorder().await?;
        git.run(&["read-tree", "--reset", START]).await?;
        let now = snapshot(&git, &self.installed()?).await?;
        let diff = ["diff-tree", "-r", "--binary", START, &now, "--"];
        let patch = match String::from_utf8(git.run(&diff).await?) {
            Ok(patch) => patch,
            // Text in another encoding cannot go into JSON, so all files are taken for binary.
            Err(_) => {
                let attributes = self.folder.join(RECORD).join("info/attributes");
                fs::write(&attributes, "* -diff\n").at(&attributes)?;
                String::from_utf8_lossy(&git.run(&diff).await?).into_owned()
            }
        };
        git.end().await;
        Ok(patch)
    }

    /// Applies an agent's `patch` and then the grader's files. Returns the paths whose changes were
    /// set aside: the grader's own, and those that the pathspecs in `protected` match.
    pub async fn apply(
        &self,
        shelf: &Shelf,
        specimen: &Specimen,
        patch: &str,
        protected: &[String],
    ) -> Result<Vec<PathBuf>> {
        copy(shelf, &Shelf(self.folder.join(RECORD)), &specimen.full).await?;
        let git = self.recorder().await?;
        let spare = git.with("GIT_INDEX_FILE", git.temp("index"));
        spare.run(&["read-tree", START]).await?;
        if !patch.is_empty() {
            spare.feed(&["apply", "--cached", "--whitespace=nowarn"], patch.as_bytes()).await?;
        }
        let mut matched = Vec::new();
        if !protected.is_empty() {
            let mut args = vec!["diff-index", "--cached", "-z", "--name-only", START, "--"];
            args.extend(protected.iter().map(String::as_str));
            matched.extend(git::fields(&spare.run(&args).await?).map(git::path));
        }
        let graders = changes::between(&git, &specimen.shown, &specimen.full).await?;
        let installed = self.installed()?;
        let mut set_aside = changes::staged_since(&spare, START).await?;
        set_aside.retain(|change| {
            matched.contains(&change.path)
                || graders.iter().any(|own| own.path == change.path)
                || installed.iter().any(|folder| change.path.starts_with(folder))
        });
        let undone = set_aside.iter().flat_map(|it| index_line(&it.path, it.old.as_ref()));
        let laid_over = graders.iter().flat_map(|it| index_line(&it.path, it.new.as_ref()));
        spare.feed(&SET_ENTRIES, &undone.chain(laid_over).collect::<Vec<_>>()).await?;
        let graded = git::line(&spare.run(&["write-tree"]).await?);
        git.run(&["read-tree", "--reset", "-u", &graded]).await?;
        git.end().await;
        Ok(set_aside.into_iter().map(|change| change.path).collect())
    }

    fn installed(&self) -> Result<Vec<PathBuf>> {
        let file = self.folder.join(RECORD).join(INSTALLED);
        Ok(git::fields(&fs::read(&file).at(&file)?).map(git::path).collect())
    }

    async fn sandbox(&self) -> Result<Git> {
        let git = Git::start(self.confinement, &self.folder).await?;
        let git = git.with("XDG_CONFIG_HOME", git.temp("none"));
        Ok(IMPERSONAL.into_iter().fold(git, |git, (name, value)| git.with(name, value)))
    }

    async fn recorder(&self) -> Result<Git> {
        // Left by a process that was killed.
        let _ = fs::remove_file(self.folder.join(RECORD).join("index.lock"));
        let git = self.sandbox().await?;
        let (record, tree) = (git.root().join(RECORD), git.root().join(TREE));
        Ok(git.at(TREE.as_ref()).with("GIT_DIR", record).with("GIT_WORK_TREE", tree))
    }
}

/// Only what `commit` holds, and nothing else of the shelf.
async fn copy(from: &Shelf, to: &Shelf, commit: &str) -> Result<()> {
    let packs = to.0.join("objects/pack/pack");
    let args = ["pack-objects", "--quiet", "--revs", "--window=0", &packs.to_string_lossy()];
    from.run(&args, format!("{commit}\n").as_bytes()).await.map(drop)
}

/// Brings the index up to date with the files, and returns its tree.
async fn snapshot(git: &Git, left_out: &[PathBuf]) -> Result<String> {
    git.run(&["add", "--update"]).await?;
    let listed = git.run(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
    let is_wanted = |path: &Path| !left_out.iter().any(|folder| path.starts_with(folder));
    // A folder in this list is a repository, which no patch can carry.
    let files = git::fields(&listed).filter(|path| !path.ends_with(b"/")).map(git::path);
    let files: Vec<_> = files.filter(|path| is_wanted(path)).collect();
    let add = ["update-index", "--add", "--replace", "-z", "--stdin"];
    git.feed(&add, &git::path_list(&files)).await?;
    Ok(git::line(&git.run(&["write-tree"]).await?))
}
