//! An environment's `vm` and `images` tables: the kernel and the system on which its agents run.

use std::num::NonZeroU8;
use std::path::PathBuf;

use serde::Deserialize;

use super::Reading;
use crate::ConfigError;
use crate::error::Fault;
use crate::section::{Section, wrong_value};

const CPUS: u8 = 2;
const NAMES: &str = r#"a list of images' names, such as ["localhost/base"]"#;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VmSettings {
    /// Without one, the newest that is installed.
    pub kernel: Option<PathBuf>,
    pub cpus: u8,
    pub may_use_kvm: bool,
}

/// What a repository's `image` and `build` may do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ImageSettings {
    pub allow: ImageUse,
    /// Without one, whichever of those that can be confined is installed.
    pub builder: Option<ImageBuilder>,
    /// The host's own images that repositories may name.
    pub local: Vec<String>,
    /// Logins for registries, as `podman login` writes them.
    pub auth_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageUse {
    None,
    /// Only `image`, for which nothing of the repository's runs on the host's kernel.
    Pull,
    Build,
}

impl Default for ImageUse {
    /// Under root, a Dockerfile's steps would run as the machine's root.
    fn default() -> Self {
        if rustix::process::geteuid().is_root() { Self::Pull } else { Self::Build }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageBuilder {
    Buildah,
    Podman,
    Docker,
}

#[derive(PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Isolation {
    Sandbox,
    Vm,
}

impl VmSettings {
    /// `None` unless the environment asks for VMs.
    pub(super) fn read(
        environment: &mut Section<'_>,
        reading: &mut Reading<'_>,
    ) -> Result<Option<Self>, ConfigError> {
        let isolation = environment.take("isolation", r#""sandbox" or "vm""#)?;
        let mut read = Self { kernel: None, cpus: CPUS, may_use_kvm: true };
        if let Some(mut table) = environment.take_table("vm")? {
            // Whoever wrote the table believes that agents are in VMs.
            if isolation.is_none() {
                let fix = r#"Set isolation = "vm" in the environment's own table."#;
                return Err(table.error(Fault::new("has no effect without `isolation`", fix)));
            }
            let kernel: Option<PathBuf> = table.take("kernel", "the path of a vmlinuz file")?;
            let cpus: Option<NonZeroU8> = table.take("cpus", "a number from 1 to 255")?;
            read = Self {
                kernel: kernel.map(|path| reading.path(&path)),
                cpus: cpus.map_or(CPUS, NonZeroU8::get),
                may_use_kvm: table.take("kvm", "true or false")?.unwrap_or(true),
            };
            table.finish(reading.warnings);
        }
        Ok((isolation == Some(Isolation::Vm)).then_some(read))
    }
}

impl ImageSettings {
    pub(super) fn read(
        environment: &mut Section<'_>,
        has_vms: bool,
        reading: &mut Reading<'_>,
    ) -> Result<Self, ConfigError> {
        let allow = if has_vms { ImageUse::Pull } else { ImageUse::default() };
        let Some(mut table) = environment.take_table("images")? else {
            return Ok(Self { allow, ..Self::default() });
        };
        let local = table.take_checked("local", NAMES, |names: Vec<String>| {
            let are_names = names.iter().all(|name| is_image_name(name));
            if are_names { Ok(names) } else { Err(wrong_value(NAMES)) }
        })?;
        let auth_file: Option<PathBuf> = table.take("auth_file", "the path of a JSON file")?;
        let read = Self {
            allow: table.take("allow", r#""build", "pull" or "none""#)?.unwrap_or(allow),
            builder: table.take("builder", r#""buildah", "podman" or "docker""#)?,
            local: local.unwrap_or_default(),
            auth_file: auth_file.map(|path| reading.path(&path)),
        };
        table.finish(reading.warnings);
        Ok(read)
    }
}

/// Whether a builder would take it for a reference, and not for an option or a URL.
pub fn is_image_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c))
        && !name.contains(":/")
        && name.len() <= 512
}
