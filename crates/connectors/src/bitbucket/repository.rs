//! What is read of one repository.

use drover_protocol::{PullRequest, Standing};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::wire::{Commit, Item, User};
use crate::ServiceError;
use crate::common::address::encode;
use crate::common::rest::{Listing, Rest};
use crate::common::token::Client;

pub(super) struct Repository<'a> {
    pub client: Client<'a>,
    pub workspace: Client<'a>,
    /// With its workspace, and without.
    pub name: &'a str,
    pub slug: &'a str,
}

pub(super) async fn values<T: DeserializeOwned>(
    client: &Client<'_>,
    path: &str,
) -> Result<Vec<T>, ServiceError> {
    client.list_while(Listing(path, Some("values")), &mut None, |_| true).await
}

/// The query for the items whose `field` is `value`, which is quoted as in JSON.
fn equal(field: &str, value: &str) -> String {
    format!("q={}", encode(&format!("{field}={}", Value::from(value))))
}

impl Repository<'_> {
    pub(super) async fn item(&self, number: u64) -> Result<Item, ServiceError> {
        self.client.get(&format!("/pullrequests/{number}")).await
    }

    /// With the whole names of its commits.
    pub(super) async fn pull_request(&self, item: &Item) -> Result<PullRequest, ServiceError> {
        let headless = || format!("Bitbucket gave pull request {} no head", item.id);
        let pull = item.pull_request(self.name);
        let mut pull = pull.ok_or_else(|| ServiceError::rejected(headless()))?;
        pull.head_commit = self.whole(&pull.head_commit).await?;
        if let Some(merged) = &mut pull.merge_commit {
            *merged = self.whole(merged).await?;
        }
        Ok(pull)
    }

    /// The name stays short if only a fork has the commit.
    pub(super) async fn whole(&self, commit: &str) -> Result<String, ServiceError> {
        let path = format!("/commit/{}", encode(commit));
        let found: Option<Commit> = self.client.get_if_there(&path).await?;
        Ok(found.map(|it| it.hash).filter(|it| it.starts_with(commit)).unwrap_or(commit.into()))
    }

    pub(super) async fn open_from(&self, branch: &str) -> Result<Option<Item>, ServiceError> {
        let items = self.from(branch, "state=OPEN").await?;
        Ok(items.into_iter().find(|item| item.state == "OPEN"))
    }

    /// Without those from a fork's branch of the same name.
    pub(super) async fn from(&self, branch: &str, states: &str) -> Result<Vec<Item>, ServiceError> {
        let path = format!("/pullrequests?{states}&{}", equal("source.branch.name", branch));
        let mut items: Vec<Item> = values(&self.client, &path).await?;
        items.retain(|item| item.source.branch.name == branch && item.is_from(self.name));
        Ok(items)
    }

    /// The path, below the repository, to which Bitbucket redirects a pull request's `what`.
    pub(super) async fn located(&self, number: u64, what: &str) -> Result<String, ServiceError> {
        let request = self.client.request(&format!("/pullrequests/{number}/{what}"));
        let reply = self.client.send(&request).await?;
        // The host is not taken from it, so that the token goes to no other.
        let below = reply.header("location").and_then(|url| {
            let path = url.split_once("/repositories/")?.1.splitn(3, '/').nth(2)?;
            path.starts_with(what).then(|| format!("/{path}"))
        });
        match below {
            Some(path) => Ok(path),
            None => {
                self.client.api().accepted(&request, reply)?;
                Ok(format!("/pullrequests/{number}/{what}"))
            }
        }
    }

    /// Bitbucket tells only an administrator of the repository.
    pub(super) async fn standing(&self, uuid: &str) -> Result<Standing, ServiceError> {
        #[derive(Deserialize)]
        struct Access {
            user: User,
            permission: String,
        }
        let path = format!("/permissions/repositories/{}?{}", self.slug, equal("user.uuid", uuid));
        let all: Vec<Access> = values(&self.workspace, &path).await?;
        let may_write = all.iter().any(|it| {
            it.user.uuid.as_deref() == Some(uuid) && matches!(&*it.permission, "admin" | "write")
        });
        Ok(if may_write { Standing::Member } else { Standing::Outsider })
    }

    /// The UUID of each name, if it is one or is that of just one member of the workspace.
    pub(super) async fn uuids(&self, names: &[&str]) -> Result<Vec<Option<String>>, ServiceError> {
        #[derive(Deserialize)]
        struct Member {
            user: User,
        }
        fn is_uuid(name: &str) -> bool {
            name.starts_with('{') && name.ends_with('}')
        }
        let are_uuids = names.iter().all(|name| is_uuid(name));
        let members: Vec<Member> =
            if are_uuids { Vec::new() } else { values(&self.workspace, "/members").await? };
        let uuid = |&name: &&str| {
            let named: Vec<_> = members.iter().filter(|it| it.user.answers_to(name)).collect();
            match named[..] {
                _ if is_uuid(name) => Some(name.to_owned()),
                [only] => only.user.uuid.clone(),
                _ => None,
            }
        };
        Ok(names.iter().map(uuid).collect())
    }
}
