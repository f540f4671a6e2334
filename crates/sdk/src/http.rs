//! What requests to the bridge and to a server share.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use reqwest::{Response, Url, redirect};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Streams speak every 15 seconds, so a longer silence is a dead connection.
const SILENCE: Duration = Duration::from_secs(50);

/// It follows no redirect, which would carry the key elsewhere, and uses no proxy on loopback.
pub(crate) fn client(url: &Url) -> Result<reqwest::Client, Error> {
    let failed = |cause: &dyn std::fmt::Display| {
        Error::configuration("tls_unavailable", format!("cannot set up TLS: {cause}"))
    };
    let builder = reqwest::Client::builder()
        .user_agent(concat!("drover-sdk/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        // A request must not meet a connection that the other side is closing.
        .pool_max_idle_per_host(0)
        .tls_backend_preconfigured(tls(url).map_err(|cause| failed(&cause))?);
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    let builder = if is_loopback { builder.no_proxy() } else { builder };
    builder.build().map_err(|cause| failed(&cause))
}

/// With a provider of its own, since choosing the process's default is the program's business.
fn tls(url: &Url) -> Result<ClientConfig, rustls::Error> {
    #[allow(deprecated, reason = "`ring` lacks post-quantum key exchange, but builds much faster")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = match url.scheme() {
        "https" => builder.with_platform_verifier()?,
        _ => builder.with_root_certificates(RootCertStore::empty()),
    };
    Ok(builder.with_no_client_auth())
}

/// A streaming reply, cut into frames.
pub(crate) struct Frames {
    response: Response,
    held: BytesMut,
    /// The length of the first frame in some bytes, if all of it is there.
    measure: fn(&[u8]) -> Option<usize>,
}

impl Frames {
    pub(crate) fn new(response: Response, measure: fn(&[u8]) -> Option<usize>) -> Self {
        Self { response, held: BytesMut::new(), measure }
    }

    /// A stream is read no further than its last frame, so its end is an error too.
    pub(crate) async fn next(&mut self) -> Result<Bytes, Error> {
        const PEER: &str = "the run's stream";
        loop {
            if let Some(length) = (self.measure)(&self.held) {
                return Ok(self.held.split_to(length).freeze());
            }
            let chunk = tokio::time::timeout(SILENCE, self.response.chunk()).await;
            let chunk = chunk.map_err(|silence| Error::lost(PEER, &silence))?;
            let chunk = chunk.map_err(|cause| Error::lost(PEER, &cause))?;
            let ended = || Error::lost(PEER, &std::io::Error::other("it ended early"));
            self.held.extend_from_slice(&chunk.ok_or_else(ended)?);
        }
    }
}
