//! Totals in Prometheus's text format. None names a user, an agent or a repository.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::sync::Mutex;
use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use drover_store::Role;

use crate::app::App;
use crate::auth::Caller;
use crate::error::{ApiError, Code};
use crate::lock;

/// By route and status: how many, and how long they took in all.
#[derive(Default)]
pub(crate) struct Requests(Mutex<BTreeMap<(String, u16), (u64, Duration)>>);

impl Requests {
    pub(crate) fn count(&self, route: &str, status: u16, took: Duration) {
        let mut counts = lock(&self.0);
        let (count, time) = counts.entry((route.to_owned(), status)).or_default();
        *count += 1;
        *time += took;
    }
}

/// Prometheus metrics, for admins and service accounts
#[utoipa::path(get, path = "/metrics", tag = "operation",
    responses((status = 200, body = String, content_type = "text/plain")))]
pub(crate) async fn metrics(
    State(app): State<App>,
    caller: Caller,
) -> Result<impl IntoResponse, ApiError> {
    if caller.user.role == Role::Member {
        let message = "only admins and service accounts may read the metrics";
        return Err(ApiError::new(Code::RoleForbidden, message));
    }
    let (stats, mut page) = (app.engine.stats().await?, Exposition::default());
    page.gauge("runs_running", "Runs at work.", stats.running);
    page.gauge("draining", "1 while the server stops.", u8::from(app.draining.is_cancelled()));

    page.family("runs_ended_total", "counter", "Runs that have ended.");
    for (status, count) in
        [("finished", stats.finished), ("error", stats.failed), ("cancelled", stats.cancelled)]
    {
        page.sample(&format!("runs_ended_total{{status=\"{status}\"}}"), count);
    }
    let usage = stats.spend.usage;
    page.family("tokens_total", "counter", "Tokens that models have used.");
    for (kind, count) in [
        ("input", usage.input_tokens),
        ("output", usage.output_tokens),
        ("cache_read", usage.cache_read_tokens),
        ("cache_write", usage.cache_write_tokens),
    ] {
        page.sample(&format!("tokens_total{{kind=\"{kind}\"}}"), count);
    }
    if let Some(cost) = stats.spend.cost_usd {
        page.family("cost_usd_total", "counter", "What model calls have cost.");
        page.sample("cost_usd_total", cost);
    }
    page.family("log_failures_total", "counter", "Attempts that could not write their log.");
    page.sample("log_failures_total", stats.log_failures);

    if app.engine.role() != drover_engine::Role::Worker {
        page.gauge("runs_queued", "Runs that wait for their turn.", stats.queued);
        page.gauge("streams_open", "Open event streams.", app.streams.total());
        // The rest matters most when the database cannot be read.
        if let Ok(owed) = app.store().count_webhooks().await {
            page.gauge("webhooks_owed", "Status webhooks that have yet to arrive.", owed);
        }
        add_deliveries(&app, &mut page).await;
    }

    page.family("http_request_seconds", "summary", "Time until a reply begins.");
    for ((route, status), (count, time)) in lock(&app.requests.0).iter() {
        let labels = format!("{{route=\"{route}\",status=\"{status}\"}}");
        page.sample(&format!("http_request_seconds_count{labels}"), count);
        page.sample(&format!("http_request_seconds_sum{labels}"), time.as_secs_f64());
    }
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4")], page.0))
}

async fn add_deliveries(app: &App, page: &mut Exposition) {
    if let Ok((unrouted, waiting)) = app.store().count_deliveries().await {
        page.gauge("deliveries_unrouted", "Deliveries that are still to be routed.", unrouted);
        page.gauge("deliveries_waiting", "Accepted deliveries that wait for a run.", waiting);
    }
    let stats = app.automations.stats();
    page.family("deliveries_total", "counter", "Deliveries that have arrived.");
    for ((service, result), count) in stats.arrivals {
        let series = format!("deliveries_total{{service=\"{service}\",result=\"{result}\"}}");
        page.sample(&series, count);
    }
    page.family("deliveries_unheard_total", "counter", "Deliveries that no bot listens for.");
    page.sample("deliveries_unheard_total", stats.unheard);
    page.family("delivery_outcomes_total", "counter", "What bots have made of deliveries.");
    for (fate, count) in stats.fates {
        page.sample(&format!("delivery_outcomes_total{{outcome=\"{}\"}}", fate.as_str()), count);
    }
    page.family("trigger_lookup_seconds", "summary", "Time to find who listens for a delivery.");
    page.sample("trigger_lookup_seconds_count", stats.lookups);
    page.sample("trigger_lookup_seconds_sum", stats.lookup_time.as_secs_f64());
}

#[derive(Default)]
struct Exposition(String);

impl Exposition {
    fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, "gauge", help);
        self.sample(name, value);
    }

    fn family(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.0, "# HELP drover_{name} {help}\n# TYPE drover_{name} {kind}");
    }

    fn sample(&mut self, series: &str, value: impl Display) {
        let _ = writeln!(self.0, "drover_{series} {value}");
    }
}
