//! Carries one request to an app and its reply back, or a WebSocket both ways.

use axum::body::Body;
use axum::extract::Request;
use axum::http::{StatusCode, Uri, Version};
use drover_protocol::AgentId;
use hyper::client::conn::http1;
use hyper::upgrade::{self, OnUpgrade};
use hyper_util::rt::TokioIo;

use super::headers;
use super::hosts::Site;
use crate::app::App;
use crate::auth::Caller;
use crate::dashboard::Reply;
use crate::error::{ApiError, Code};
use crate::launch::steerable_agent;
use crate::streams::until_refused;
use crate::worker::{Live, Pipe};

#[derive(Clone)]
pub(super) struct Visit {
    pub app: App,
    pub caller: Caller,
    pub live: Live,
    pub agent: AgentId,
    pub port: u16,
}

impl Visit {
    pub(super) async fn relay(self, site: &Site, mut request: Request, to: Pipe) -> Reply {
        let port = self.port;
        let failed = |cause: hyper::Error| {
            ApiError::new(Code::UpstreamError, format!("port {port} gave no HTTP reply: {cause}"))
        };
        let socket = match headers::is_websocket(request.headers()) {
            true => Some((upgrade::on(&mut request), self.app.stream_slot(&self.caller)?)),
            false => None,
        };
        headers::inward(request.headers_mut(), site, port);
        let target = request.uri().path_and_query().cloned();
        *request.uri_mut() = target.map(Uri::from).unwrap_or_default();
        *request.version_mut() = Version::HTTP_11;

        let (mut sender, connection) = http1::handshake(TokioIo::new(to)).await.map_err(failed)?;
        tokio::spawn(self.clone().while_allowed(connection.with_upgrades()));
        let mut response = sender.send_request(request).await.map_err(failed)?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let unasked =
                || ApiError::new(Code::UpstreamError, "the app switched protocols unasked");
            let (browser, slot) = socket.ok_or_else(unasked)?;
            let app = upgrade::on(&mut response);
            tokio::spawn(self.while_allowed(async move {
                let _slot = slot;
                splice(browser, app).await
            }));
        }
        headers::outward(response.headers_mut(), site, port);
        *response.version_mut() = Version::HTTP_11;
        Ok(response.map(Body::new))
    }

    async fn while_allowed(self, work: impl Future) {
        let Self { app, caller, live, agent, .. } = &self;
        let check = || async move {
            steerable_agent(app, &caller.renewed(app).await?, agent).await.map(drop)
        };
        tokio::select! {
            _ = work => {}
            _ = until_refused(app, check) => {}
            _ = live.lost() => {}
            () = app.closing.cancelled() => {}
        }
    }
}

/// A WebSocket is never half open, so either side's end is the end of both.
async fn splice(browser: OnUpgrade, app: OnUpgrade) -> hyper::Result<()> {
    let (mut from_browser, mut to_browser) = tokio::io::split(TokioIo::new(browser.await?));
    let (mut from_app, mut to_app) = tokio::io::split(TokioIo::new(app.await?));
    tokio::select! {
        _ = tokio::io::copy(&mut from_browser, &mut to_app) => Ok(()),
        _ = tokio::io::copy(&mut from_app, &mut to_browser) => Ok(()),
    }
}
