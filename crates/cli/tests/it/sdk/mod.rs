//! The SDKs against the real binary. The TypeScript package's own tests are beside its source.

mod e2e_sdk;
mod requests;
mod rust;

use crate::support::Server;

impl Server {
    /// What its runs are counted under, in order.
    fn sources(&self) -> Vec<String> {
        let usage = self.admin().get("/v1/usage").is(200);
        let rows = usage["items"].as_array().unwrap().iter();
        let mut sources: Vec<_> = rows.map(|row| row["source"].as_str().unwrap().into()).collect();
        sources.sort();
        sources
    }
}
