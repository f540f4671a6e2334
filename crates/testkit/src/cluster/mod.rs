//! The real Temporal, PostgreSQL and SeaweedFS on loopback, and a private part of them for a test.

mod endpoints;
mod relay;
mod services;
mod tenancy;

pub use self::endpoints::Endpoints;
pub use self::relay::Relay;
pub use self::services::Services;
pub use self::tenancy::Tenancy;

/// Set to `cluster`, it moves the tests that run on both engines to that one.
pub const ENGINE_VARIABLE: &str = "DROVER_E2E_ENGINE";

const BUCKET: &str = "drover";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Postgres,
    Storage,
    Temporal,
}

impl Service {
    pub const ALL: [Self; 3] = [Self::Postgres, Self::Storage, Self::Temporal];
}

/// Whether the tests that run on both engines are to run on the cluster.
pub fn is_chosen() -> bool {
    match std::env::var(ENGINE_VARIABLE).as_deref() {
        Ok("cluster") => true,
        Ok("embedded") | Err(_) => false,
        Ok(other) => panic!("{ENGINE_VARIABLE} is `{other}`; set it to `cluster` or `embedded`"),
    }
}
