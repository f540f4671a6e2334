//! The desktop as a stream of pictures. All watchers share one camera, which ends with the last.

use std::sync::Arc;

use bytes::Bytes;
use drover_sandbox::Stream;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::watch;

use super::Desktop;
use crate::daemon::Daemon;
use crate::error::Result;

const FRAMES_A_SECOND: u32 = 8;
const MAX_FRAME_BYTES: usize = 4 << 20;

pub(super) struct Camera {
    latest: watch::Receiver<Bytes>,
    _ffmpeg: Daemon,
}

pub struct Frames {
    latest: watch::Receiver<Bytes>,
    _camera: Arc<Camera>,
}

impl Frames {
    /// A JPEG of the screen: at once the first time, and then when it has changed. A slow reader
    /// misses frames. `None` once the desktop has ended.
    pub async fn next(&mut self) -> Option<Bytes> {
        loop {
            self.latest.changed().await.ok()?;
            let frame = self.latest.borrow_and_update().clone();
            if !frame.is_empty() {
                return Some(frame);
            }
        }
    }
}

impl Desktop {
    pub(crate) async fn watch(&self) -> Result<Frames> {
        let mut shared = self.camera.lock().await;
        let camera = match shared.upgrade().filter(|it| it.latest.has_changed().is_ok()) {
            Some(camera) => camera,
            None => Arc::new(self.start_camera().await?),
        };
        *shared = Arc::downgrade(&camera);
        let mut latest = camera.latest.clone();
        latest.mark_changed();
        Ok(Frames { latest, _camera: camera })
    }

    async fn start_camera(&self) -> Result<Camera> {
        let command = self
            .grab(FRAMES_A_SECOND)
            .args(["-pix_fmt", "yuvj420p", "-q:v", "4", "-flush_packets", "1"])
            .args(["-f", "mpjpeg", "-"]);
        let mut ffmpeg = Daemon::start(&self.sandbox, command).await?;
        let (frames, latest) = watch::channel(Bytes::new());
        if let Some(stdout) = ffmpeg.process.stdout.take() {
            tokio::spawn(async move {
                let mut stdout = BufReader::new(stdout);
                while let Some(frame) = read_part(&mut stdout).await {
                    frames.send_if_modified(|last| std::mem::replace(last, frame) != *last);
                }
            });
        }
        Ok(Camera { latest, _ffmpeg: ffmpeg })
    }
}

/// The next body of a multipart stream.
async fn read_part(stream: &mut BufReader<Stream>) -> Option<Bytes> {
    let mut length = None;
    loop {
        let mut line = String::new();
        (&mut *stream).take(256).read_line(&mut line).await.ok().filter(|count| *count > 0)?;
        match (line.trim().to_ascii_lowercase().as_str(), length) {
            ("", Some(length @ ..=MAX_FRAME_BYTES)) => {
                let mut body = vec![0; length];
                return stream.read_exact(&mut body).await.ok().map(|_| body.into());
            }
            (line, _) => {
                length = line.strip_prefix("content-length: ").and_then(|it| it.parse().ok());
            }
        }
    }
}
