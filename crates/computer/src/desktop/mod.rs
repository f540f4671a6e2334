//! A virtual screen with a window manager. xdotool works it, and ffmpeg looks at it.

mod frames;
mod input;
mod recording;

use std::sync::{Arc, Weak};

use drover_sandbox::{Command, Expect, Sandbox};
use tokio::sync::Mutex;

use self::frames::Camera;
pub use self::frames::Frames;
pub use self::input::{Button, Input};
pub(crate) use self::recording::Recording;
use crate::daemon::{self, Daemon};
use crate::error::Result;

/// Width and height. Providers scale a larger picture down, and a model's clicks then miss.
pub const SCREEN: (u32, u32) = (1280, 800);

pub(crate) struct Desktop {
    sandbox: Arc<Sandbox>,
    pub(crate) display: String,
    /// The X server and the window manager.
    daemons: [Daemon; 2],
    camera: Mutex<Weak<Camera>>,
}

impl Desktop {
    pub(crate) async fn start(sandbox: Arc<Sandbox>) -> Result<Self> {
        let screen = format!("{}x{}x24", SCREEN.0, SCREEN.1);
        // What is left is an abstract socket, which only the sandbox's own network has.
        let server = Command::new("Xvfb")
            .args(["-displayfd", "1", "-noreset", "-screen", "0", &screen])
            .args(["-nolisten", "tcp", "-nolisten", "unix", "-s", "0"]);
        let mut server = Daemon::start(&sandbox, server).await?;
        let display = format!(":{}", server.first_line("Xvfb").await?);

        let folder = sandbox.temp_dir().join("drover-desktop");
        let settings = folder.join("openbox.xml").to_string_lossy().into_owned();
        sandbox.write(&settings, include_bytes!("openbox.xml").into(), Expect::Anything).await?;
        let manager = Command::new("openbox")
            .args(["--sm-disable", "--config-file", &settings, "--startup", "echo ready"])
            .env("DISPLAY", &display)
            .env("XDG_CACHE_HOME", &folder);
        let mut manager = Daemon::start(&sandbox, manager).await?;
        manager.first_line("openbox").await?;
        Ok(Self { sandbox, display, daemons: [server, manager], camera: Mutex::default() })
    }

    pub(crate) async fn is_running(&self) -> bool {
        self.daemons[0].is_running().await && self.daemons[1].is_running().await
    }

    pub(crate) async fn screenshot(&self) -> Result<Vec<u8>> {
        let png = self.grab(30).args(["-frames:v", "1", "-c:v", "png", "-f", "image2pipe", "-"]);
        daemon::run(&self.sandbox, "ffmpeg", png, &[]).await
    }

    /// ffmpeg, reading the screen this many times a second.
    fn grab(&self, rate: u32) -> Command {
        let (size, rate) = (format!("{}x{}", SCREEN.0, SCREEN.1), rate.to_string());
        ffmpeg().args(["-probesize", "32", "-f", "x11grab", "-video_size", &size]).args([
            "-framerate",
            &rate,
            "-i",
            &self.display,
            "-threads",
            "1",
        ])
    }
}

fn ffmpeg() -> Command {
    Command::new("ffmpeg").args(["-v", "error", "-y", "-filter_threads", "1"])
}
