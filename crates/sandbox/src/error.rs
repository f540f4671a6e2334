use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum SandboxError {
    #[error("cannot use {path} as the {role}: {cause}")]
    Folder { role: String, path: String, cause: String },
    #[error("this machine cannot confine commands: {0}")]
    Unavailable(String),
    #[error("this machine cannot isolate a server's agents: {0}")]
    NotFull(String),
    #[error("no overlay can be had: {0}")]
    Overlay(String),
    #[error("the sandbox could not start: {0}")]
    Start(String),
    #[error("no VM can be started: {0}")]
    Vm(String),
    #[error("cannot start `{program}`: {cause}")]
    Spawn { program: String, cause: String },
    #[error("the sandbox has ended")]
    Ended,
}

impl SandboxError {
    pub fn help(&self) -> Option<String> {
        let help = match self {
            Self::Folder { .. } => "Check that the folder exists and that you may use it.",
            Self::Unavailable(_) => {
                "Allow user namespaces, or use a kernel with Landlock (docs/sandbox.md). On a \
                 machine that you can throw away, `--run-mode everything` runs without a sandbox."
            }
            Self::NotFull(_) => {
                "A server needs Linux 5.13 with Landlock, and must be allowed to create user \
                 namespaces and to mount /proc in them: on Ubuntu by an AppArmor profile, in Docker \
                 by its security options (docs/isolation.md)."
            }
            Self::Overlay(_) => "Run the server as the user who made it, on ext4, XFS or Btrfs.",
            Self::Start(_) => "`drover doctor` shows which sandbox this machine gives.",
            Self::Vm(_) => {
                "The server needs QEMU and a distribution's kernel: on Debian, qemu-system-x86 and \
                 linux-image-amd64. Where KVM does not work, set `vm.kvm = false` (docs/vms.md)."
            }
            Self::Ended => "Resume the agent to get a new one.",
            Self::Spawn { .. } => return None,
        };
        Some(help.to_owned())
    }
}

/// Why a file operation failed, in words meant for the model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum FileError {
    #[error("`{path}` does not exist.")]
    NotFound { path: String },
    #[error("`{path}` is a binary file ({size} bytes).")]
    Binary { path: String, size: u64 },
    #[error("`{path}` is too large: it has {size} bytes, and the limit is {limit}.")]
    TooLarge { path: String, size: u64, limit: u64 },
    #[error("`{path}` is a folder, not a file.")]
    IsFolder { path: String },
    #[error("`{path}` is not a folder.")]
    NotAFolder { path: String },
    #[error("`{path}` is a pipe, socket or device, not a regular file.")]
    Special { path: String },
    #[error("`{path}` already exists.")]
    AlreadyExists { path: String },
    #[error("`{path}` has changed since it was read. Read it again.")]
    Changed { path: String },
    #[error("The sandbox refused access to `{path}`: {reason}.")]
    Refused { path: String, reason: String },
    #[error("`{pattern}` is not a valid pattern: {cause}")]
    Pattern { pattern: String, cause: String },
    #[error("Cannot use `{path}`: {cause}.")]
    Io { path: String, cause: String },
    /// The sandbox itself failed; no other operation will work either.
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
}

impl FileError {
    pub fn help(&self) -> Option<String> {
        match self {
            Self::Sandbox(error) => error.help(),
            _ => None,
        }
    }

    pub(crate) fn from_io(path: &str, error: &std::io::Error) -> Self {
        let path = path.to_owned();
        match error.kind() {
            std::io::ErrorKind::NotFound => Self::NotFound { path },
            std::io::ErrorKind::IsADirectory => Self::IsFolder { path },
            std::io::ErrorKind::AlreadyExists => Self::AlreadyExists { path },
            _ => Self::Io { path, cause: cause_of(error) },
        }
    }
}

/// The system's words for an error, without its number.
pub(crate) fn cause_of(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}

/// Adds what was being done to a system error.
pub(crate) trait Doing<T> {
    fn doing(self, what: impl FnOnce() -> String) -> std::io::Result<T>;
}

impl<T, E: Into<std::io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, what: impl FnOnce() -> String) -> std::io::Result<T> {
        self.map_err(|error| {
            let error = error.into();
            std::io::Error::new(error.kind(), format!("cannot {}: {}", what(), cause_of(&error)))
        })
    }
}
