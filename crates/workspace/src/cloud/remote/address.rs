//! Which URLs and names a server accepts from its callers and from repositories.

use std::path::{Path, PathBuf};

use url::Url;

use crate::cloud::{CloudError, Result};

/// The word before a pull request's number in the address of its page, and the one in its ref.
const PAGES: [(&str, Option<&str>); 4] = [
    ("pull", Some("pull")),
    ("pulls", Some("pull")),
    ("merge_requests", Some("merge-requests")),
    ("pull-requests", None),
];

const MAX_NAME_BYTES: usize = 240;

/// A repository that the server's settings let it reach.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address(Url);

impl Address {
    pub(crate) fn parse(text: &str, file_repos: &[PathBuf]) -> Result<Self> {
        let refuse = |cause: &str| CloudError::Repository {
            url: without_password(text),
            cause: cause.to_owned(),
        };
        if text.contains(|c: char| c.is_control() || c == '\\') {
            return Err(refuse("it is not a URL"));
        }
        let url = match text {
            _ if text.contains("://") => Url::parse(text).ok(),
            _ if text.starts_with('/') => Url::from_file_path(text).ok(),
            _ if text.split_once('/').is_some_and(|(host, _)| is_host_name(host)) => {
                Url::parse(&format!("https://{text}")).ok()
            }
            _ => None,
        };
        let mut url = url.ok_or_else(|| refuse("it is not a URL"))?;
        if url.query().is_some() || url.fragment().is_some() {
            return Err(refuse("its URL has a `?` or a `#`"));
        }
        match url.scheme() {
            "file" => local(&url, file_repos).map(Self).map_err(refuse),
            "http" | "https" if !url.username().is_empty() || url.password().is_some() => {
                Err(refuse("its URL has a user or a password, which belong in config.toml"))
            }
            // Grants and tokens go by the start of a URL, which these could leave.
            "http" | "https" if can_climb(text) => Err(refuse("its URL has a `..` or hides a `/`")),
            "http" | "https" => {
                let path = url.path().trim_end_matches('/').to_owned();
                url.set_path(&path);
                Ok(Self(url))
            }
            _ => Err(refuse("only https://, http:// and file:// are supported")),
        }
    }

    /// Where `text`, from this repository's `.gitmodules` or `.lfsconfig`, leads.
    pub(crate) fn follow(&self, text: &str, file_repos: &[PathBuf]) -> Result<Self> {
        let is_relative = text.starts_with("./") || text.starts_with("../");
        let joined = Url::parse(&format!("{}/", self.0)).and_then(|base| base.join(text));
        let text = match joined {
            Ok(url) if is_relative => url.into(),
            _ => https_form(text),
        };
        let other = Self::parse(&text, file_repos)?;
        // Whoever can write to a repository must not be able to aim the server at its neighbours.
        if other.0.scheme() == "https" || other.origin() == self.origin() {
            return Ok(other);
        }
        let cause = format!("{self} can lead only to its own host, or to an https:// URL");
        Err(CloudError::Repository { url: text, cause })
    }

    pub(crate) fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub(crate) fn scheme(&self) -> &str {
        self.0.scheme()
    }

    /// Where it is, if it is on this machine.
    pub(crate) fn folder(&self) -> Option<PathBuf> {
        self.0.to_file_path().ok().filter(|_| self.scheme() == "file")
    }

    /// The scheme, host and port.
    pub(crate) fn origin(&self) -> &str {
        &self.0[..url::Position::BeforePath]
    }

    /// What `git clone` would call its folder.
    pub(crate) fn name(&self) -> String {
        let last = self.0.path().rsplit('/').find(|name| *name != ".git").unwrap_or_default();
        let is_plain = |c: &char| c.is_ascii_alphanumeric() || "-_.".contains(*c);
        let name: String =
            last.trim_end_matches(".git").chars().filter(is_plain).take(64).collect();
        let name = name.trim_start_matches(['.', '-']);
        if name.is_empty() { "repository" } else { name }.to_owned()
    }

    /// The ref of the pull request whose page is at `page`. Bitbucket keeps none.
    pub(crate) fn pull_request(&self, page: &str) -> Result<Option<String>> {
        let own = self.0.path().trim_end_matches(".git").to_lowercase();
        let found = Url::parse(page).ok().filter(|url| url.host() == self.0.host());
        let found = found.and_then(|url| {
            let path = url.path().to_lowercase();
            let rest = path.strip_prefix(&own)?.trim_start_matches(".git").strip_prefix('/')?;
            let mut rest = rest.trim_start_matches("-/").split('/');
            let (_, refs) = rest.next().and_then(|word| PAGES.iter().find(|it| it.0 == word))?;
            let number = rest.next()?.parse::<u64>().ok()?;
            Some(refs.map(|refs| format!("refs/{refs}/{number}/head")))
        });
        found.ok_or_else(|| CloudError::Invalid(format!("{page:?} is no pull request of {self}")))
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.as_str())
    }
}

/// What the address of a pull request's page says.
pub struct PullRequestPage<'a> {
    pub repo_url: &'a str,
    pub number: u64,
    /// If not, only its forge can say which branch it is of.
    pub has_ref: bool,
}

impl<'a> PullRequestPage<'a> {
    pub fn at(url: &'a str) -> Option<Self> {
        let readings = PAGES.iter().filter_map(|(word, refs)| {
            let (repo_url, rest) = url.rsplit_once(&format!("/{word}/"))?;
            let number = rest.split(['/', '?', '#']).next()?.parse().ok()?;
            Some(Self {
                repo_url: repo_url.trim_end_matches("/-"),
                number,
                has_ref: refs.is_some(),
            })
        });
        // A group or a repository may have one of those words for its name.
        readings.max_by_key(|page| page.repo_url.len())
    }
}

/// One answer for all failures, so that callers cannot learn which folders exist.
fn local(url: &Url, file_repos: &[PathBuf]) -> Result<Url, &'static str> {
    let allowed = |path: &Path| {
        let path = path.canonicalize().ok()?;
        let mut roots = file_repos.iter().filter_map(|root| root.canonicalize().ok());
        (path.is_dir() && roots.any(|root| path.starts_with(root))).then_some(path)
    };
    // As on a forge, `shop` also names `shop.git`.
    let bare = |path: PathBuf| allowed(&path.with_added_extension("git"));
    let path = url.to_file_path().ok().and_then(|path| allowed(&path).or_else(|| bare(path)));
    // Git tries `.git` first, which could be a pointer to anywhere.
    let path = path.filter(|path| match path.join(".git") {
        inner if inner.symlink_metadata().is_ok() => allowed(&inner).is_some(),
        _ => path.join("HEAD").is_file(),
    });
    let url = path.and_then(|path| Url::from_file_path(path).ok());
    url.ok_or("it is not a git repository below one of the server's `file_repos`")
}

fn is_host_name(text: &str) -> bool {
    let is_label = |label: &str| {
        label.starts_with(|c: char| c.is_ascii_alphanumeric())
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    text.contains('.') && text.split('.').all(is_label)
}

fn can_climb(url: &str) -> bool {
    let url = url.to_lowercase().replace("%2e", ".");
    ["%2f", "%5c", "%25"].iter().any(|hidden| url.contains(hidden))
        || url.split(['/', ';']).any(|part| matches!(part.trim(), "." | ".."))
}

fn without_password(text: &str) -> String {
    match text.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?))) {
        Some((scheme, (_, rest))) => format!("{scheme}://{rest}"),
        None => text.to_owned(),
    }
}

/// A server has no SSH keys, and forges serve the same paths over HTTPS.
pub(crate) fn https_form(text: &str) -> String {
    if let Ok(mut url) = Url::parse(text) {
        match (url.scheme(), url.host_str()) {
            ("ssh" | "git", Some(host)) => return format!("https://{host}{}", url.path()),
            ("http" | "https", _) => {
                let _ = (url.set_username(""), url.set_password(None));
                return url.into();
            }
            _ => {}
        }
    }
    match text.split_once(':') {
        Some((host, path)) if !host.contains('/') && !path.starts_with("//") => {
            let host = host.rsplit('@').next().unwrap_or(host);
            format!("https://{host}/{}", path.trim_start_matches('/'))
        }
        _ => text.to_owned(),
    }
}

/// Git's rules for the name of a ref, and it must not look like an option.
pub(crate) fn is_ref_name(name: &str) -> bool {
    let is_part =
        |part: &str| !(part.is_empty() || part.starts_with('.') || part.ends_with(".lock"));
    name.len() <= MAX_NAME_BYTES
        && name.split('/').all(is_part)
        && !(name == "@" || name.starts_with('-') || name.ends_with('.'))
        && !(name.contains("..") || name.contains("@{"))
        && !name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
}

pub(crate) fn is_branch_name(name: &str) -> bool {
    is_ref_name(name) && name != "HEAD" && !name.starts_with("refs/")
}

pub(crate) fn is_hex(text: &str, digits: std::ops::RangeInclusive<usize>) -> bool {
    digits.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
