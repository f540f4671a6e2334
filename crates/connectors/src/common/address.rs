//! The names and addresses of repositories.

use url::Url;

use crate::ServiceError;

/// Whether it is `owner/name`, and so safe as part of a path.
pub(crate) fn is_repo(text: &str) -> bool {
    text.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name))
}

/// The same, where groups may hold groups: `group/team/name`.
pub(crate) fn is_nested_repo(text: &str) -> bool {
    text.contains('/') && text.split('/').all(is_name)
}

pub(crate) fn is_name(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    !matches!(text, "" | "." | "..") && text.chars().all(allowed)
}

/// The part of `url`'s path that is below the site, with no slash at either end.
pub(crate) fn path_below(site: &str, url: &str) -> Option<String> {
    let (site, url) = (Url::parse(site).ok()?, Url::parse(url).ok()?);
    let path = url.path().strip_prefix(site.path().trim_end_matches('/'))?.strip_prefix('/')?;
    // Unlike `origin`, this also holds between two `file:` addresses.
    let is_there = url.scheme() == site.scheme()
        && url.host() == site.host()
        && url.port_or_known_default() == site.port_or_known_default();
    is_there.then(|| path.trim_end_matches('/').to_owned())
}

/// The `owner/name` at `url`, or that of the pull request at `owner/name/<pulls>/12`.
pub(crate) fn repo_at(site: &str, url: &str, pulls: &str) -> Option<String> {
    let path = path_below(site, url)?;
    let (owner, name) = match path.split('/').collect::<Vec<_>>()[..] {
        [owner, name] => (owner, name),
        [owner, name, word, _, ..] if word == pulls => (owner, name),
        _ => return None,
    };
    Some(format!("{owner}/{}", name.strip_suffix(".git").unwrap_or(name))).filter(|it| is_repo(it))
}

/// `text` as one segment of a path, or as a value in a query.
pub(crate) fn encode(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

/// A number or an id, from text that a caller supplied.
pub(crate) fn number(text: &str) -> Result<u64, ServiceError> {
    text.parse().map_err(|_| ServiceError::rejected(format!("{text:?} is not a number")))
}

/// A team is written `org/team`, and either may begin with `@`.
pub(crate) fn people_and_teams(names: &[String]) -> (Vec<&str>, Vec<&str>) {
    let names = || names.iter().map(|name| name.trim().trim_start_matches('@'));
    let teams = names().filter_map(|name| Some(name.split_once('/')?.1));
    (names().filter(|name| !name.contains('/')).collect(), teams.collect())
}
