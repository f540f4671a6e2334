//! A forge's REST API, within the bot's repositories.

use drover_connectors::status_in;
use drover_connectors::{Answer, Inquiry};
use drover_protocol::{BotScope, Effect, Landed};
use serde::Deserialize;
use serde_json::{Value, json};

use super::routes::{Routes, Wanted, parts_of};
use super::{Envoy, EnvoyError, Written, refused};

#[derive(Debug, Deserialize)]
pub struct ForgeRequest {
    pub method: String,
    /// Encoded, with its query.
    pub path: String,
    #[serde(default)]
    pub body: Value,
    pub accept: Option<String>,
}

/// One of the bot's. In an eval's fixture it is on GitHub, whichever forge was asked for.
pub(super) struct Repository {
    pub service: &'static str,
    pub name: String,
}

impl Envoy {
    pub async fn request(&self, forge: &str, request: ForgeRequest) -> Result<Answer, EnvoyError> {
        let routes = Routes::of(forge)?;
        let ForgeRequest { method, path, body, accept } = request;
        let method = method.to_ascii_uppercase();
        let (parts, is_read) = (parts_of(&path)?, method == "GET");
        let (wanted, below) = routes.locate(&parts, is_read)?;
        let (route, query) = path.split_at(path.find('?').unwrap_or(path.len()));
        let repo = self.repository(routes.service, &wanted, route).await?;
        if !routes.allows(&method, below) {
            return Err(refused(match is_read {
                true => {
                    "a bot cannot read a repository's hooks, keys or secrets, or what may hold them"
                        .to_owned()
                }
                false => format!("a bot cannot change a repository with {method} {path}"),
            }));
        }
        routes.check_parameters(&method, query, &body)?;
        if is_read {
            if repo.service != routes.service {
                let why = "a fixture answers only GitHub's API, and `host.pullRequest`";
                return Err(refused(why));
            }
            let (place, accept) = (repo.name.as_str(), accept.as_deref());
            let inquiry = Inquiry { place, path: &path, arguments: &Value::Null, accept };
            let mut answer = self.read(forge, inquiry).await?;
            // GitLab shows it to a maintainer, as a field of the project.
            if let Some(fields) = answer.data.as_object_mut() {
                fields.retain(|name, _| name != "runners_token");
            }
            return Ok(answer);
        }

        let key = self.keys.next(&json!([forge, method, path, body]));
        let typed = match routes.is_github() && method == "POST" {
            true => self.typed(&repo.name, below, &body).await?,
            false => None,
        };
        let effect = typed.unwrap_or_else(|| Effect::Request {
            service: forge.to_owned(),
            place: repo.name,
            method: method.clone(),
            path: format!("/{}{query}", below.join("/")),
            body: body.clone(),
        });
        let (status, data) = match self.write(&key, effect).await? {
            Written::Made(landed) => (if method == "POST" { 201 } else { 200 }, made(landed, body)),
            Written::Delayed => (202, json!({"queued": true})),
            Written::Rejected(cause) => match status_in(&cause) {
                Some(status) => (status, json!({"message": cause})),
                None => return Err(refused(cause)),
            },
        };
        Ok(Answer { status, link: None, data })
    }

    pub(super) async fn repository_named(
        &self,
        forge: &str,
        name: &str,
    ) -> Result<Repository, EnvoyError> {
        self.repository(Routes::of(forge)?.service, &Wanted::Named(name.into()), name).await
    }

    /// A refusal speaks of what was `asked` for.
    async fn repository(
        &self,
        forge: &str,
        wanted: &Wanted,
        asked: &str,
    ) -> Result<Repository, EnvoyError> {
        let urls = self.bot.repo_urls(self.server.config());
        let (mut names, mut found) = (Vec::new(), None);
        for url in &urls {
            let Some((service, _, name)) = self.server.connectors().forge_of(url) else { continue };
            let is_fixture = self.captured && service != forge && url.starts_with("file:");
            if service != forge && !is_fixture {
                continue;
            }
            let is_it = match wanted {
                // A fixture keeps only the last two parts of a nested name.
                Wanted::Named(it) if is_fixture => {
                    format!("/{it}").to_lowercase().ends_with(&format!("/{name}").to_lowercase())
                }
                Wanted::Named(it) => it.eq_ignore_ascii_case(&name),
                Wanted::OfOwner(owner) => {
                    name.split('/').next().is_some_and(|it| it.eq_ignore_ascii_case(owner))
                }
                Wanted::Any => true,
                Wanted::Nothing => false,
            };
            if is_it {
                found = Some((url, Repository { service, name }));
                break;
            }
            names.push(name);
        }
        let Some((url, repo)) = found else {
            if names.is_empty() {
                self.connector(forge)?;
                names.push("none".to_owned());
            }
            let names = names.join(", ");
            return Err(refused(format!(
                "{asked} is outside the bot's `repos`, which are {names}"
            )));
        };
        if !self.is_granted(url).await? {
            return Err(refused(format!("this bot's owner has not been granted {}", repo.name)));
        }
        Ok(repo)
    }

    async fn is_granted(&self, url: &str) -> Result<bool, EnvoyError> {
        let (store, owner) = (self.server.store(), self.sender.owner);
        let bot = store.bot(&self.bot.name).await?;
        if bot.is_some_and(|bot| bot.scope == BotScope::TeamOwned && bot.runs_as == owner) {
            return Ok(true);
        }
        let Some(user) = store.user(owner).await? else { return Ok(false) };
        Ok(store.may_use_repository(&user, url).await?)
    }
}

/// The forge's answer, or else what was sent, with what is known of the result.
fn made(Landed { id, url, reply, .. }: Landed, sent: Value) -> Value {
    reply.unwrap_or_else(|| {
        let mut data = if sent.is_object() { sent } else { json!({}) };
        data["id"] = id.parse::<u64>().unwrap_or_default().into();
        if data.get("title").is_some() {
            data["number"] = data["id"].clone();
        }
        data["html_url"] = url.unwrap_or_default().into();
        data
    })
}
