//! A guest's first files: this binary as `/init`, its libraries, and the kernel's modules.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use super::kernel::Kernel;
use crate::{lock, paths};

/// Where the guest finds its modules, named so that they sort in the order of loading.
pub(crate) const MODULES: &str = "/modules";
const ITSELF: &str = "/proc/self/exe";
/// Each version of the binary leaves one behind.
const KEPT_UNUSED: Duration = Duration::from_secs(24 * 60 * 60);
const FOLDER: u32 = 0o040_755;
const PROGRAM: u32 = 0o100_755;

pub(super) struct Initramfs {
    pub(super) path: PathBuf,
    pub(super) size: u64,
    pub(super) library_folders: Vec<PathBuf>,
}

/// This binary, if `path` is empty, or one of its libraries.
#[derive(Hash)]
struct Loaded {
    path: PathBuf,
    /// What follows that much of the file, such as symbols, is never loaded.
    size: u64,
}

impl Initramfs {
    /// Writes it unless `cache` has it. It blocks.
    pub(super) fn for_kernel(kernel: &Kernel, cache: &Path) -> io::Result<Self> {
        static WRITING: Mutex<()> = Mutex::new(());
        let loaded = loaded();
        let mut hasher = DefaultHasher::new();
        (kernel, &loaded).hash(&mut hasher);
        for file in [Path::new(ITSELF), &kernel.image].map(fs::metadata) {
            file.map(|it| (it.ino(), it.mtime(), it.mtime_nsec()).hash(&mut hasher))?;
        }
        let path = std::path::absolute(cache.join(format!("{:016x}.cpio", hasher.finish())))?;

        let _alone = lock(&WRITING);
        if File::open(&path).and_then(|file| file.set_modified(SystemTime::now())).is_err() {
            fs::create_dir_all(cache)?;
            let age = |path: &PathBuf| path.metadata().ok()?.modified().ok()?.elapsed().ok();
            for unused in paths::children(cache).filter(|path| age(path) > Some(KEPT_UNUSED)) {
                let _ = fs::remove_file(unused);
            }
            let draft = path.with_extension(std::process::id().to_string());
            write(&draft, kernel, &loaded)?;
            fs::rename(draft, &path)?;
        }
        let folders = loaded.iter().filter_map(|library| library.path.parent());
        let mut library_folders: Vec<_> = folders.map(Path::to_owned).collect();
        library_folders.dedup();
        Ok(Self { size: path.metadata()?.len(), path, library_folders })
    }
}

fn write(file: &Path, kernel: &Kernel, loaded: &[Loaded]) -> io::Result<()> {
    let mut archive = Cpio(BufWriter::new(File::create(file)?));
    for Loaded { path, size } in loaded {
        match path.is_absolute() {
            true => archive.file(path, path, *size)?,
            false => archive.file("/init".as_ref(), ITSELF.as_ref(), *size)?,
        }
    }
    for (number, module) in kernel.modules.iter().enumerate() {
        let name = module.file_name().unwrap_or_default().display();
        let at = Path::new(MODULES).join(format!("{number:02}-{name}"));
        archive.file(&at, module, module.metadata()?.len())?;
    }
    archive.entry(b"TRAILER!!!", 0, 0, io::empty())?;
    archive.0.into_inner()?.sync_all()
}

/// The "newc" format, which is all that the kernel reads.
struct Cpio(BufWriter<File>);

impl Cpio {
    fn file(&mut self, at: &Path, from: &Path, size: u64) -> io::Result<()> {
        let folders: Vec<_> = at.ancestors().skip(1).collect();
        for folder in folders.into_iter().rev().skip(1) {
            self.entry(folder.as_os_str().as_bytes(), FOLDER, 0, io::empty())?;
        }
        self.entry(at.as_os_str().as_bytes(), PROGRAM, size, File::open(from)?)
    }

    fn entry(&mut self, name: &[u8], mode: u32, size: u64, from: impl Read) -> io::Result<()> {
        let name = name.strip_prefix(b"/").unwrap_or(name);
        let (links, name_size) = (1, name.len() as u64 + 1);
        let fields = [0, mode.into(), 0, 0, links, 0, size, 0, 0, 0, 0, name_size, 0];
        let header = format!("070701{}", fields.map(|field| format!("{field:08x}")).concat());
        let padding = |length: u64| &[0; 3][..length.wrapping_neg() as usize % 4];
        let after_name = padding(header.len() as u64 + name_size);
        self.0.write_all(&[header.as_bytes(), name, &[0], after_name].concat())?;
        if io::copy(&mut from.take(size), &mut self.0)? != size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.0.write_all(padding(size))
    }
}

/// Each library has the name by which the loader looks for it.
#[cfg(target_os = "linux")]
fn loaded() -> Vec<Loaded> {
    use std::ffi::{CStr, OsStr, c_int, c_void};

    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader passes a whole description, with a terminated name and as many headers
        // as it says. `all` is the vector below, which nothing else uses meanwhile.
        let (name, headers, all) = unsafe {
            let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            (CStr::from_ptr((*info).dlpi_name), headers, &mut *all.cast::<Vec<Loaded>>())
        };
        let size = headers.iter().map(|header| header.p_offset + header.p_filesz).max();
        // The binary comes first. The kernel's own library has no file.
        let path = Path::new(OsStr::from_bytes(if all.is_empty() { b"" } else { name.to_bytes() }));
        if all.is_empty() || path.is_absolute() {
            all.push(Loaded { path: path.to_owned(), size: size.unwrap_or(0) });
        }
        0
    }
    let mut all: Vec<Loaded> = Vec::new();
    // SAFETY: the callback takes its last argument for what it is, and that outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut all).cast()) };
    all
}

#[cfg(not(target_os = "linux"))]
fn loaded() -> Vec<Loaded> {
    Vec::new()
}
