//! `drover bridge`: the process through which SDKs run agents.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use drover_bridge::{Bridge, BridgeOptions};
use drover_config::{Config, Home};
use drover_runner::Runner;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::client::variable;
use crate::error::{CliError, Exit, delivered};
use crate::serving::{listen, widen_limits};
use crate::signals::Signals;

const LOOK_FOR_PARENT: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder of a local agent that names none [default: the current one]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// A loopback address [default: 127.0.0.1]
    #[arg(long)]
    host: Option<String>,
    /// [default: a free one]
    #[arg(long)]
    port: Option<String>,
    /// Where the caller carries out its custom tools
    #[arg(long, value_name = "URL")]
    tool_callback_url: Option<String>,
    /// For that address. Other users can read it here, and not in
    /// CURSOR_SDK_TOOL_CALLBACK_AUTH_TOKEN
    #[arg(long, value_name = "TOKEN", allow_hyphen_values = true)]
    tool_callback_auth_token: Option<String>,
    /// How many local agents work at once; further ones wait [default: no limit]
    #[arg(long, value_name = "COUNT")]
    max_concurrent_agents: Option<NonZeroUsize>,
    /// The largest request
    #[arg(long, value_name = "BYTES", default_value = "134217728")]
    max_message_bytes: NonZeroUsize,
    /// Also stop when standard input closes
    #[arg(long)]
    watch_stdin: bool,
    /// Go on after the process that started it has ended
    #[arg(long, conflicts_with = "watch_stdin")]
    outlive_parent: bool,
    /// Log each call on standard error
    #[arg(long)]
    verbose: bool,
    /// Print the schemas of all messages, and exit
    #[arg(long)]
    openapi: bool,
    #[command(flatten)]
    store: StoreArgs,
}

// Adapters may pass these. Drover has one store.
#[derive(clap::Args)]
struct StoreArgs {
    #[arg(long, hide = true)]
    state_root: Option<String>,
    #[arg(long, hide = true)]
    local_store: Option<String>,
    #[arg(long, hide = true)]
    store_callback_url: Option<String>,
    #[arg(long, hide = true, allow_hyphen_values = true)]
    store_callback_auth_token: Option<String>,
}

pub(crate) async fn execute(args: Args) -> Result<Exit, CliError> {
    let parent = rustix::process::getppid();
    if args.openapi {
        return delivered(writeln!(io::stdout(), "{}", drover_bridge::openapi()))
            .map(|()| Exit::Done);
    }
    let home = Home::from_env()?;
    let config = Config::load(&home)?;
    config.warnings().iter().for_each(|warning| log(&format!("warning: {warning}")));
    args.store.check(&home)?;
    let (wanted, options) = (args.address()?, args.options()?);
    let signals = Signals::listen()?;
    widen_limits();
    let (listener, address) = listen(wanted).map_err(|cause| {
        CliError::failed(format!("cannot listen on {wanted}: {cause}"), "Leave out --port.")
    })?;

    let runner = Arc::new(Runner::open(home, config).await?);
    let workspace = options.workspace.clone();
    let bridge = Bridge::new(Arc::clone(&runner), options)
        .map_err(|error| CliError::usage(error, "Correct --tool-callback-url and its token."))?;
    let token_file = store_token(runner.home(), bridge.token())
        .map_err(|error| CliError::io("store the bridge's token", &error))?;
    let mut ready = json!({
        "schemaVersion": 1, "serverVersion": env!("CARGO_PKG_VERSION"), "pid": std::process::id(),
        "transport": "tcp", "protocol": "connect",
        "host": address.ip(), "port": address.port(), "url": format!("http://{address}"),
        "authTokenFile": token_file.path().to_string_lossy(),
        "workspaceRef": workspace.to_string_lossy(),
        "stateRoot": runner.home().data_dir().to_string_lossy(),
        "maxMessageBytes": args.max_message_bytes,
    });
    if let Some(most) = args.max_concurrent_agents {
        ready["maxConcurrentAgents"] = json!(most);
    }
    // If nobody reads it, the caller was gone before its id could be noted.
    let line = format!("cursor-sdk-bridge ready {ready}\n");
    io::stderr().write_all(line.as_bytes()).map_err(|error| CliError::io("announce", &error))?;

    let leaving = signals.leaving().child_token();
    if args.watch_stdin {
        watch_stdin(leaving.clone());
    }
    let orphaned = async {
        while args.outlive_parent || rustix::process::getppid() == parent {
            tokio::time::sleep(LOOK_FOR_PARENT).await;
        }
    };
    bridge
        .serve(listener, async { leaving.run_until_cancelled(orphaned).await.unwrap_or(()) })
        .await;
    runner.close().await;
    Ok(Exit::Done)
}

impl Args {
    fn address(&self) -> Result<SocketAddr, CliError> {
        let host = match or_variable(&self.host, "CURSOR_SDK_BRIDGE_HOST").as_deref() {
            None | Some("localhost") => Some(Ipv4Addr::LOCALHOST.into()),
            Some(host) => host.trim_matches(['[', ']']).parse().ok().filter(IpAddr::is_loopback),
        };
        let host = host.ok_or_else(|| {
            let help = "Give --host 127.0.0.1 or ::1. Other machines can use `drover serve`.";
            CliError::usage("a bridge listens only on loopback", help)
        })?;
        let port = or_variable(&self.port, "CURSOR_SDK_BRIDGE_PORT").map_or(Ok(0), |it| it.parse());
        let port =
            port.map_err(|_| CliError::usage("that is not a port", "Give --port 0 to 65535."))?;
        Ok(SocketAddr::new(host, port))
    }

    fn options(&self) -> Result<BridgeOptions, CliError> {
        let url = or_variable(&self.tool_callback_url, "CURSOR_SDK_TOOL_CALLBACK_URL");
        let token =
            or_variable(&self.tool_callback_auth_token, "CURSOR_SDK_TOOL_CALLBACK_AUTH_TOKEN");
        if url.is_some() != token.is_some() {
            let help = "Give both --tool-callback-url and --tool-callback-auth-token, or neither.";
            return Err(CliError::usage("a tool callback needs an address and a token", help));
        }
        let named =
            self.workspace.clone().or(variable("CURSOR_SDK_BRIDGE_WORKSPACE").map(Into::into));
        let workspace = super::workspace_or_current(named.as_deref()).map_err(|error| {
            CliError::usage(error.message, "Give --workspace a folder that exists.")
        })?;
        Ok(BridgeOptions {
            workspace,
            tool_callback: url.zip(token),
            server_url: variable("DROVER_URL"),
            server_key: variable("DROVER_API_KEY"),
            max_concurrent_agents: self.max_concurrent_agents.map(NonZeroUsize::get),
            max_message_bytes: self.max_message_bytes.get(),
            verbose: self.verbose || variable("CURSOR_SDK_BRIDGE_LOG").is_some_and(|it| it == "1"),
            log,
        })
    }
}

impl StoreArgs {
    fn check(&self, home: &Home) -> Result<(), CliError> {
        let is_other = |store: String| {
            let store = serde_json::from_str::<Value>(&store);
            !store.is_ok_and(|it| it.get("type").is_none_or(|kind| kind == "sqlite"))
        };
        if or_variable(&self.local_store, "CURSOR_SDK_LOCAL_STORE").is_some_and(is_other)
            || or_variable(&self.store_callback_url, "CURSOR_SDK_STORE_CALLBACK_URL").is_some()
            || self.store_callback_auth_token.is_some()
        {
            let help = "Leave out --local-store and the store's callback.";
            return Err(CliError::usage("local agents can be stored only in SQLite", help));
        }
        if or_variable(&self.state_root, "CURSOR_SDK_BRIDGE_STATE_ROOT").is_some() {
            let folder = home.data_dir().display();
            log(&format!("warning: --state-root is ignored; DROVER_HOME keeps agents in {folder}"));
        }
        Ok(())
    }
}

fn or_variable(flag: &Option<String>, name: &str) -> Option<String> {
    flag.clone().or_else(|| variable(name))
}

/// In a folder that sandboxes hide: with the token, an agent could start another without one.
fn store_token(home: &Home, token: &str) -> io::Result<tempfile::NamedTempFile> {
    let folder = home.data_dir().join("bridges");
    std::fs::create_dir_all(&folder)?;
    let mut file = tempfile::Builder::new().prefix("token-").tempfile_in(folder)?;
    file.write_all(token.as_bytes())?;
    Ok(file)
}

fn watch_stdin(leaving: CancellationToken) {
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        leaving.cancel();
    });
}

fn log(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}
