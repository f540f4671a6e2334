//! `drover secret`

use std::io::{self, IsTerminal, Read};

use reqwest::Method;
use serde_json::json;

use super::listing::{Listing, text, time};
use crate::client::Client;
use crate::error::{CliError, Exit};
use crate::reporter::Reporter;

/// Well above what a server takes, so that it is the one to say how much that is.
const MAX_INPUT_BYTES: u64 = 1 << 20;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List secrets, without their values
    #[command(alias = "ls")]
    List(Listing),
    /// Store a secret, whose value is read from stdin or asked for
    #[command(alias = "add")]
    Set {
        /// The variable that runs find it in
        name: String,
        #[command(flatten)]
        scope: Scope,
        /// Who sees the value [default: brokered with --url, else runtime]
        #[arg(long, value_parser = ["runtime", "variable", "build", "brokered"])]
        kind: Option<String>,
        /// The one API to which a brokered secret is sent
        #[arg(long)]
        url: Option<String>,
        /// The header for its bare value [default: Authorization: Bearer]
        #[arg(long, value_name = "NAME", requires = "url")]
        header: Option<String>,
        // Caught here, since the usual error would print it.
        #[arg(hide = true)]
        value: Vec<String>,
    },
    /// Delete a secret
    #[command(aliases = ["rm", "delete"])]
    Remove {
        name: String,
        #[command(flatten)]
        scope: Scope,
    },
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub(super) struct Scope {
    /// For every run, and not only yours
    #[arg(long)]
    team: bool,
    /// For every run in this environment
    #[arg(long, alias = "env", value_name = "NAME")]
    environment: Option<String>,
    /// For this bot's own code, which gets those that it declares
    #[arg(long, value_name = "NAME")]
    bot: Option<String>,
    /// For this user's runs
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
}

impl Scope {
    fn written(self) -> Option<String> {
        let environment = self.environment.map(|name| format!("environment:{name}"));
        let bot = self.bot.map(|name| format!("bot:{name}"));
        let user = self.user.map(|name| format!("user:{name}"));
        self.team.then(|| "team".to_owned()).or(environment).or(bot).or(user)
    }
}

pub(super) async fn execute(command: Command) -> Result<Exit, CliError> {
    let client = Client::from_env()?;
    match command {
        Command::List(listing) => {
            let secrets = client.get(client.url(&["v1", "secrets"], &[])).await?;
            listing.print(
                &secrets["items"],
                ["NAME", "SCOPE", "KIND", "CHANGED", "URL"],
                |it| {
                    let [name, scope, kind] =
                        ["name", "scope", "kind"].map(|field| text(&it[field]));
                    [name, scope, kind, time(&it["updatedAt"]), text(&it["url"])]
                },
            )?;
        }
        Command::Set { name, scope, kind, url, header, value } => {
            if !value.is_empty() || name.contains('=') {
                return Err(CliError::usage(
                    "a value cannot be an argument, where other users and your history see it",
                    "Give only the name, and type the value or pipe it in.",
                ));
            }
            let (scope, value) = (scope.written(), read_value(&name)?);
            let body =
                json!({"value": value, "scope": scope, "kind": kind, "url": url, "header": header});
            let address = client.url(&["v1", "secrets", &name], &[]);
            let stored = client.submit(Method::PUT, address, &body).await?;
            let (scope, kind) = (text(&stored["scope"]), text(&stored["kind"]));
            Reporter::new(false).note(format!("Stored {name} ({kind}) for {scope}."));
        }
        Command::Remove { name, scope } => {
            let scope = scope.written();
            let address = client.url(&["v1", "secrets", &name], &[("scope", scope.as_deref())]);
            client.delete(address).await?;
            Reporter::new(false).note(format!("Removed {name}."));
        }
    }
    Ok(Exit::Done)
}

/// `echo` ends a value with a line break that is no part of it. A file of many lines keeps its own.
pub(super) fn read_value(name: &str) -> Result<String, CliError> {
    let unreadable = |error| CliError::io("read the value", &error);
    if io::stdin().is_terminal() {
        return rpassword::prompt_password(format!("Value of {name} (hidden): "))
            .map_err(unreadable);
    }
    let mut text = String::new();
    io::stdin().take(MAX_INPUT_BYTES).read_to_string(&mut text).map_err(unreadable)?;
    let line = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    Ok(if line.contains('\n') { text } else { line.to_owned() })
}
