//! Drover's HTTP API: routes, authentication, wire formats and the dashboard. It holds no SQL.

mod admin;
mod app;
mod auth;
mod automations;
mod bots;
mod changes;
mod dashboard;
mod error;
mod extract;
mod hooks;
mod http;
mod idempotency;
mod launch;
mod limits;
mod metrics;
mod moving;
mod outbound;
mod paging;
mod purpose;
mod routes;
mod streams;
mod v0;
mod v1;
mod wire;
mod worker;

use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use drover_automation::Automations;
use drover_engine::Engine;
use drover_store::StoreError;
use tokio::net::TcpListener;

use crate::app::App;
pub use crate::http::accept;
pub use crate::purpose::{Demo, Load, Playground};
pub use crate::streams::{Narrator, StreamEvent};
pub use crate::worker::WorkerServer;

pub struct Server {
    app: App,
    local_key: Option<bots::LocalKey>,
}

impl Server {
    /// `address` goes into links, unless `public_url` is set.
    pub fn new(
        engine: Engine,
        automations: Automations,
        address: SocketAddr,
    ) -> Result<Self, StoreError> {
        Ok(Self { app: App::new(engine, automations, address)?, local_key: None })
    }

    /// Programs on this machine use the bots' API as the holder of `key`. Only for loopback.
    #[must_use]
    pub fn open_to_this_machine(self, key: &str) -> Self {
        Self { local_key: Some(bots::LocalKey(key.into())), ..self }
    }

    #[must_use]
    pub fn with_playground(self, playground: Playground) -> Self {
        self.app.playground.get_or_init(|| playground);
        self
    }

    #[must_use]
    pub fn with_demo(self, demo: Demo) -> Self {
        self.app.demo.get_or_init(|| demo);
        self
    }

    /// Serves until `stop` completes, and then for as long as the engine takes to drain.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let app = self.app;
        let mut router = routes::router(app.clone());
        if let Some(key) = self.local_key {
            router = router.layer(axum::middleware::from_fn_with_state(key, bots::admit_local));
        }
        let previews =
            axum::middleware::from_fn_with_state(app.clone(), dashboard::divert_previews);
        let router = axum::Router::new().fallback_service(router).layer(previews);
        let requests = http::accept(listener, router, app.closing.clone());
        let webhooks = {
            let sender = app.clone();
            app.engine.on_duty(move |_| v0::deliver_webhooks(sender.clone()))
        };
        let webhooks = app.closing.run_until_cancelled(webhooks);
        tokio::join!(app.drain_after(stop), requests, webhooks, changes::relay(&app));
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
