//! One installation's part of the services: a new database, and a prefix in the bucket.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::rand::{SystemRandom, generate};

use super::endpoints::output;
use super::{BUCKET, Endpoints, Relay, Service};

/// Its database and objects are removed when it is dropped. It needs no Temporal namespace, for an
/// installation's id is in the names of all its task queues and workflows.
pub struct Tenancy {
    pub database_url: String,
    pub storage_url: String,
    pub storage_endpoint: String,
    pub temporal_url: String,
    /// Drover's own, which seals secrets.
    pub secret_key: String,
    name: String,
    endpoints: Endpoints,
    /// None, or one for each [`Service`].
    relays: Vec<Relay>,
}

impl Tenancy {
    /// On the set that `cargo xtask e2e` has started.
    #[expect(clippy::new_without_default, reason = "it creates a database")]
    pub fn new() -> Self {
        Self::on(&Endpoints::from_env())
    }

    pub fn on(endpoints: &Endpoints) -> Self {
        let name = format!("test_{}", hex::encode(random::<8>()));
        let created = endpoints.psql(&endpoints.postgres, &format!("create database {name}"));
        created.unwrap_or_else(|error| panic!("{error}"));
        Self {
            database_url: database_url(endpoints, &name),
            storage_url: format!("s3://{BUCKET}/{name}"),
            storage_endpoint: endpoints.s3.clone(),
            temporal_url: endpoints.temporal.clone(),
            secret_key: BASE64_STANDARD.encode(random::<32>()),
            name,
            endpoints: endpoints.clone(),
            relays: Vec::new(),
        }
    }

    /// As [`Tenancy::new`], with URLs that lead through relays, so that a service can be cut off.
    pub fn relayed() -> Self {
        let mut it = Self::new();
        for url in [&mut it.database_url, &mut it.storage_endpoint, &mut it.temporal_url] {
            let address = url.split(['/', '@']).find(|part| part.starts_with("127.0.0.1:"));
            let address = address.expect("a service on 127.0.0.1");
            let relay = Relay::to(address.parse().expect("an address and a port"));
            *url = url.replace(address, &relay.address().to_string());
            it.relays.push(relay);
        }
        it
    }

    pub fn cut(&self, service: Service) {
        self.relay(service).cut();
    }

    pub fn mend(&self, service: Service) {
        self.relay(service).mend();
    }

    pub fn relay(&self, service: Service) -> &Relay {
        self.relays.get(service as usize).expect("a tenancy with relays")
    }

    /// The keys that `[cluster]` requires, and their values.
    pub fn settings(&self) -> [(&'static str, &str); 3] {
        [
            ("temporal_url", &self.temporal_url),
            ("storage_url", &self.storage_url),
            ("storage_endpoint", &self.storage_endpoint),
        ]
    }

    /// What each front and worker needs in its environment.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let own = [
            ("DROVER_DATABASE_URL", self.database_url.clone()),
            ("DROVER_SECRET_KEY", self.secret_key.clone()),
        ];
        own.into_iter().chain(self.endpoints.credentials()).collect()
    }

    /// A line for each row, with `|` between the columns. Like those below, it passes no relay.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        match self.endpoints.psql(&database_url(&self.endpoints, &self.name), sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}"),
        }
    }

    /// Whether `text` is anywhere in the database, as text or as bytes.
    pub fn holds(&self, text: &str) -> bool {
        let url = database_url(&self.endpoints, &self.name);
        let dump = output(self.endpoints.program("pg_dump").args(["--data-only", &url]));
        let dump = dump.unwrap_or_else(|error| panic!("{error}"));
        dump.contains(text) || dump.contains(&hex::encode(text))
    }

    /// What `temporal ARGS` prints.
    #[track_caller]
    pub fn temporal(&self, args: &[&str]) -> String {
        match self.endpoints.ask_temporal(args) {
            Ok(printed) => printed,
            Err(error) => panic!("{error}"),
        }
    }

    /// The key of each object below the prefix, in order, and its size.
    pub fn objects(&self) -> Vec<(String, u64)> {
        const IS_FOLDER: u64 = 1 << 31;
        let (mut objects, mut folders) = (Vec::new(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            let path = format!("{}/{}?limit=100000", self.name, escaped(&folder));
            let listing = self.endpoints.ask_filer("GET", &path).expect("a listing");
            for entry in listing["Entries"].as_array().into_iter().flatten() {
                let name = entry["FullPath"].as_str().and_then(|path| path.rsplit('/').next());
                let key = format!("{folder}{}", name.expect("an entry's name"));
                match entry["Mode"].as_u64().is_some_and(|mode| mode & IS_FOLDER != 0) {
                    true => folders.push(key + "/"),
                    false => objects.push((key, entry["FileSize"].as_u64().expect("a size"))),
                }
            }
        }
        objects.sort();
        objects
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        let Self { endpoints, name, .. } = self;
        let _ = endpoints.psql(&endpoints.postgres, &format!("drop database {name} with (force)"));
        let _ = endpoints.ask_filer("DELETE", &format!("{name}?recursive=true"));
    }
}

fn database_url(endpoints: &Endpoints, name: &str) -> String {
    let (server, _) = endpoints.postgres.rsplit_once('/').expect("a URL that names a database");
    format!("{server}/{name}")
}

fn escaped(path: &str) -> String {
    let escape = |byte: u8| match byte {
        b'/' => "/".to_owned(),
        _ => format!("%{byte:02X}"),
    };
    path.bytes().map(escape).collect()
}

fn random<const LENGTH: usize>() -> [u8; LENGTH] {
    generate(&SystemRandom::new()).expect("random bytes").expose()
}
