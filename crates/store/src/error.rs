use std::path::PathBuf;

use drover_protocol::{AgentId, ApprovalId, DeliveryId, RunId};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot open the database {}: {cause}", path.display())]
    Open { path: PathBuf, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("a newer Drover wrote this data (format {found}; this one reads up to {known})")]
    Newer { found: i64, known: i64 },
    #[error(
        "a newer Drover has upgraded the cluster's database (format {found}; this one reads up to {known})"
    )]
    NewerCluster { found: i64, known: i64 },
    #[error("cannot use the cluster's database: {cause}")]
    Connect { cause: String, fix: &'static str },
    /// The same call may work later. A write that fails so may have been made.
    #[error("{service} is unavailable: {cause}")]
    Unavailable { service: &'static str, cause: String },
    #[error("the database failed: {0}")]
    Database(sqlx::Error),
    #[error("the database holds {what} that cannot be read: {cause}")]
    Unreadable { what: &'static str, cause: String },
    #[error("there is no agent `{0}`")]
    NoSuchAgent(String),
    #[error("more than one agent's id starts with `{0}`")]
    AmbiguousAgent(String),
    #[error("agent {0} already exists")]
    AgentExists(AgentId),
    #[error("agent {0} is already working on a run")]
    AgentBusy(AgentId),
    #[error("agent {0} is archived")]
    AgentArchived(AgentId),
    #[error("another request has used this key")]
    RequestKeyUsed,
    #[error("there is no run `{0}`")]
    NoSuchRun(RunId),
    #[error("there is no approval `{0}`")]
    NoSuchApproval(ApprovalId),
    #[error("there is no delivery `{0}`")]
    NoSuchDelivery(DeliveryId),
    #[error("{0} waits no more, or its topic has another agent")]
    ClaimLost(DeliveryId),
    #[error("the conversation cannot be taken in: {0}")]
    BadHistory(String),
    #[error("cannot use {name}: {cause}")]
    Key { name: String, cause: String },
    #[error("cannot write the copy {}: {cause}", path.display())]
    Backup { path: PathBuf, cause: String },
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: std::io::Error },
    #[error("{cause}")]
    Invalid { cause: String, fix: String },
    /// For one of several values, which a form can then mark.
    #[error("{cause}")]
    InvalidField { field: &'static str, cause: String, fix: &'static str },
    #[error("there is no user `{0}`")]
    NoSuchUser(String),
    #[error("there is already a user `{0}`")]
    UserExists(String),
    #[error("there is no key with the id `{0}`")]
    NoSuchKey(String),
    #[error("there is no secret `{0}`")]
    NoSuchSecret(String),
    #[error("`{user}` has no grant for {pattern}")]
    NoSuchGrant { user: String, pattern: String },
    #[error("there is no automation `{0}`")]
    NoSuchBot(String),
    #[error("the name `{name}` is taken{}", if *is_deleted { " by somebody else's deleted automation" } else { "" })]
    BotExists { name: String, is_deleted: bool },
    #[error("the automation `{bot}` has no revision {number}")]
    NoSuchRevision { bot: String, number: u32 },
    #[error("the automation `{bot}` has been saved since, and is now at revision {latest}")]
    StaleRevision { bot: String, latest: u32 },
    #[error("that would leave no admin with a key that does not expire")]
    LastAdmin,
    #[error("{0} has ended, or another process has taken it over")]
    LeaseLost(RunId),
    #[error("another front has taken over the duties")]
    TermEnded,
    #[error(transparent)]
    Note(#[from] crate::NoteError),
}

// Not `#[from]`: the message already holds the cause, which would then be shown twice.
impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error)
    }
}

impl StoreError {
    pub fn is_unavailable(&self) -> bool {
        matches!(self, Self::Unavailable { .. })
    }

    pub fn help(&self) -> Option<String> {
        let help = match self {
            Self::Open { .. } => "Set DROVER_HOME to a folder that you can write to.",
            Self::Newer { .. } => "Upgrade Drover, or set DROVER_HOME to another folder.",
            Self::NewerCluster { .. } => {
                "Run the same version here as on the cluster's newest machine. To go back to this \
                 one, restore the database from before the upgrade."
            }
            Self::Connect { fix, .. } => fix,
            Self::Unavailable { .. } => {
                "Check that it is running and that this machine can reach it, then try again."
            }
            Self::Database(_) => "Check that the disk is not full, then resume the agent.",
            Self::NoSuchAgent(_) => "`drover agent list` shows past agents.",
            Self::AmbiguousAgent(_) => "Type more of the id; `drover agent list` shows them.",
            Self::AgentBusy(_) => "Wait for that run to end, or interrupt it.",
            Self::Key { .. } => "Put back the key that belongs to this database, from a backup.",
            Self::Backup { .. } => "Free as much space there as the database takes.",
            Self::Invalid { fix, .. } => fix,
            Self::InvalidField { fix, .. } => fix,
            Self::NoSuchUser(_) | Self::UserExists(_) => "`drover user list` shows the users.",
            Self::NoSuchGrant { .. } => "`drover user list` shows the grants.",
            Self::NoSuchKey(_) => "`drover key list` shows the keys and their ids.",
            Self::NoSuchSecret(_) => "`drover secret list` shows the secrets and their scopes.",
            Self::NoSuchBot(_) => "`drover automation list` shows the automations.",
            Self::BotExists { .. } => "Choose another name.",
            Self::NoSuchRevision { .. } => "`drover automation revisions NAME` lists them.",
            Self::StaleRevision { .. } => "Read that revision, and make your change to it.",
            Self::LastAdmin => "Give an admin another key first, with `drover key create`.",
            Self::Note(error) => return error.help(),
            _ => return None,
        };
        Some(help.to_owned())
    }
}
