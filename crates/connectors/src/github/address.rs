//! The names and addresses of repositories.

use url::Url;

/// Whether it is `owner/name`, and so safe as part of a path.
pub(crate) fn is_repo(text: &str) -> bool {
    text.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name))
}

pub(super) fn is_name(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    !matches!(text, "" | "." | "..") && text.chars().all(allowed)
}

/// The repository at `url`, or that of the pull request at it.
pub(super) fn repo_at(git_url: &str, url: &str) -> Option<String> {
    let (site, url) = (Url::parse(git_url).ok()?, Url::parse(url).ok()?);
    let path = url.path().strip_prefix(site.path().trim_end_matches('/'))?.strip_prefix('/')?;
    let parts: Vec<_> = path.trim_end_matches('/').split('/').collect();
    let ([owner, name] | [owner, name, "pull", _, ..]) = parts[..] else { return None };
    let repo = format!("{owner}/{}", name.strip_suffix(".git").unwrap_or(name));
    // Unlike `origin`, this also holds between two `file:` addresses.
    let is_there = url.scheme() == site.scheme()
        && url.host() == site.host()
        && url.port_or_known_default() == site.port_or_known_default();
    (is_there && is_repo(&repo)).then_some(repo)
}

/// `text` as one segment of a path, or as a value in a query.
pub(super) fn encode(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}
