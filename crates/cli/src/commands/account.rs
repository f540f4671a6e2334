//! `drover account`

use drover_config::{Inline, Layers, Repository, Settings};
use drover_runner::{Attendant, Logins, load_settings};
use reqwest::Method;
use serde_json::{Value, json};

use super::listing::{Listing, text};
use super::{mcp, secret};
use crate::client::Client;
use crate::error::{CliError, Exit};
use crate::reporter::Reporter;

const MCP: &str = "mcp";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List your linked accounts
    #[command(alias = "ls")]
    List(Listing),
    /// Prove that an account is yours. A personal token is read from stdin or asked for
    Link(Link),
    /// Remove a link, with its token
    Unlink {
        /// A service of the server, such as github, gitlab or slack; or mcp
        service: String,
        /// For mcp: the server's address
        #[arg(required_if_eq("service", MCP))]
        url: Option<String>,
    },
}

#[derive(clap::Args)]
pub(super) struct Link {
    /// A service of the server, such as github, gitlab or slack; or mcp
    service: String,
    /// For mcp: the server's address, or its name in this folder's mcp.json
    #[arg(required_if_eq("service", MCP))]
    server: Option<String>,
    /// In place of a token: your member id in Slack, to which a code is sent
    #[arg(long, value_name = "ID", conflicts_with_all = ["server", "code"])]
    member: Option<String>,
    /// The code that was sent
    #[arg(long, conflicts_with = "server")]
    code: Option<String>,
    /// For mcp: the loopback port to be redirected to [default: any free one]
    #[arg(long, requires = "server")]
    port: Option<u16>,
    /// For mcp: only print the login page's address
    #[arg(long, requires = "server")]
    no_browser: bool,
}

pub(super) async fn execute(command: Command) -> Result<Exit, CliError> {
    let client = Client::from_env()?;
    let note = match command {
        Command::List(listing) => {
            let accounts = client.get(client.url(&["v1", "accounts"], &[])).await?;
            listing.print(&accounts["items"], ["SERVICE", "NAME", "ID"], |account| {
                ["service", "name", "id"].map(|field| text(&account[field]))
            })?;
            return Ok(Exit::Done);
        }
        Command::Link(link) => {
            let (proof, service) = (link.proof().await?, &link.service);
            let url = client.url(&["v1", "accounts", service], &[]);
            let name = text(&client.submit(Method::PUT, url, &proof).await?["name"]);
            match link.member {
                Some(_) => format!(
                    "Sent {name} a code. Now run: drover account link {service} --code CODE"
                ),
                None => format!("Linked {name} ({service})."),
            }
        }
        Command::Unlink { service, url } => {
            client
                .delete(client.url(&["v1", "accounts", &service], &[("url", url.as_deref())]))
                .await?;
            "Removed the link.".to_owned()
        }
    };
    Reporter::new(false).note(note);
    Ok(Exit::Done)
}

impl Link {
    async fn proof(&self) -> Result<Value, CliError> {
        Ok(match self {
            Self { server: Some(server), service, .. } if service == MCP => {
                json!({ "login": self.log_in(server).await? })
            }
            Self { server: Some(_), .. } => {
                return Err(CliError::usage(
                    "a token cannot be an argument, where other users and your history see it",
                    "Give only the service, and type the token or pipe it in.",
                ));
            }
            Self { member: Some(member), .. } => json!({ "member": member }),
            Self { code: Some(code), .. } => json!({ "code": code }),
            _ => json!({ "token": secret::read_value("your personal token")? }),
        })
    }

    /// The browser is here, so the login is made here. Only the server keeps it.
    async fn log_in(&self, server: &str) -> Result<Option<Value>, CliError> {
        let (home, config) = Reporter::new(false).load_config()?;
        let scratch = tempfile::tempdir().map_err(|error| CliError::io("make a folder", &error))?;
        let (name, settings) = if server.contains("://") {
            let mcp_servers = [(MCP.to_owned(), json!({ "url": server }))].into();
            let layers = Layers::new(&config, Repository::find(scratch.path())?);
            let inline = Inline { mcp_servers, ..Inline::default() };
            (MCP, Settings::load_with(&layers, &config, &inline)?)
        } else {
            let workspace = super::workspace_or_current(None)?;
            (server, load_settings(&home, &config, &workspace, false, &Attendant::default()).await?)
        };
        let (logins, port) = (Logins::new(scratch.path()), self.port.unwrap_or_default());
        let login = logins.begin(&settings, mcp::named(&settings, name)?, port).await?;
        login.finish(&mcp::consent(&login, self.no_browser).await?).await?;
        Ok(login.granted().await)
    }
}
