//! What the browser and the desktop need of a sandbox.

use std::fmt;

use drover_protocol::SandboxLevel;
use drover_sandbox::{Command, Exit, Sandbox, SandboxError};

pub(crate) const CHROMIUM: &[&str] =
    &["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Facility {
    Browser,
    Desktop,
}

/// Why a facility cannot work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lack {
    Programs(Vec<&'static str>),
    FullSandbox,
}

impl Facility {
    pub const ALL: [Self; 2] = [Self::Browser, Self::Desktop];

    /// The tool through which a model uses it.
    pub fn tool(self) -> &'static str {
        match self {
            Self::Browser => "browser",
            Self::Desktop => "computer",
        }
    }

    /// Asks nothing of the sandbox's helper, and so misses programs that are in the workspace.
    pub fn lack(self, sandbox: &Sandbox) -> Option<Lack> {
        // In a sandbox with less, neither has a loopback of its own. With no sandbox, every user
        // of the machine could open the display.
        let is_possible = match sandbox.level() {
            SandboxLevel::Full => true,
            SandboxLevel::Reduced => false,
            SandboxLevel::Off => self == Self::Browser,
        };
        if !is_possible {
            return Some(Lack::FullSandbox);
        }
        let is_missing = |names: &&&[&str]| !names.iter().any(|name| sandbox.has_program(name));
        let missing: Vec<_> = self.programs().iter().filter(is_missing).map(|it| it[0]).collect();
        (!missing.is_empty()).then_some(Lack::Programs(missing))
    }

    /// As [`Self::lack`], but looks inside the sandbox for what seems to be missing.
    pub async fn lack_inside(self, sandbox: &Sandbox) -> Result<Option<Lack>, SandboxError> {
        const FIND_ANY: &str = r#"for name; do command -v "$name" && exit; done; exit 1"#;
        let suspects = match self.lack(sandbox) {
            Some(Lack::Programs(suspects)) => suspects,
            other => return Ok(other),
        };
        let mut missing = Vec::new();
        for names in self.programs().iter().filter(|names| suspects.contains(&names[0])) {
            let find = Command::new("/bin/sh").args(["-c", FIND_ANY, "sh"]).args(*names);
            if sandbox.output(find, &[], 4096).await?.exit != Exit::Code(0) {
                missing.push(names[0]);
            }
        }
        Ok((!missing.is_empty()).then_some(Lack::Programs(missing)))
    }

    /// Each with all the names that it may have.
    fn programs(self) -> &'static [&'static [&'static str]] {
        match self {
            Self::Browser => &[CHROMIUM],
            Self::Desktop => &[&["Xvfb"], &["openbox"], &["xdotool"], &["ffmpeg"]],
        }
    }
}

impl Lack {
    pub fn help(&self) -> String {
        match self {
            Self::Programs(names) => {
                format!("On Debian: apt-get install {}", names.join(" ").to_lowercase())
            }
            Self::FullSandbox => "docs/sandbox.md says how to get that.".to_owned(),
        }
    }
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Programs(names) => write!(f, "needs {}", names.join(", ")),
            Self::FullSandbox => f.write_str("needs the full sandbox"),
        }
    }
}
