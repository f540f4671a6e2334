//! What makes a [`Fixture`]'s config and variables those of a cluster.

use std::collections::BTreeMap;

use drover_testkit::cluster::Tenancy;
use serde_json::{Value, json};

use super::Fixture;

/// Each test that kills a worker waits this long, and a loaded machine must keep within it.
const HEARTBEAT_TIMEOUT: &str = "8s";

const LINE_START: &str = "cluster = ";

pub(super) struct Cluster {
    pub tenancy: Tenancy,
    pub settings: BTreeMap<String, Value>,
}

impl Cluster {
    pub(super) fn new(tenancy: Tenancy, fixture: &mut Fixture) -> Self {
        let required = tenancy.settings().map(|(key, value)| (key, json!(value)));
        let own =
            [("heartbeat_timeout", json!(HEARTBEAT_TIMEOUT)), ("database_connections", json!(5))];
        let settings = required.into_iter().chain(own).map(|(key, value)| (key.into(), value));
        fixture.variables = tenancy.variables();
        let cluster = Self { settings: settings.collect(), tenancy };
        cluster.configure(fixture);
        cluster
    }

    /// The table is config.toml's first line, so that a test can go on adding to the last table.
    pub(super) fn configure(&self, fixture: &Fixture) {
        let pairs: Vec<_> = self.settings.iter().map(|(key, it)| format!("{key} = {it}")).collect();
        let rest = fixture.config_without_cluster();
        fixture.set_config(&format!("{LINE_START}{{ {} }}\n{rest}", pairs.join(", ")));
    }
}

impl Fixture {
    pub(crate) fn config_without_cluster(&self) -> String {
        let config = self.read(self.drover_home.join("config.toml"));
        config.split_inclusive('\n').filter(|line| !line.starts_with(LINE_START)).collect()
    }
}
