//! The Compose file and its proxy's settings.

use std::fs;

use serde_json::Value;

use super::{conda, config_of, deploy};
use crate::support::{Finished, Fixture, Launch};

const SECRETS: [&str; 3] = ["POSTGRES_PASSWORD", "DROVER_SECRET_KEY", "AWS_SECRET_ACCESS_KEY"];

/// As Compose reads the file, with a `.env` that has these variables.
fn resolve(fixture: &Fixture, variables: &[&str]) -> Finished {
    fs::copy(deploy("compose/compose.yaml"), fixture.repo.join("compose.yaml")).unwrap();
    fixture.write(".env", variables.iter().map(|name| format!("{name}=x\n")).collect::<String>());
    conda(fixture, "docker-compose").args(["config", "--format=json"]).finish()
}

pub(super) fn services(fixture: &Fixture) -> Value {
    resolve(fixture, &SECRETS).exits(0).json()["services"].take()
}

#[test]
#[ignore = "needs Docker Compose"]
fn it_resolves_only_with_every_secret_and_publishes_only_the_proxy() {
    let fixture = Fixture::new([]);
    for missing in SECRETS {
        let others: Vec<_> = SECRETS.into_iter().filter(|name| *name != missing).collect();
        resolve(&fixture, &others).exits(1).says(missing);
    }
    let services = services(&fixture);
    for (name, service) in services.as_object().unwrap() {
        assert_eq!(service["ports"].is_array(), name == "proxy", "{name}");
    }
    assert_eq!(services["proxy"]["ports"][0]["host_ip"], "127.0.0.1");
    let grace = services["worker"]["stop_grace_period"].as_str().unwrap();
    let grace: jiff::SignedDuration = grace.parse().unwrap();
    assert!(grace.unsigned_abs() > config_of("compose").server().drain_timeout);
}

#[test]
#[ignore = "needs Caddy"]
fn the_proxy_takes_its_settings() {
    let (fixture, file) = (Fixture::new([]), deploy("compose/Caddyfile"));
    conda(&fixture, "caddy").args(["validate", "--config"]).arg(file).finish().exits(0);
}
