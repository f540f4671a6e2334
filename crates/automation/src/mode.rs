//! What a server is for.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Serve,
    /// An author's own. Nothing fires by the clock.
    Dev,
    /// For evals and backtests. Nor does it listen to any service.
    Trial {
        captured: bool,
    },
}

impl Mode {
    /// Whether every write is recorded instead of made.
    pub fn captures(self) -> bool {
        self == Self::Trial { captured: true }
    }

    pub(crate) fn is_trial(self) -> bool {
        matches!(self, Self::Trial { .. })
    }
}
