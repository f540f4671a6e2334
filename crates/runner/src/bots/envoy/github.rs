//! GitHub's REST API, within the bot's repositories.

use drover_connectors::github::{SERVICE, status_in};
use drover_connectors::{Answer, Inquiry};
use drover_protocol::{BotScope, Effect, Finding, Landed, Topic, TopicKind, Verdict};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Envoy, EnvoyError, Written, patiently, refused};
use crate::folders::name_for;

/// The parts of a repository that hold its work. Its settings, members and keys are not among them.
const WRITABLE: [&str; 15] = [
    "check-runs",
    "check-suites",
    "comments",
    "commits",
    "contents",
    "deployments",
    "dispatches",
    "git",
    "issues",
    "labels",
    "merges",
    "milestones",
    "pulls",
    "releases",
    "statuses",
];
const UNREADABLE: [&str; 3] = ["hooks", "keys", "secret-scanning"];

#[derive(Debug, Deserialize)]
pub struct GitHubRequest {
    pub method: String,
    /// Encoded, with its query.
    pub path: String,
    #[serde(default)]
    pub body: Value,
    pub accept: Option<String>,
}

// A body with any other field is passed on as it is, so that none is lost.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewComment {
    body: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewReview {
    event: String,
    commit_id: Option<String>,
    #[serde(default)]
    body: String,
    #[serde(default)]
    comments: Vec<LineComment>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LineComment {
    path: String,
    line: u64,
    body: String,
    start_line: Option<u64>,
    side: Option<String>,
    start_side: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewReviewers {
    reviewers: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewPullRequest {
    head: String,
    base: String,
    title: String,
    #[serde(default)]
    body: String,
    #[serde(default)]
    draft: bool,
}

impl Envoy {
    pub async fn github(&self, request: GitHubRequest) -> Result<Answer, EnvoyError> {
        self.connector(SERVICE.name)?;
        let GitHubRequest { method, path, body, accept } = request;
        let method = method.to_ascii_uppercase();
        let parts = parts_of(&path)?;
        let (repo, below) = self.repository_for(&parts, method == "GET").await?;
        if method == "GET" {
            if below.first().is_some_and(|part| UNREADABLE.contains(part)) {
                return Err(refused("a bot cannot read a repository's hooks, keys or secrets"));
            }
            let accept = accept.as_deref();
            let inquiry = Inquiry { place: &repo, path: &path, arguments: &Value::Null, accept };
            return self.read(SERVICE.name, inquiry).await;
        }
        if !is_writable(&method, below) {
            return Err(refused(format!("a bot cannot change a repository with {method} {path}")));
        }

        let key = self.keys.next(&json!([method, path, body]));
        let typed = if method == "POST" { self.typed(&repo, below, &body).await? } else { None };
        let effect = typed.unwrap_or_else(|| {
            let query = path.find('?').map_or("", |start| &path[start..]);
            let (service, path) = (SERVICE.name.to_owned(), format!("/{}{query}", below.join("/")));
            Effect::Request {
                service,
                place: repo,
                method: method.clone(),
                path,
                body: body.clone(),
            }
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

    /// The repository whose access the request uses, and the parts of its path below that.
    pub(super) async fn repository_for<'a>(
        &self,
        parts: &'a [&'a str],
        is_read: bool,
    ) -> Result<(String, &'a [&'a str]), EnvoyError> {
        let urls = self.bot.repo_urls(self.server.config());
        let repos = urls.iter().filter_map(|url| {
            let (service, _, repo) = self.server.connectors().forge_of(url)?;
            (service == SERVICE.name).then_some((url, repo))
        });
        let repos: Vec<_> = repos.collect();
        let of_owner = |owner: &str| {
            let is_its = |repo: &str| repo.split('/').next().is_some_and(|it| same(it, owner));
            repos.iter().find(|(_, repo)| is_its(repo))
        };
        let (found, below) = match parts {
            ["repos", owner, name, below @ ..] => {
                (repos.iter().find(|(_, repo)| same(repo, &format!("{owner}/{name}"))), below)
            }
            ["users", _] if is_read => (repos.first(), &[][..]),
            ["orgs", owner, "teams", _]
            | ["orgs", owner, "teams", _, "members"]
            | ["orgs", owner, "teams", _, "memberships", _]
                if is_read =>
            {
                (of_owner(owner), &[][..])
            }
            ["graphql"] => {
                let why = "GraphQL cannot be kept to the bot's repositories. Use the REST API";
                return Err(refused(why));
            }
            _ => (None, &[][..]),
        };
        let Some((url, repo)) = found else {
            let names: Vec<_> = repos.iter().map(|(_, repo)| repo.as_str()).collect();
            let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            let path = parts.join("/");
            return Err(refused(format!(
                "/{path} is outside the bot's `repos`, which are {names}"
            )));
        };
        if !self.is_granted(url).await? {
            return Err(refused(format!("this bot's owner has not been granted {repo}")));
        }
        Ok((repo.clone(), below))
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

    /// A POST as one of the effects that can be looked for after a crash, if it is one.
    async fn typed(
        &self,
        repo: &str,
        below: &[&str],
        body: &Value,
    ) -> Result<Option<Effect>, EnvoyError> {
        let topic = |kind, number: &str| {
            let own = self.topic.clone().filter(|it| same(&it.place, repo) && it.id == number);
            let (service, place, id) = (SERVICE.name.into(), repo.into(), number.into());
            own.unwrap_or(Topic { service, kind, place, id })
        };
        let pull_request = |number| topic(TopicKind::PullRequest, number);
        let comment = |topic, reply_to| {
            fit(body).map(|NewComment { body }| Effect::Comment { topic, body, reply_to })
        };
        Ok(match *below {
            ["issues", number, "comments"] => comment(topic(TopicKind::Issue, number), None),
            ["pulls", number, "comments", first, "replies"] => {
                comment(pull_request(number), Some(first.to_owned()))
            }
            ["pulls", number, "reviews"] => match fit(body) {
                Some(review) => self.review(pull_request(number), review).await?,
                None => None,
            },
            ["pulls", number, "requested_reviewers"] => {
                fit(body).map(|NewReviewers { reviewers }| Effect::RequestReviewers {
                    topic: pull_request(number),
                    reviewers,
                })
            }
            ["pulls"] => fit(body).filter(|it: &NewPullRequest| !it.head.contains(':')).map(|it| {
                let NewPullRequest { head, base, title, body, draft } = it;
                let (service, repo, base) = (SERVICE.name.to_owned(), repo.to_owned(), Some(base));
                Effect::OpenPullRequest { service, repo, head, base, title, body, draft }
            }),
            _ => None,
        })
    }

    async fn review(&self, topic: Topic, review: NewReview) -> Result<Option<Effect>, EnvoyError> {
        let verdict = match review.event.as_str() {
            "COMMENT" => Verdict::Comment,
            "APPROVE" => Verdict::Approve,
            "REQUEST_CHANGES" => Verdict::RequestChanges,
            _ => return Ok(None),
        };
        let findings = review.comments.into_iter().map(|it| {
            let LineComment { path, line, body, start_line, side, start_side } = it;
            let on_old_side = side.as_deref() == Some("LEFT");
            let fingerprint = format!("{:.24}", name_for(format!("{path}\n{body}").as_bytes()));
            let is_one_sided = start_side.is_none_or(|it| (it == "LEFT") == on_old_side);
            is_one_sided.then_some(Finding {
                path,
                start_line,
                line,
                on_old_side,
                body,
                fingerprint,
            })
        });
        let (Some(findings), Some(forge)) =
            (findings.collect::<Option<_>>(), self.connector(SERVICE.name)?.forge())
        else {
            return Ok(None);
        };
        let commit = match review.commit_id {
            Some(commit) => commit,
            None => patiently(|| forge.pull_request(&topic)).await?.head_commit,
        };
        Ok(Some(Effect::Review { topic, commit, verdict, body: review.body, findings }))
    }
}

/// Refuses whatever a server might read as another path than these parts make.
fn parts_of(path: &str) -> Result<Vec<&str>, EnvoyError> {
    let route = path.split('?').next().unwrap_or_default();
    let decoded = route.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/");
    let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && !b"#\\".contains(&byte))
        && !decoded.contains("%5c")
        && decoded.split('/').all(|part| !matches!(part, "." | ".."));
    let parts = route.strip_prefix('/').map(|it| it.trim_end_matches('/').split('/'));
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    let names_are_plain = parts.iter().take(4).all(|part| !part.contains('%'))
        || matches!(parts[..], ["users", _] | ["orgs", _, "teams", _, ..]);
    match is_plain && names_are_plain && !parts.is_empty() && !parts.contains(&"") {
        true => Ok(parts),
        false => Err(refused(format!("{path:?} is not a path of GitHub's API"))),
    }
}

fn is_writable(method: &str, below: &[&str]) -> bool {
    let is_work = match below {
        ["actions", "runs" | "jobs" | "workflows", ..] => method == "POST",
        [part, ..] => WRITABLE.contains(part),
        [] => false,
    };
    is_work && matches!(method, "POST" | "PUT" | "PATCH" | "DELETE")
}

/// GitHub's answer, or else what was sent, with what is known of the result.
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

fn fit<T: DeserializeOwned>(body: &Value) -> Option<T> {
    T::deserialize(body).ok()
}

fn same(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other)
}

#[cfg(test)]
mod tests {
    use super::parts_of;

    #[test]
    fn a_path_that_could_mean_another_is_refused() {
        let parts = parts_of("/repos/a/b/contents/src%2Fa.rs?ref=x/../y").unwrap();
        assert_eq!(parts, ["repos", "a", "b", "contents", "src%2Fa.rs"]);
        for path in [
            "",
            "/",
            "repos/a/b",
            "//repos/a/b",
            "/repos/a/b//hooks",
            "/repos/a/b/%68ooks",
            "/repos/a/b/../c",
            "/repos/a/b/issues/%2E%2e/../c",
            "/repos/a/b/contents/..%2F..%2Fc",
            "/repos/a/b/issues\\..\\c",
            "/repos/a/b/.\t./c",
            "/repos/a/b#/issues",
        ] {
            assert!(parts_of(path).is_err(), "{path:?}");
        }
    }
}
