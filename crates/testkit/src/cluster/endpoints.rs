//! Where a set of the services is, and how to ask each of them something.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use super::BUCKET;

#[derive(Clone, Debug)]
pub struct Endpoints {
    /// A conda prefix, whose `bin` has the services and their clients.
    pub programs: PathBuf,
    /// The URL of a user who may create databases.
    pub postgres: String,
    pub temporal: String,
    pub s3: String,
    /// SeaweedFS's own view of the same objects, which wants no signature.
    pub filer: String,
    pub access_key: String,
    pub secret_key: String,
}

impl Endpoints {
    /// The set that `cargo xtask e2e` has started.
    pub fn from_env() -> Self {
        Self {
            programs: variable("DROVER_E2E_CONDA").into(),
            postgres: variable("DROVER_E2E_POSTGRES"),
            temporal: variable("DROVER_E2E_TEMPORAL"),
            s3: variable("DROVER_E2E_S3"),
            filer: variable("DROVER_E2E_S3_FILER"),
            access_key: variable("AWS_ACCESS_KEY_ID"),
            secret_key: variable("AWS_SECRET_ACCESS_KEY"),
        }
    }

    /// With these set, and the programs' place, [`Endpoints::from_env`] gives this set.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let addresses = [
            ("DROVER_E2E_POSTGRES", self.postgres.clone()),
            ("DROVER_E2E_TEMPORAL", self.temporal.clone()),
            ("DROVER_E2E_S3", self.s3.clone()),
            ("DROVER_E2E_S3_FILER", self.filer.clone()),
        ];
        addresses.into_iter().chain(self.credentials()).collect()
    }

    /// An S3 client that has none of these asks a cloud's metadata address for them.
    pub(super) fn credentials(&self) -> [(&'static str, String); 3] {
        [
            ("AWS_ACCESS_KEY_ID", self.access_key.clone()),
            ("AWS_SECRET_ACCESS_KEY", self.secret_key.clone()),
            ("AWS_REGION", "us-east-1".to_owned()),
        ]
    }

    /// With none of the tester's variables, which might name a proxy or another server.
    pub(super) fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.programs.join("bin").join(name));
        command.env_clear().stdin(Stdio::null());
        command
    }

    pub(super) fn psql(&self, url: &str, sql: &str) -> Result<String, String> {
        let flags = ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--command"];
        output(self.program("psql").args(flags).arg(sql).args(["--dbname", url]))
    }

    pub(super) fn ask_temporal(&self, args: &[&str]) -> Result<String, String> {
        let mut command = self.program("temporal");
        command.args(args).args(["--address", self.temporal.trim_start_matches("http://")]);
        output(command.args(["--disable-config-file", "--disable-config-env"]))
    }

    /// `path` is within the bucket. What is not there is null. A `PUT` stores the path itself.
    pub(super) fn ask_filer(&self, method: &str, path: &str) -> Result<Value, ureq::Error> {
        let config = ureq::Agent::config_builder().proxy(None);
        let agent = config.timeout_global(Some(Duration::from_secs(60))).build().new_agent();
        let request = ureq::http::Request::builder().method(method);
        let request = request.uri(format!("{}/buckets/{BUCKET}/{path}", self.filer));
        let body = if method == "PUT" { path } else { "" };
        match agent.run(request.header("accept", "application/json").body(body)?) {
            Ok(mut reply) => {
                Ok(serde_json::from_str(&reply.body_mut().read_to_string()?).unwrap_or_default())
            }
            Err(ureq::Error::StatusCode(404)) => Ok(Value::Null),
            Err(error) => Err(error),
        }
    }
}

pub(super) fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; use `cargo xtask e2e`"))
}

/// Its stdout without the last line break, or why it failed.
pub(super) fn output(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot run {program}: {error}"))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned()),
        false => Err(format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr))),
    }
}
