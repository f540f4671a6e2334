//! Signs and sends the webhooks of every stand-in.

use std::io::{self, BufRead, BufReader};
use std::net::TcpStream;

use ring::hmac;

use crate::client::{host_and_path, send};

/// A webhook as the service sends it.
#[derive(Clone, Debug)]
pub struct Signed {
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Signed {
    pub fn new(
        headers: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
        body: Vec<u8>,
    ) -> Self {
        let headers = headers.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self { headers: headers.collect(), body }
    }

    /// Posts it to the whole address of a webhook. Returns the status, or zero if none came.
    pub fn send(&self, url: &str) -> u16 {
        let (host, path) = host_and_path(url);
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        send(host, "POST", path, headers, &self.body).and_then(status_of).unwrap_or(0)
    }
}

/// HMAC-SHA256, in hex.
pub(crate) fn sign(secret: &str, bytes: &[u8]) -> String {
    hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), bytes))
}

fn status_of(stream: TcpStream) -> io::Result<u16> {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    line.split(' ').nth(1).unwrap_or_default().parse().map_err(io::Error::other)
}
