//! `drover key`

use std::time::Duration;

use drover_config::Home;
use drover_store::{NewKey, Role, Store};
use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use super::listing::{Listing, text, time};
use crate::client::Client;
use crate::error::{CliError, Exit};
use crate::reporter::Reporter;
use crate::terminal::{harmless, write_stdout};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List your keys, or as an admin everyone's
    #[command(alias = "ls")]
    List {
        /// Only this user's
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Make a key, and print it this once
    #[command(alias = "add")]
    Create {
        /// Where it will be used, such as "laptop"
        name: String,
        /// Whose it is [default: yours]
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        /// How long it lasts, such as 12h or 90d [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = lifetime)]
        expires: Option<Duration>,
    },
    /// Make a key useless at once
    Revoke {
        /// As `drover key list` shows it
        id: String,
    },
    /// On one of the server's own machines, make an admin's key without having one
    Recover {
        /// Which admin [default: the longest-standing]
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
    },
}

pub(super) async fn execute(command: Command) -> Result<Exit, CliError> {
    match command {
        Command::List { user, listing } => {
            let client = Client::from_env()?;
            let keys =
                client.get(client.url(&["v1", "keys"], &[("user", user.as_deref())])).await?;
            listing.print(&keys["items"], ["ID", "USER", "NAME", "CREATED", "STATE"], |key| {
                let [id, user, name] = ["id", "user", "name"].map(|field| text(&key[field]));
                [id, user, name, time(&key["createdAt"]), state(key)]
            })?;
        }
        Command::Create { name, user, expires } => {
            let client = Client::from_env()?;
            let expires_at = expires.map(|lifetime| Timestamp::now() + lifetime);
            let body = json!({"name": name, "user": user, "expiresAt": expires_at});
            let made = client.submit(Method::POST, client.url(&["v1", "keys"], &[]), &body).await?;
            show(&text(&made["id"]), &text(&made["user"]), &text(&made["key"]))?;
        }
        Command::Revoke { id } => {
            let client = Client::from_env()?;
            let key = client.delete(client.url(&["v1", "keys", &id], &[])).await?;
            Reporter::new(false).note(format!("Revoked {id} of {}.", text(&key["user"])));
        }
        Command::Recover { user } => {
            let (home, config) = Reporter::new(false).load_config()?;
            let store = drover_runner::server_store(&home, &config).await?;
            let recovered = recover(&home, &store, user.as_deref()).await;
            store.close().await;
            recovered?;
        }
    }
    Ok(Exit::Done)
}

/// Whoever can open the database can read all that a key guards.
async fn recover(home: &Home, store: &Store, name: Option<&str>) -> Result<(), CliError> {
    let users = match name {
        Some(name) => vec![store.find_user(name).await?],
        None => store.users().await?,
    };
    let admin = users.into_iter().filter(|user| user.role == Role::Admin).min_by_key(|it| it.id);
    let admin = admin.ok_or_else(|| match name {
        Some(name) => CliError::usage(format!("`{name}` is not an admin"), "Leave out --user."),
        None if store.is_shared() => CliError::usage(
            "no server has run on the cluster's database",
            "Check the database's address. The first `drover serve` makes the first key.",
        ),
        None => super::no_server_in(home),
    })?;
    let new = NewKey { user: admin.id, name: "recovery".into(), expires_at: None };
    let (record, key) = store.create_key(None, new).await?;
    show(&record.id, &admin.name, &key)
}

/// The key alone goes to stdout, for a script to keep.
fn show(id: &str, user: &str, key: &str) -> Result<(), CliError> {
    Reporter::new(false).note(format!("Made {id} for {user}. It is shown only this once."));
    write_stdout(&format!("{}\n", harmless(key))).map_err(|error| CliError::io("print it", &error))
}

fn state(key: &Value) -> String {
    match text(&key["expiresAt"]).parse::<Timestamp>() {
        _ if !key["revokedAt"].is_null() => "revoked".to_owned(),
        Ok(end) if end <= Timestamp::now() => "expired".to_owned(),
        Ok(_) => format!("until {}", time(&key["expiresAt"])),
        Err(_) => "active".to_owned(),
    }
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    drover_config::parse_duration(text).ok_or("write a time with its unit, such as 12h or 90d")
}
