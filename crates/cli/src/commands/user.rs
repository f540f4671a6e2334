//! `drover user`

use reqwest::Method;
use serde_json::{Value, json};

use super::listing::{Listing, text};
use crate::client::Client;
use crate::error::{CliError, Exit};
use crate::reporter::Reporter;

const ROLES: [&str; 3] = ["member", "admin", "service"];

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the users and their grants
    #[command(alias = "ls")]
    List(Listing),
    /// Add a user, who then needs a key
    #[command(alias = "create")]
    Add {
        name: String,
        /// Their email address
        #[arg(long, value_name = "ADDRESS")]
        email: Option<String>,
        /// What they may do
        #[arg(long, value_parser = ROLES, default_value = "member")]
        role: String,
    },
    /// Change a user's role or email address
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Set {
        name: String,
        /// Their email address; "" removes it
        #[arg(long, value_name = "ADDRESS", group = "change")]
        email: Option<String>,
        /// What they may do
        #[arg(long, value_parser = ["member", "admin"], group = "change")]
        role: Option<String>,
    },
    /// Remove a user with their keys, grants and secrets, disable their bots and cancel their runs
    #[command(alias = "rm")]
    Remove { name: String },
    /// Let a user work on a repository, or on many
    Grant {
        name: String,
        /// Its address, or a pattern such as 'github.com/acme/*'
        repository: String,
    },
    /// Take a grant back
    Revoke {
        name: String,
        /// The address or pattern that was granted
        repository: String,
    },
}

pub(super) async fn execute(command: Command) -> Result<Exit, CliError> {
    let client = Client::from_env()?;
    let users = client.url(&["v1", "users"], &[]);
    let one = |name: &str| client.url(&["v1", "users", name], &[]);
    let grants =
        |name: &str, pattern| client.url(&["v1", "users", name, "grants"], &[("pattern", pattern)]);
    let note = match command {
        Command::List(listing) => {
            let titles = ["NAME", "ROLE", "EMAIL", "REPOSITORIES"];
            listing.print(&client.get(users).await?["items"], titles, |user| {
                [text(&user["name"]), text(&user["role"]), text(&user["email"]), repositories(user)]
            })?;
            return Ok(Exit::Done);
        }
        Command::Add { name, email, role } => {
            let body = json!({"name": name, "email": email, "role": role});
            let name = text(&client.submit(Method::POST, users, &body).await?["name"]);
            format!("Added {name}. Make their key with `drover key create NAME --user {name}`.")
        }
        Command::Set { name, email, role } => {
            client
                .submit(Method::PATCH, one(&name), &json!({"email": email, "role": role}))
                .await?;
            format!("Changed {name}.")
        }
        Command::Remove { name } => {
            client.delete(one(&name)).await?;
            format!("Removed {name}. Admins can still see their agents.")
        }
        Command::Grant { name, repository } => {
            let body = json!({"pattern": repository});
            let user = client.submit(Method::POST, grants(&name, None), &body).await?;
            format!("{name} may use: {}", repositories(&user))
        }
        Command::Revoke { name, repository } => {
            let user = client.delete(grants(&name, Some(&repository))).await?;
            format!("{name} may use: {}", repositories(&user))
        }
    };
    Reporter::new(false).note(note);
    Ok(Exit::Done)
}

fn repositories(user: &Value) -> String {
    match text(&user["grants"]) {
        _ if user["role"] == "admin" => "all".to_owned(),
        grants if grants.is_empty() => "none".to_owned(),
        grants => grants,
    }
}
