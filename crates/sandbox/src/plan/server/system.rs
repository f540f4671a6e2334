//! The system's folders, as a server's sandbox sees them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use drover_config::SANDBOX_HOME;

use crate::paths;
use crate::plan::{Layout, Plan, Root, View};

const FOLDERS: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"];

/// What programs need of `/etc`. Even files that all may read hold secrets there, so it is a list
/// of what is shown.
#[rustfmt::skip]
const IN_ETC: &[&str] = &[
    "alternatives", "ld.so.cache", "localtime", "os-release", "protocols", "services", "mime.types",
    "fonts", "ssl/certs", "ssl/cert.pem", "ssl/ca-bundle.pem", "ssl/openssl.cnf", "pki/ca-trust",
    "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/java", "crypto-policies",
    "ca-certificates/extracted", "maven/m2.conf", "maven/logging", "php", "R", "mono", "texmf",
    "chromium.d",
];
const STARTS_IN_ETC: &[&str] = &["java", "ld-musl-", "ImageMagick"];

/// Worked out once a process.
pub(super) fn view() -> View {
    static VIEW: LazyLock<View> = LazyLock::new(|| {
        let etc = Path::new("/etc");
        let mut layout = Layout::new(&Plan::default(), Root::Empty, PathBuf::new());
        FOLDERS.iter().for_each(|folder| layout.show(folder.as_ref()));
        let versioned = paths::children(etc).filter(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            STARTS_IN_ETC.iter().any(|start| name.starts_with(start))
        });
        for path in IN_ETC.iter().map(|name| etc.join(name)).chain(versioned) {
            layout.show(&path);
            hide_private(&mut layout, path);
        }
        layout.finish().0
    });
    VIEW.clone()
}

/// If the server is root, so are commands, and modes alone would keep nothing from them.
fn hide_private(layout: &mut Layout, path: PathBuf) {
    match fs::symlink_metadata(&path) {
        Ok(metadata) if metadata.permissions().mode() & 0o004 == 0 => layout.hide(path),
        Ok(metadata) if metadata.is_dir() => {
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            let entries = entries.filter(|it| !it.file_type().is_ok_and(|kind| kind.is_symlink()));
            entries.for_each(|entry| hide_private(layout, entry.path()));
        }
        _ => {}
    }
}

pub(super) fn user_name() -> &'static str {
    if rustix::process::geteuid().is_root() { "root" } else { "agent" }
}

/// These take the place of the host's, which name its people and its neighbours.
pub(crate) fn own_files() -> Vec<(PathBuf, String)> {
    let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let name = user_name();
    let nobody = "nobody:x:65534:65534::/nonexistent:/bin/false";
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    vec![
        ("/etc/passwd".into(), format!("{name}:x:{uid}:{gid}::{SANDBOX_HOME}:/bin/sh\n{nobody}\n")),
        ("/etc/group".into(), format!("{name}:x:{gid}:\nnogroup:x:65534:\n")),
        ("/etc/hosts".into(), format!("127.0.0.1 localhost {host}\n::1 localhost\n")),
    ]
}
