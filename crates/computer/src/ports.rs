//! The ports on which something listens in the sandbox.

use std::collections::BTreeSet;

use drover_sandbox::{Command, Stream};

use crate::error::Result;
use crate::{Computer, daemon};

impl Computer {
    pub async fn ports(&self) -> Result<BTreeSet<u16>> {
        // A kernel without IPv6 lacks the second table.
        let tables = Command::new("sh").args(["-c", "cat /proc/net/tcp /proc/net/tcp6; true"]);
        let tables = daemon::run(&self.sandbox, "cat", tables, &[]).await?;
        let mut ports: BTreeSet<_> =
            String::from_utf8_lossy(&tables).lines().filter_map(listening_port).collect();
        let proxy = self.proxy_port().await?;
        ports.retain(|port| Some(*port) != proxy);
        Ok(ports)
    }

    /// `None` if nothing of the agent's listens there. The egress proxy, which adds secrets to
    /// requests, is not for visitors.
    pub async fn connect(&self, port: u16) -> Result<Option<Stream>> {
        if self.proxy_port().await? == Some(port) {
            return Ok(None);
        }
        let stream = self.sandbox.connect(port).await?;
        if stream.is_some() {
            self.note_use();
        }
        Ok(stream)
    }

    async fn proxy_port(&self) -> Result<Option<u16>> {
        let ask = async || {
            let echo = Command::new("sh").args(["-c", r#"echo "${HTTP_PROXY##*:}""#]);
            let port = daemon::run(&self.sandbox, "sh", echo, &[]).await?;
            Ok(String::from_utf8_lossy(&port).trim().parse().ok())
        };
        self.proxy_port.get_or_try_init(ask).await.copied()
    }
}

fn listening_port(line: &str) -> Option<u16> {
    const LISTENING: &str = "0A";
    let mut fields = line.split_whitespace();
    let (local, state) = (fields.nth(1)?, fields.nth(1)?);
    u16::from_str_radix(local.rsplit_once(':')?.1, 16).ok().filter(|_| state == LISTENING)
}
