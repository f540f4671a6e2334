//! Makes a build's checkouts, and moves an agent's view of one to where that agent starts.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Build, Built};
use crate::cloud::machine::{Machine, OBJECTS};
use crate::cloud::remote::{Repo, lfs};
use crate::cloud::source::{Source, Start};
use crate::cloud::{CloudError, Result, blocking, digest};
use crate::error::At;
use crate::files::{self, Folder};
use crate::git::Git;

/// Repacking would copy what is borrowed, and could go on after the command that began it.
const CONFIG: &str = "[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";

pub(super) async fn create(
    machine: &Machine,
    git: &Git,
    build: &Build,
    source: &Source,
) -> Result<Built> {
    let mut built = Vec::new();
    for source in source.with_submodules() {
        built.push(create_one(machine, git, build, source).await?);
    }
    for parent in source.with_submodules().into_iter().filter(|it| !it.submodules.is_empty()) {
        let git = git.at(&parent.folder);
        for submodule in &parent.submodules {
            let path = submodule.folder.strip_prefix(&parent.folder).unwrap_or(&submodule.folder);
            git.run(&["submodule", "--quiet", "init", "--", &path.to_string_lossy()]).await?;
        }
    }
    if !source.submodules.is_empty() {
        git.at(&source.folder).run(&["submodule", "--quiet", "absorbgitdirs"]).await?;
    }
    if source.folder.as_os_str().is_empty() {
        machine.append(".git/info/exclude".as_ref(), b"/artifacts/\n")?;
    }
    Ok(built.swap_remove(0))
}

async fn create_one(machine: &Machine, git: &Git, build: &Build, source: &Source) -> Result<Built> {
    let name = digest([source.folder.as_os_str().as_encoded_bytes()]);
    let objects = build.objects().join(&name);
    let mut branches = BTreeMap::new();
    let mut refs = String::new();
    let uploaded = &source.commit.repo;
    if source.mirror.as_ref().is_none_or(|mirror| mirror.repo.path() != uploaded.path()) {
        link_objects(uploaded, &objects).await?;
    }
    if let Some(mirror) = &source.mirror {
        let _alone = mirror.lock().await?;
        link_objects(&mirror.repo, &objects).await?;
        let args = ["for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags"];
        let listing = mirror.repo.git(&args).run().await?;
        for line in listing.split(|byte| *byte == b'\n').filter_map(|it| str::from_utf8(it).ok()) {
            match line.strip_prefix("refs/heads/").and_then(|line| line.split_once(' ')) {
                Some((branch, id)) => {
                    branches.insert(branch.to_owned(), id.to_owned());
                    refs.push_str(&format!("{id} refs/remotes/origin/{branch}\n"));
                }
                None => refs.extend(line.split_once(' ').map(|(tag, id)| format!("{id} {tag}\n"))),
            }
        }
    }
    // An agent's branch is written by the host, which knows only this format.
    let init = git.with("GIT_DEFAULT_REF_FORMAT", "files").with("GIT_DEFAULT_HASH", "sha1");
    init.run(&["init", "--quiet", "--template=", &format!("./{}", source.folder.display())])
        .await?;
    let (git, git_folder) = (git.at(&source.folder), source.folder.join(".git"));
    let alternates = format!("{OBJECTS}/{name}\n");
    machine.append(&git_folder.join("objects/info/alternates"), alternates.as_bytes())?;
    machine.append(&git_folder.join("packed-refs"), refs.as_bytes())?;
    machine.append(&git_folder.join("config"), CONFIG.as_bytes())?;
    if let Some(mirror) = &source.mirror {
        git.run(&["remote", "add", "origin", mirror.address.as_str()]).await?;
    }
    check_out(machine, &git, source).await?;
    Ok(Built { commit: source.commit.id.clone(), branches })
}

async fn link_objects(repo: &Repo, objects: &Path) -> Result<()> {
    let (from, to) = (repo.path().join("objects"), objects.to_owned());
    blocking(move || {
        let linked = Folder::open(&from).at(&from)?.walk(&mut |node| {
            if node.is_file() {
                files::share(&from.join(node.path), &to.join(node.path))?;
            }
            Ok(node.name != "info")
        });
        Ok(linked.at(&to)?)
    })
    .await
}

async fn check_out(machine: &Machine, git: &Git, source: &Source) -> Result<()> {
    if source.commit.uses_lfs {
        supply_lfs(machine, git, source).await.map_err(|error| {
            let url = source.mirror.as_ref().map(|mirror| mirror.address.to_string());
            error.reworded(|said| CloudError::Lfs {
                url: url.unwrap_or("the transfer".into()),
                said,
            })
        })?;
    }
    git.run(&["checkout", "--quiet", "--force", "--detach", &source.commit.id, "--"]).await?;
    Ok(())
}

async fn supply_lfs(machine: &Machine, git: &Git, source: &Source) -> Result<()> {
    let mut stores = vec![source.commit.repo.path().to_owned()];
    stores.extend(source.mirror.iter().map(|mirror| mirror.repo.path().to_owned()));
    let places: Vec<_> =
        lfs::needed(&source.commit).await?.iter().map(|it| lfs::place(it)).collect();
    let find = move |place: &PathBuf| stores.iter().map(|it| it.join(place)).find(|it| it.exists());
    if let Some((mirror, base)) = source.mirror.as_ref().zip(source.base.as_ref())
        && places.iter().any(|place| find(place).is_none())
    {
        mirror.fetch_lfs(base, source.lfs_server.as_ref()).await?;
    }
    let git_folder = machine.folder(&source.folder.join(".git"))?;
    blocking(move || {
        for place in places.iter().filter(|place| git_folder.file(place).is_err()) {
            let object = find(place).ok_or(io::ErrorKind::NotFound).at(place)?;
            let mut object = std::fs::File::open(object).at(place)?;
            io::copy(&mut object, &mut git_folder.create(place).at(place)?).at(place)?;
        }
        Ok(())
    })
    .await?;
    git.run(&["lfs", "install", "--local", "--skip-repo"]).await?;
    Ok(())
}

/// Puts a new view on the agent's branch. No process runs if the build is up to date.
pub(crate) async fn begin(machine: &Machine, start: &Start, built: &Built) -> Result<()> {
    let Start { source, branches, checkout, .. } = start;
    let has_moved = |(name, id): (&String, &String)| built.branches.get(name) != Some(id);
    let has_other_files = built.commit != checkout.files;
    let is_unsaved = checkout.head.as_ref() != Some(&checkout.files);
    if has_other_files || is_unsaved || branches.iter().any(has_moved) {
        let whole = machine.git().await?;
        let git = whole.at(&source.folder);
        let wanted: Vec<_> = branches.values().chain([&checkout.files]).collect();
        let had = branches.keys().filter_map(|name| built.branches.get(name));
        let had: Vec<_> = had.chain([&built.commit]).collect();
        send_objects(&git, &source.commit.repo, &wanted, &had).await?;
        if has_other_files {
            check_out(machine, &git, source).await?;
        }
        if is_unsaved {
            git.run(&["update-ref", "refs/drover/start", &checkout.files]).await?;
            match &checkout.head {
                Some(head) => git.run(&["reset", "--quiet", head, "--"]).await?,
                None => git.run(&["read-tree", "--empty"]).await?,
            };
        }
        whole.end().await;
    }
    let git_folder = machine.folder(&source.folder.join(".git"))?;
    let write = |name: &str, text: &str| {
        let written = git_folder.create(name.as_ref()).and_then(|mut it| writeln!(it, "{text}"));
        written.at(name.as_ref())
    };
    let own = &checkout.branch;
    write("HEAD", &format!("ref: refs/heads/{own}"))?;
    if let Some(head) = &checkout.head {
        write(&format!("refs/heads/{own}"), head)?;
    }
    for (name, id) in branches {
        if has_moved((name, id)) {
            write(&format!("refs/remotes/origin/{name}"), id)?;
        }
        if !Path::new(own).starts_with(name) && !Path::new(name).starts_with(own) {
            write(&format!("refs/heads/{name}"), id)?;
        }
    }
    Ok(())
}

/// Gives a workspace the commits `wanted`. It has `had`, which `from` may not.
pub(crate) async fn send_objects(
    git: &Git,
    from: &Repo,
    wanted: &[&String],
    had: &[&String],
) -> Result<()> {
    let mut revisions: String = wanted.iter().map(|id| format!("{id}\n")).collect();
    for id in had {
        revisions.extend(from.commit(id).await?.map(|id| format!("^{id}\n")));
    }
    let packing = from.git(&["pack-objects", "--quiet", "--revs", "--stdout"]);
    let (mut packing, asking) = packing.start_with(revisions.as_bytes())?;
    let pack = packing.child.stdout.take().ok_or(io::ErrorKind::BrokenPipe).at(from.path())?;
    let (_, packed, taken) = tokio::join!(
        asking,
        packing.finish(),
        git.stream(&["index-pack", "--stdin"], pack, tokio::io::sink())
    );
    taken?;
    packed.map(drop)
}
