//! Finds a distribution's kernel, and the modules that a guest needs of it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::error::cause_of;
use crate::paths;

const PREFIX: &str = "vmlinuz-";
/// Each comes after those that it may depend on.
const MODULES: [&str; 9] = [
    "virtio_ring",
    "virtio",
    "virtio_mmio",
    "virtio_console",
    "netfs",
    "fscache",
    "9pnet",
    "9pnet_virtio",
    "9p",
];
/// Some versions have these as parts of others.
const OPTIONAL: [&str; 4] = ["virtio_ring", "virtio", "netfs", "fscache"];
const COMPRESSIONS: [&str; 4] = ["", ".xz", ".zst", ".gz"];

#[derive(Hash)]
pub(super) struct Kernel {
    pub(super) image: PathBuf,
    /// Those that are not built in.
    pub(super) modules: Vec<PathBuf>,
}

impl Kernel {
    /// The one that is `chosen`, or else the newest in `/boot` that will do. The error says what
    /// is missing.
    pub(super) fn find(chosen: Option<&Path>) -> Result<Self, String> {
        if let Some(image) = chosen {
            return Self::at(image);
        }
        let mut images: Vec<_> = paths::children("/boot".as_ref()).collect();
        images.retain(|image| version_of(image).is_some());
        images.sort_by_key(|image| std::cmp::Reverse(numbers_in(image)));
        let mut found = images.iter().map(|image| Self::at(image));
        let newest = found.next().unwrap_or_else(|| Err("there is no kernel in /boot".into()));
        newest.or_else(|cause| found.find_map(Result::ok).ok_or(cause))
    }

    fn at(written: &Path) -> Result<Self, String> {
        let name = written.display();
        let image = File::open(written).and_then(|_| written.canonicalize());
        let image = image.map_err(|error| format!("cannot read {name}: {}", cause_of(&error)))?;
        let version = version_of(&image).ok_or(format!("{name} is not named {PREFIX}VERSION"))?;
        // An unpacked package has them beside its own `boot`.
        let tops = [image.ancestors().nth(2).unwrap_or(&image), Path::new("/")];
        let places = tops.into_iter().flat_map(|top| [top.join("lib"), top.join("usr/lib")]);
        let folder = places.map(|lib| lib.join("modules").join(version)).find(|it| it.is_dir());
        let folder = folder.ok_or(format!("{name} has no modules in /lib/modules/{version}"))?;

        let [built_in, loadable] = ["modules.builtin", "modules.order"]
            .map(|list| fs::read_to_string(folder.join(list)).unwrap_or_default());
        let mut modules = Vec::new();
        for module in MODULES {
            let ending = format!("/{module}.ko");
            let listed = loadable.lines().find(|line| line.ends_with(&ending));
            let files =
                listed.into_iter().flat_map(|it| COMPRESSIONS.map(|end| format!("{it}{end}")));
            match files.map(|file| folder.join(file)).find(|file| file.is_file()) {
                Some(file) => modules.push(file),
                None if OPTIONAL.contains(&module) => {}
                None if built_in.lines().any(|line| line.ends_with(&ending)) => {}
                None => return Err(format!("{name} lacks the module {module}")),
            }
        }
        Ok(Self { image, modules })
    }
}

fn version_of(image: &Path) -> Option<&str> {
    image.file_name()?.to_str()?.strip_prefix(PREFIX)
}

fn numbers_in(image: &Path) -> Vec<u64> {
    let parts = version_of(image).unwrap_or_default().split(|c: char| !c.is_ascii_digit());
    parts.filter_map(|part| part.parse().ok()).collect()
}
