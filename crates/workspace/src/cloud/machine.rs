//! A disk, and the sandboxes that run on it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use drover_config::{DiskChoice, MachineSettings, Resources, VmSettings};
use drover_sandbox::{Disk, Image, OverlaySupport, Sandbox, SandboxError, Spec};

use super::agent::{AgentFolder, Layout};
use super::environment::Build;
use super::{Result, Workspaces, blocking};
use crate::error::At;
use crate::files::{self, Folder};
use crate::git::Git;

pub(super) const WORKSPACE: &str = drover_sandbox::SERVER_WORKSPACE;
/// Where a sandbox can read the objects that its checkouts borrow.
pub(super) const OBJECTS: &str = "/git-objects";

pub(super) struct Machine {
    disk: Disk,
    objects: Option<PathBuf>,
    image: Option<Image>,
    temp: PathBuf,
    toolchains: Vec<PathBuf>,
    resources: Resources,
    hidden: Vec<PathBuf>,
    /// With the cache folder.
    vm: Option<(VmSettings, PathBuf)>,
}

impl Workspaces {
    /// Fails if `environment` asks for VMs, and the server lacks what they need.
    pub fn check_vms(environment: &MachineSettings) -> Result<()> {
        Ok(environment.vm.iter().try_for_each(|vm| drover_sandbox::check_vm(vm).map(drop))?)
    }

    pub(super) fn machine(
        &self,
        disk: Disk,
        build: Option<&Build>,
        temp: PathBuf,
        environment: &MachineSettings,
    ) -> Result<Machine> {
        let (toolchains, resources) = (environment.toolchains.clone(), environment.resources);
        let hidden = self.0.own_folders.clone();
        let (objects, image) = (build.map(Build::objects), build.map_or(Ok(None), Build::image)?);
        let vm = environment.vm.clone().map(|settings| (settings, self.0.cache.clone()));
        Ok(Machine { disk, objects, image, temp, toolchains, resources, hidden, vm })
    }
}

impl Machine {
    pub(super) fn disk(&self) -> &Disk {
        &self.disk
    }

    pub(super) fn spec(&self, variables: impl IntoIterator<Item = (String, String)>) -> Spec {
        let spec = self.spec_with("run", self.resources, variables);
        self.image.clone().into_iter().fold(spec, Spec::image)
    }

    /// It has no network, and no limit on the disk: an agent that filled that must still be saved.
    /// It is the host's git, as an image may have none, or one that an agent has replaced.
    pub(super) async fn git(&self) -> Result<Git> {
        let resources = Resources { disk_bytes: None, ..self.resources };
        let variables = [("GIT_CONFIG_GLOBAL".to_owned(), "/dev/null".to_owned())];
        Ok(Git::in_sandbox(Sandbox::start(self.spec_with("git", resources, variables)).await?))
    }

    fn spec_with(
        &self,
        purpose: &str,
        resources: Resources,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Spec {
        let spec = Spec::server(drover_sandbox::Machine {
            disk: self.disk.clone(),
            temp: self.temp.join(purpose),
            toolchains: self.toolchains.clone(),
            variables: variables.into_iter().collect(),
            resources,
        });
        let spec = spec.hide(self.hidden.clone());
        let spec = self.vm.iter().fold(spec, |spec, (vm, cache)| spec.vm(vm.clone(), cache));
        self.objects.iter().fold(spec, |spec, objects| spec.show(objects, OBJECTS))
    }

    /// A folder of the workspace, for the host.
    pub(super) fn folder(&self, path: &Path) -> Result<Folder> {
        let disk = Folder::open(self.disk.path());
        Ok(disk.and_then(|disk| disk.folder(&Path::new("workspace").join(path))).at(path)?)
    }

    /// Changes whenever a file of the workspace does. An overlay's reads only those that have.
    pub(super) async fn print(&self) -> Result<Option<String>> {
        let own = self.disk.own_files().at(self.disk.path())?.join("workspace");
        blocking(move || Ok(files::print(&own).at(&own)?)).await
    }

    pub(super) fn append(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let file = self.folder(Path::new(""))?.append(path);
        Ok(file.and_then(|mut file| file.write_all(bytes)).at(path)?)
    }
}

/// The disk whose files are at `place`.
pub(super) async fn disk(place: &Path, layout: Layout, build: Option<&Build>) -> Result<Disk> {
    let place = place.to_owned();
    match build.filter(|_| layout == Layout::Overlay).map(Build::disk) {
        Some(lower) => blocking(move || Ok(Disk::overlay(&lower, &place)?)).await,
        None => Ok(fs::create_dir_all(&place).at(&place).map(|()| Disk::folder(place))?),
    }
}

/// A disk that has the files of `build`: an overlay if that will do, and otherwise a copy.
pub(super) async fn new_disk(
    folder: &AgentFolder,
    build: Option<&Build>,
    environment: &MachineSettings,
) -> Result<(Disk, Layout)> {
    let Some(lower) = build.map(Build::disk) else {
        return Ok((disk(&folder.files(Layout::Plain), Layout::Plain, None).await?, Layout::Plain));
    };
    let (folder, choice) = (folder.clone(), environment.disk);
    blocking(move || {
        let agents = folder.path().parent().unwrap_or(folder.path());
        let will_do = match Disk::overlay_support(agents.parent().unwrap_or(agents)) {
            OverlaySupport::Full => true,
            OverlaySupport::NoRenames => choice == DiskChoice::Fast,
            OverlaySupport::None => false,
        };
        match will_do.then(|| Disk::overlay(&lower, &folder.files(Layout::Overlay))) {
            None | Some(Err(SandboxError::Overlay(_))) => {}
            Some(disk) => return Ok((disk?, Layout::Overlay)),
        }
        let place = folder.files(Layout::Copy);
        files::copy(&lower, &place).at(&place)?;
        Ok((Disk::folder(place), Layout::Copy))
    })
    .await
}
