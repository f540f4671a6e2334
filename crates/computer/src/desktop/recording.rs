//! Records the desktop as H.264 in MP4, which browsers and forges play.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use drover_sandbox::{Command, Expect};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::{Desktop, ffmpeg};
use crate::daemon::{self, Daemon};
use crate::error::{Result, failed};

const FRAMES_A_SECOND: u32 = 12;
const MAX_SECONDS: &str = "1800";
const TIME_TO_END: Duration = Duration::from_secs(20);
/// A video that ends on the very frame of the last change gives nobody time to see it.
const LAST_LOOK: Duration = Duration::from_millis(500);

pub(crate) struct Recording {
    pub(crate) path: String,
    desktop: Arc<Desktop>,
    ffmpeg: Daemon,
}

impl Recording {
    /// Returns once ffmpeg has its first frame.
    pub(crate) async fn start(desktop: Arc<Desktop>, path: &str) -> Result<Self> {
        let sandbox = &desktop.sandbox;
        // This makes the folders, and refuses what the file tools would.
        sandbox.write(path, Vec::new(), Expect::Anything).await?;
        // In fragments, so that what was written can be played even if the machine dies.
        let command = desktop
            .grab(FRAMES_A_SECOND)
            .args(["-t", MAX_SECONDS, "-c:v", "libx264", "-preset", "superfast", "-crf", "26"])
            .args(["-tune", "zerolatency", "-pix_fmt", "yuv420p", "-g", "60"])
            .args(["-movflags", "frag_keyframe+empty_moov", "-flush_packets", "1"])
            .args(["-progress", "pipe:1", "-f", "mp4"])
            .arg(file(&sandbox.workspace().join(path)));
        let mut ffmpeg = Daemon::start(sandbox, command).await?;
        if let Err(error) = ffmpeg.first_line("The recording").await {
            let _ = sandbox.delete(path).await;
            return Err(error);
        }
        Ok(Self { path: path.to_owned(), desktop, ffmpeg })
    }

    /// Leaves the file in one piece with its index first, so that a player can seek in it.
    pub(crate) async fn finish(&mut self) -> Result<()> {
        tokio::time::sleep(LAST_LOOK).await;
        if let Some(keyboard) = &mut self.ffmpeg.process.stdin {
            let _ = keyboard.write_all(b"q").await;
        }
        let _ = timeout(TIME_TO_END, self.ffmpeg.process.wait()).await;
        let last_words = self.ffmpeg.end().await;

        let sandbox = &self.desktop.sandbox;
        let video = sandbox.workspace().join(&self.path);
        let draft = sandbox.temp_dir().join("drover-desktop/video.mp4");
        let join = ffmpeg()
            .args(["-f", "mp4", "-i"])
            .arg(file(&video))
            .args(["-c", "copy", "-movflags", "+faststart"])
            .arg(file(&draft));
        daemon::run(sandbox, "ffmpeg", join, &[]).await.map_err(|error| {
            failed(format!("{} could not be finished. {error}\n{last_words}", self.path))
        })?;
        daemon::run(sandbox, "mv", Command::new("mv").args([draft, video]), &[]).await.map(drop)
    }
}

/// Without this, ffmpeg takes a colon in a name for the end of a protocol's.
fn file(path: &Path) -> OsString {
    let mut name = OsString::from("file:");
    name.push(path);
    name
}
