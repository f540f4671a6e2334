use drover_store::StoreError;

use crate::Problems;

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error(transparent)]
    Refused(#[from] Problems),
    /// It goes on from "only".
    #[error("only {0}")]
    Forbidden(&'static str),
    #[error("the automation `{0}` is served from a folder, which alone can change it")]
    ReadOnly(String),
    #[error("the automation `{0}` was deployed from a folder, and an edit would drop its files")]
    Deployed(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl RegistryError {
    pub fn help(&self) -> Option<String> {
        match self {
            Self::ReadOnly(name) => Some(format!(
                "Change the folder and restart the server. `drover pause {name}` holds its work."
            )),
            Self::Deployed(name) => Some(format!(
                "Change the folder and run `drover deploy`. `drover automation export {name}` gives it."
            )),
            Self::Store(error) => error.help(),
            Self::Refused(_) | Self::Forbidden(_) => None,
        }
    }
}
