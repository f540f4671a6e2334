//! REST v1: the routes of Cursor's Cloud Agents API, and Drover's own beside them.

pub(crate) mod account;
pub(crate) mod agents;
pub(crate) mod approvals;
pub(crate) mod artifacts;
mod build_log;
pub(crate) mod deliveries;
pub(crate) mod effects;
mod episodes;
mod events;
mod pauses;
pub(crate) mod public_artifacts;
pub(crate) mod runs;
mod usage;

use crate::routes::Routes;

pub(crate) fn routes() -> Routes {
    agents::routes()
        .merge(runs::routes())
        .merge(usage::routes())
        .merge(artifacts::routes())
        .merge(public_artifacts::routes())
        .merge(build_log::routes())
        .merge(account::routes())
        .merge(events::routes())
        .merge(approvals::routes())
        .merge(deliveries::routes())
        .merge(episodes::routes())
        .merge(effects::routes())
        .merge(pauses::routes())
}
