//! Many machines, on real Temporal, PostgreSQL and SeaweedFS.

mod chaos;
mod duties;
mod fronts;
mod live;
mod load;
mod migrate;
mod outages;
mod scheduling;
mod taking_over;
mod upgrades;
mod workspaces;
