//! Copies a bot's `sandbox/workspace` into its agent's workspace.

use drover_bot::Bot;
use drover_sandbox::{Command, Expect, FileError, Sandbox};

const EXCLUDED: &str = ".git/info/exclude";
const MAX_EXCLUDED_BYTES: u64 = 1 << 20;

/// In a new agent they replace the repository's files, which a pull request may have written.
/// Later the agent's own changes stay. Returns warnings.
pub(crate) async fn seed(bot: &Bot, sandbox: &Sandbox, is_new: bool) -> Vec<String> {
    let (mut warnings, mut written) = (Vec::new(), Vec::new());
    for (path, bytes) in bot.workspace_files() {
        if !is_new && !matches!(sandbox.read(path, 0).await, Err(FileError::NotFound { .. })) {
            continue;
        }
        match sandbox.write(path, bytes.to_vec(), Expect::Anything).await {
            Ok(_) => written.push((path, bytes.starts_with(b"#!"))),
            Err(error) => warnings.push(format!("A file of the bot's is left out: {error}")),
        }
    }
    let scripts: Vec<_> = written.iter().filter(|it| it.1).map(|(path, _)| *path).collect();
    if !scripts.is_empty() {
        let _ =
            sandbox.output(Command::new("chmod").args(["+x", "--"]).args(scripts), &[], 0).await;
    }
    if !written.is_empty() && sandbox.list(".git", 1).await.is_ok() {
        // So that they are not committed with the agent's work.
        let mut lines = sandbox.read(EXCLUDED, MAX_EXCLUDED_BYTES).await.unwrap_or_default();
        written.iter().for_each(|(path, _)| lines.extend(format!("\n/{path}\n").bytes()));
        let _ = sandbox.write(EXCLUDED, lines, Expect::Anything).await;
    }
    warnings
}
