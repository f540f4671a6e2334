//! `[server.oidc]`: signing in to the dashboard through OpenID Connect.

use url::{Host, Url};

use super::Reading;
use super::table::site;
use crate::ConfigError;
use crate::error::Fault;
use crate::provider::variable;
use crate::section::{Section, wrong_value};

const PEOPLE: &str =
    r#"a list of addresses and domains, such as ["ada@example.com", "@example.org"]"#;

#[derive(Clone, Debug)]
pub struct OidcSettings {
    /// With no trailing slash.
    pub issuer: String,
    pub client_id: String,
    /// Absent for a public client.
    pub client_secret_env: Option<String>,
    /// What the button calls the provider.
    pub name: String,
    /// Who becomes a user by signing in. Each is `own@host` or `@host`, in lower case.
    pub admins: Vec<String>,
    pub members: Vec<String>,
    /// For a provider that does not say whether it has verified an address.
    pub trust_emails: bool,
}

impl OidcSettings {
    pub(super) fn read(
        mut table: Section<'_>,
        reading: &mut Reading<'_>,
    ) -> Result<Self, ConfigError> {
        let issuer = table.take_checked("issuer", "an address", issuer)?;
        let issuer =
            issuer.ok_or_else(|| table.missing("issuer", r#""https://id.example.com""#))?;
        let client_id = table.take_checked("client_id", "text", one_line)?;
        let client_id = client_id.ok_or_else(|| table.missing("client_id", r#""drover""#))?;
        let name = table.take_checked("name", "text", one_line)?;
        let read = Self {
            issuer,
            client_id,
            client_secret_env: table.take_checked("client_secret_env", "a name", variable)?,
            name: name.unwrap_or_else(|| "single sign-on".to_owned()),
            admins: table.take_checked("admins", PEOPLE, people)?.unwrap_or_default(),
            members: table.take_checked("members", PEOPLE, people)?.unwrap_or_default(),
            trust_emails: table.take("trust_emails", "true or false")?.unwrap_or_default(),
        };
        table.finish(reading.warnings);
        Ok(read)
    }

    /// Whether nobody on the way to `url` can read or change what is sent.
    pub fn is_confidential(url: &str) -> bool {
        Url::parse(url).is_ok_and(|url| match (url.scheme(), url.host()) {
            ("https", _) => true,
            ("http", Some(Host::Domain(name))) => name == "localhost",
            ("http", Some(Host::Ipv4(address))) => address.is_loopback(),
            ("http", Some(Host::Ipv6(address))) => address.is_loopback(),
            _ => false,
        })
    }
}

fn issuer(text: String) -> Result<String, Fault> {
    let issuer = site(text)?;
    if !OidcSettings::is_confidential(&issuer) {
        return Err(Fault::new("is not an https:// address", "Only loopback may use http://."));
    }
    Ok(issuer.trim_end_matches("/.well-known/openid-configuration").to_owned())
}

fn one_line(text: String) -> Result<String, Fault> {
    let text = Some(text.trim()).filter(|it| !it.is_empty() && !it.contains(char::is_control));
    text.map(str::to_owned).ok_or_else(|| wrong_value("one line of text"))
}

fn people(entries: Vec<String>) -> Result<Vec<String>, Fault> {
    let checked = entries.into_iter().map(|entry| {
        let entry = entry.trim().to_lowercase();
        let is_plain =
            |part: &str| !part.contains(|c: char| c.is_whitespace() || "@*,".contains(c));
        match entry.split_once('@') {
            Some((own, host)) if is_plain(own) && is_plain(host) && !host.is_empty() => Ok(entry),
            _ => Err(wrong_value(PEOPLE)),
        }
    });
    checked.collect()
}
