//! One sandbox's browser and desktop. Each starts on first use, and again after it has died.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use drover_sandbox::Sandbox;
use tokio::sync::{Mutex, OnceCell};

use crate::browser::Browser;
use crate::desktop::{Desktop, Recording};
use crate::error::{Result, failed};
use crate::{Browse, Frames, Input, Seen};

pub struct Computer {
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) proxy_port: OnceCell<Option<u16>>,
    has_desktop: bool,
    desktop: Mutex<Option<Arc<Desktop>>>,
    browser: Mutex<Option<Box<Browser>>>,
    recording: Mutex<Option<Box<Recording>>>,
    was_used: AtomicBool,
    is_desktop_on: AtomicBool,
}

impl Computer {
    /// With a desktop, the browser's window is on it. Without, the browser is headless.
    pub fn new(sandbox: Arc<Sandbox>, has_desktop: bool) -> Self {
        Self {
            sandbox,
            proxy_port: OnceCell::new(),
            has_desktop,
            desktop: Mutex::default(),
            browser: Mutex::default(),
            recording: Mutex::default(),
            was_used: AtomicBool::new(false),
            is_desktop_on: AtomicBool::new(false),
        }
    }

    pub fn has_desktop(&self) -> bool {
        self.has_desktop
    }

    pub fn is_desktop_on(&self) -> bool {
        self.is_desktop_on.load(Ordering::Relaxed)
    }

    /// Whether it has shown a page, a desktop or a port.
    pub fn was_used(&self) -> bool {
        self.was_used.load(Ordering::Relaxed)
    }

    pub async fn browse(&self, step: &Browse, patience: Duration) -> Result<Seen> {
        let mut slot = self.browser.lock().await;
        let lost = self.bury(&mut slot).await;
        let browser = match (&mut *slot, step, lost) {
            (Some(browser), ..) => browser,
            (None, Browse::Navigate(_), _) | (None, _, None) => slot.insert(self.launch().await?),
            (None, _, Some(cause)) => return Err(failed(cause)),
        };
        let seen = browser.take(step, patience).await;
        match self.bury(&mut slot).await {
            Some(cause) => Err(failed(cause)),
            None => seen,
        }
    }

    /// Gives a person who comes to an empty desktop something to work with.
    pub async fn open_browser(&self) -> Result<()> {
        // A browser that is busy is open.
        let Ok(mut slot) = self.browser.try_lock() else { return Ok(()) };
        self.bury(&mut slot).await;
        if slot.is_none() {
            *slot = Some(self.launch().await?);
        }
        Ok(())
    }

    /// The value of `DISPLAY` that puts a program on the desktop.
    pub async fn display(&self) -> Result<String> {
        Ok(self.desktop().await?.display.clone())
    }

    pub async fn input(&self, input: &Input) -> Result<()> {
        self.desktop().await?.input(input).await
    }

    /// A PNG of the desktop.
    pub async fn screenshot(&self) -> Result<Vec<u8>> {
        self.desktop().await?.screenshot().await
    }

    pub async fn watch(&self) -> Result<Frames> {
        self.desktop().await?.watch().await
    }

    /// Records the desktop to an MP4 file.
    pub async fn start_recording(&self, path: &str) -> Result<()> {
        let mut slot = self.recording.lock().await;
        if let Some(recording) = &*slot {
            return Err(failed(format!("{} is being recorded. Stop that first.", recording.path)));
        }
        *slot = Some(Box::new(Recording::start(self.desktop().await?, path).await?));
        Ok(())
    }

    /// The finished file's path, or `None` if nothing was being recorded.
    pub async fn stop_recording(&self) -> Result<Option<String>> {
        let mut slot = self.recording.lock().await;
        // It stays in its slot meanwhile, for the run's end to finish if this call is dropped.
        let Some(recording) = &mut *slot else { return Ok(None) };
        let finished = recording.finish().await;
        let path = slot.take().map(|recording| recording.path);
        finished.map(|()| path)
    }

    /// Ends the browser and removes its profile, which may hold a person's logins. All else ends
    /// with the sandbox.
    pub async fn close(&self) {
        if let Some(mut browser) = self.browser.lock().await.take() {
            browser.close().await;
        }
    }

    pub(crate) fn note_use(&self) {
        self.was_used.store(true, Ordering::Relaxed);
    }

    /// Clears away a browser that is of no more use, and says what became of it.
    async fn bury(&self, slot: &mut Option<Box<Browser>>) -> Option<String> {
        let fate = slot.as_ref()?.fate()?;
        slot.take()?.close().await;
        Some(format!("{fate} Its pages and logins are gone. `navigate` starts a new browser."))
    }

    async fn launch(&self) -> Result<Box<Browser>> {
        let desktop = if self.has_desktop { Some(self.desktop().await?) } else { None };
        let browser = Browser::launch(Arc::clone(&self.sandbox), desktop).await?;
        self.note_use();
        Ok(Box::new(browser))
    }

    async fn desktop(&self) -> Result<Arc<Desktop>> {
        if !self.has_desktop {
            return Err(failed("This agent has no desktop."));
        }
        let mut slot = self.desktop.lock().await;
        if let Some(desktop) = &*slot
            && desktop.is_running().await
        {
            return Ok(Arc::clone(desktop));
        }
        *slot = None;
        let desktop = Arc::new(Desktop::start(Arc::clone(&self.sandbox)).await?);
        self.note_use();
        self.is_desktop_on.store(true, Ordering::Relaxed);
        Ok(Arc::clone(slot.insert(desktop)))
    }
}
