//! Many machines, on real Temporal, PostgreSQL and SeaweedFS.

mod duties;
mod live;
mod migrate;
mod fronts;
mod chaos;
mod load;
mod outages;
mod scheduling;
mod upgrades;
mod workspaces;
