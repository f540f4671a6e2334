//! The keys of `config.toml` and `agent.toml`.

use std::fs;

use drover_config::{Config, ConfigError, Home};
use drover_protocol::BotSpec;
use schemars::generate::SchemaSettings;

use super::{Items, add_schema, files_below, in_repository, pin};

const PROVIDER: &str = "api = 'chat'\nbase_url = 'https://example.com'";

/// Each table, with the keys that it cannot do without. A new table shows as a new key of its
/// parent, and then belongs here too.
const TABLES: &[(&str, &str)] = &[
    ("", ""),
    ("automations", ""),
    ("bitbucket", ""),
    ("cluster", "temporal_url = 'http://example.com'\nstorage_url = 's3://bucket'"),
    ("environments.name", ""),
    ("environments.name.images", ""),
    ("environments.name.network", ""),
    ("environments.name.vm", ""),
    ("git.\"https://example.com\"", "token_env = 'TOKEN'"),
    ("gitea", "git_url = 'https://example.com'"),
    ("github", ""),
    ("gitlab", ""),
    ("jira", "api_url = 'https://example.com'\nemail = 'bot@example.com'"),
    ("linear", ""),
    ("models.\"openai/name\"", ""),
    ("models.\"openai/name\".price", "input = 1.0\noutput = 1.0"),
    ("network", ""),
    ("network.registries.name", "url = 'https://example.com'\ntoken_env = 'TOKEN'"),
    ("pagerduty", "email = 'bot@example.com'"),
    ("providers.name", PROVIDER),
    ("sentry", "organization = 'acme'"),
    ("server", ""),
    ("server.oidc", "issuer = 'https://example.com'\nclient_id = 'drover'"),
    ("slack", ""),
];

/// The reader has no list of its keys, so it is offered every word that its source quotes.
#[test]
fn config_toml() {
    let sources = files_below(&in_repository("crates/config/src"));
    let source: String = sources.iter().map(|it| fs::read_to_string(it).unwrap()).collect();
    let is_key = |word: &&str| {
        word.starts_with(|first: char| first.is_ascii_lowercase())
            && word.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'_'))
    };
    let words: Items = source.split('"').filter(is_key).map(str::to_owned).collect();
    let keys = TABLES.iter().flat_map(|(table, needed)| keys_of(table, needed, words.clone()));
    pin("config_toml", &keys.collect());
}

/// A key is known if a date is refused as its value, or taken without a warning.
fn keys_of(table: &str, needed: &str, mut words: Items) -> Items {
    let path = |key: &str| if table.is_empty() { key.to_owned() } else { format!("{table}.{key}") };
    let head = if table.is_empty() { String::new() } else { format!("[{table}]\n{needed}\n") };
    let parent =
        if table.ends_with(".vm") { "[environments.name]\nisolation = 'vm'\n" } else { "" };
    let needed: Vec<_> = needed.lines().map(|line| line.split(' ').next().unwrap()).collect();
    words.retain(|word| !needed.contains(&word.as_str()));
    let mut known = Items::new();
    loop {
        let dates: String = words.iter().map(|word| format!("{word} = 2000-01-01\n")).collect();
        match load(&format!("{parent}{head}{dates}")) {
            Ok(config) => {
                let warnings = config.warnings().concat();
                let offered = words.iter().map(String::as_str).chain(needed).map(path);
                known.extend(offered.filter(|key| !warnings.contains(&format!("key `{key}`"))));
                return known;
            }
            Err(error) => {
                let error = error.to_string();
                let named = words.iter().find(|word| error.contains(&format!("`{}`", path(word))));
                let word = named.unwrap_or_else(|| panic!("in [{table}]: {error}")).clone();
                known.insert(path(&word));
                words.remove(&word);
            }
        }
    }
}

fn load(toml: &str) -> Result<Config, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(folder.path());
    fs::write(home.config_file(), toml).unwrap();
    Config::load_with(&home, std::iter::empty::<(&str, &str)>().collect())
}

#[test]
fn agent_toml() {
    let settings = SchemaSettings::draft07().with(|it| it.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<BotSpec>();
    let mut items = Items::new();
    add_schema(&mut items, "", schema.as_value());
    pin("agent_toml", &items.iter().map(|item| item[1..].to_owned()).collect());
}
