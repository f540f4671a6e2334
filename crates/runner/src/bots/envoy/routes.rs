//! Which routes of each forge's API a bot may use, and to which repository a path leads.

use serde_json::Value;

use super::{EnvoyError, refused};

/// Each list has the beginnings of paths below a repository. `*` is any one part, and a method in
/// front admits only that method.
pub(super) struct Routes {
    pub service: &'static str,
    /// The first part of a repository's path.
    root: &'static str,
    reads: &'static str,
    /// Those that hold its work. Its settings, members and keys are not among them.
    writes: &'static str,
    /// Within those, what shows a secret or reaches another repository.
    barred: &'static str,
}

const GITHUB: Routes = Routes {
    service: "github",
    root: "repos",
    reads: "*",
    writes: "check-runs check-suites comments commits contents deployments dispatches git issues \
        labels merges milestones pulls releases statuses POST:actions/runs POST:actions/jobs \
        POST:actions/workflows",
    barred: "hooks keys secret-scanning",
};

const GITLAB: Routes = Routes {
    service: "gitlab",
    root: "projects",
    reads: "approval_rules deployments environments issues jobs labels languages members \
        merge_requests milestones pipelines protected_branches releases repository search users wikis",
    writes: "deployments issues labels merge_requests milestones releases repository/branches \
        repository/commits repository/files repository/tags statuses POST:jobs POST:pipeline \
        POST:pipelines",
    barred: "pipelines/*/variables",
};

const BITBUCKET: Routes = Routes {
    service: "bitbucket",
    root: "repositories",
    reads: "commit commits default-reviewers deployments diff diffstat effective-default-reviewers \
        environments filehistory merge-base patch pipelines pullrequests refs src",
    writes: "commit pullrequests refs POST:pipelines",
    barred: "",
};

const GITEA: Routes = Routes {
    service: "gitea",
    root: "repos",
    reads: "actions/jobs actions/runs actions/tasks actions/workflows assignees branches \
        collaborators commits compare contents git issues labels languages milestones pulls raw \
        releases reviewers statuses tags teams topics wiki",
    writes: "branches contents issues labels milestones pulls releases statuses tags \
        POST:actions/workflows",
    barred: "issues/*/blocks issues/*/dependencies",
};

/// Parameters by which a request acts as somebody else, or on another repository.
const ESCAPES: [&str; 4] = ["sudo", "start_project", "target_project_id", "to_project_id"];

/// Whose access a request uses.
pub(super) enum Wanted {
    Named(String),
    OfOwner(String),
    Any,
    Nothing,
}

impl Routes {
    pub(super) fn of(service: &str) -> Result<&'static Self, EnvoyError> {
        let found =
            [&GITHUB, &GITLAB, &BITBUCKET, &GITEA].into_iter().find(|it| it.service == service);
        found.ok_or_else(|| refused(format!("{service:?} is not a forge")))
    }

    pub(super) fn is_github(&self) -> bool {
        self.service == GITHUB.service
    }

    /// The repository, and the parts of the path below it.
    pub(super) fn locate<'a>(
        &self,
        parts: &'a [&'a str],
        is_read: bool,
    ) -> Result<(Wanted, &'a [&'a str]), EnvoyError> {
        let wanted = match parts {
            ["projects", path, below @ ..] if self.root == "projects" => {
                return Ok((Wanted::Named(decoded(path)), below));
            }
            [root, owner, name, below @ ..] if *root == self.root => {
                return Ok((Wanted::Named(format!("{owner}/{name}")), below));
            }
            ["graphql"] => {
                let why = "GraphQL cannot be kept to the bot's repositories. Use the REST API";
                return Err(refused(why));
            }
            _ if !is_read || !self.is_github() => Wanted::Nothing,
            ["users", _] => Wanted::Any,
            ["orgs", owner, "teams", _]
            | ["orgs", owner, "teams", _, "members"]
            | ["orgs", owner, "teams", _, "memberships", _] => Wanted::OfOwner((*owner).into()),
            _ => Wanted::Nothing,
        };
        Ok((wanted, &[]))
    }

    pub(super) fn allows(&self, method: &str, below: &[&str]) -> bool {
        let has = |list: &str, fits: fn(&str, &str) -> bool| {
            list.split_whitespace().any(|entry| {
                let (only, route) = entry.split_once(':').unwrap_or((method, entry));
                let mut parts = below.iter();
                let is_next =
                    |word: &str| parts.next().is_some_and(|it| word == "*" || fits(it, word));
                only == method && route.split('/').all(is_next)
            })
        };
        let is_listed = match method {
            "GET" => below.is_empty() || has(self.reads, |part, word| part == word),
            "POST" | "PUT" | "PATCH" | "DELETE" => has(self.writes, |part, word| part == word),
            _ => false,
        };
        // A server decodes a part, and GitLab also takes one with a suffix such as `.json`.
        is_listed && !has(self.barred, |part, word| unescaped(part).split('.').next() == Some(word))
    }

    pub(super) fn check_parameters(
        &self,
        method: &str,
        query: &str,
        body: &Value,
    ) -> Result<(), EnvoyError> {
        // There, they would get past the escaping of GitLab's quick actions.
        if self.service == GITLAB.service && !query.is_empty() && matches!(method, "POST" | "PUT") {
            return Err(refused("give the parameters of a write in its body, not in its path"));
        }
        let names = query.split(['?', '&', ';']).filter_map(|pair| pair.split('=').next());
        let names: Vec<_> = names.map(unescaped).collect();
        let is_given =
            |name: &&str| body.get(*name).is_some() || names.iter().any(|it| it == *name);
        match ESCAPES.into_iter().find(is_given) {
            Some(name) => Err(refused(format!("`{name}` would lead out of the bot's `repos`"))),
            None => Ok(()),
        }
    }
}

/// Refuses whatever a server might read as another path than these parts make.
pub(super) fn parts_of(path: &str) -> Result<Vec<&str>, EnvoyError> {
    let route = path.split('?').next().unwrap_or_default();
    let decoded = decoded(route);
    let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && !b"#\\".contains(&byte))
        && !decoded.contains("%5c")
        && decoded.split('/').all(|part| !matches!(part, "." | ".."));
    let parts = route.strip_prefix('/').map(|it| it.trim_end_matches('/').split('/'));
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    let names_are_plain = parts.iter().take(4).all(|part| !part.contains('%'))
        || matches!(parts[..], ["users", _] | ["orgs", _, "teams", _, ..] | ["projects", ..]);
    match is_plain && names_are_plain && !parts.is_empty() && !parts.contains(&"") {
        true => Ok(parts),
        false => Err(refused(format!("{path:?} is not a path of the forge's API"))),
    }
}

/// In lower case, with the two escapes undone that can change where a path leads.
fn decoded(route: &str) -> String {
    route.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/")
}

fn unescaped(part: &str) -> String {
    let mut pieces = part.split('%');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |mut text, piece| {
        match piece.get(..2).and_then(|code| u8::from_str_radix(code, 16).ok()) {
            Some(byte) => text.extend([char::from(byte)].into_iter().chain(piece.chars().skip(2))),
            None => text.extend(['%'].into_iter().chain(piece.chars())),
        }
        text
    })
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
            "/projects/a%2Fb%2F..%2Fc/issues",
        ] {
            assert!(parts_of(path).is_err(), "{path:?}");
        }
    }
}
