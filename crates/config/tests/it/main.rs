#![cfg(test)]

mod bad_input;
mod e2e_corpus;
mod environment;
mod file;
mod guidance;
mod home;
mod hooks;
mod ignore;
mod mcp;
mod models;
mod network;
mod permissions;
mod project;
mod properties;
mod remember;
mod repository;
mod sandbox;
mod server;
mod server_tables;
mod trust;

use drover_config::{Config, ConfigError, Home};

const LAB: &str = "[providers.lab]\napi = \"chat\"\nbase_url = \"http://127.0.0.1:8000/v1/\"\n";

fn load(file: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Result<Config, ConfigError> {
    let dir = tempfile::tempdir().unwrap();
    let home = Home::at(dir.path());
    std::fs::write(home.config_file(), file).unwrap();
    Config::load_with(&home, variables.iter().copied().collect())
}

/// The cause and the fix.
fn explain<T>(result: Result<T, ConfigError>) -> String {
    let error = result.err().expect("an error");
    format!("{error}\n{}", error.help().unwrap())
}
