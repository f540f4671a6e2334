//! Shows an agent's artifacts in what it writes on a pull request.

use std::ops::Range;

use drover_sandbox::SERVER_WORKSPACE;
use drover_store::StoreError;
use drover_workspace::{CloudError, Workspace};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use pulldown_cmark::{Event, Parser, Tag};

use super::{CloudRunner, Job};

const FOLDER: &str = "artifacts/";
const MAX_LISTED: usize = 10;
const IMAGES: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];
const VIDEOS: [&str; 2] = ["mp4", "webm"];

/// A Markdown link or image that names a file below `artifacts/`.
#[derive(Debug, PartialEq, Eq)]
struct Mention {
    range: Range<usize>,
    path: String,
    label: String,
}

impl CloudRunner {
    /// For a comment: the artifacts that it names get addresses that its readers can open.
    pub(crate) async fn with_links(
        &self,
        job: &Job,
        workspace: &Workspace,
        text: String,
    ) -> Result<String, StoreError> {
        if mentions(&text).is_empty() {
            return Ok(text);
        }
        self.keep_artifacts(job, workspace).await?;
        self.linked(job, text, &self.kept(job).await?).await
    }

    /// For a description, after a push: the newest that it does not name are listed below it.
    pub(super) async fn with_artifacts(
        &self,
        job: &Job,
        text: String,
    ) -> Result<String, StoreError> {
        let (kept, named) = (self.kept(job).await?, mentions(&text));
        let mut text = self.linked(job, text, &kept).await?;
        let rest: Vec<_> =
            kept.iter().filter(|path| named.iter().all(|it| it.path != **path)).collect();
        if !rest.is_empty() {
            text.push_str("\n\n**Artifacts**\n");
        }
        for path in rest.iter().take(MAX_LISTED) {
            text.push_str(&format!("\n- {}", self.link(job, path, "").await?));
        }
        if rest.len() > MAX_LISTED {
            let (more, agent) = (rest.len() - MAX_LISTED, self.transcript_url(&job.run.agent_id));
            text.push_str(&format!("\n- [{more} more]({agent}/artifacts)"));
        }
        Ok(text)
    }

    /// The newest first.
    async fn kept(&self, job: &Job) -> Result<Vec<String>, StoreError> {
        let mut vigil = self.vigil(job);
        let mut kept = loop {
            match self.workspaces.artifacts(&job.run.agent_id).await {
                Err(CloudError::Store(error)) => vigil.outlast(error).await?,
                kept => break kept.unwrap_or_default(),
            }
        };
        kept.sort_by(|one, other| {
            other.modified.cmp(&one.modified).then(one.path.cmp(&other.path))
        });
        Ok(kept.into_iter().map(|artifact| artifact.path).collect())
    }

    async fn linked(
        &self,
        job: &Job,
        mut text: String,
        kept: &[String],
    ) -> Result<String, StoreError> {
        for Mention { range, path, label } in mentions(&text).into_iter().rev() {
            if kept.contains(&path) {
                text.replace_range(range, &self.link(job, &path, &label).await?);
            }
        }
        Ok(text)
    }

    /// Only a public address can be embedded, since a forge fetches images with nobody's sign-in.
    async fn link(&self, job: &Job, path: &str, label: &str) -> Result<String, StoreError> {
        let label = as_text(if label.trim().is_empty() { &path[FOLDER.len()..] } else { label });
        let extension = path.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
        let is_image = IMAGES.contains(&extension.as_str());
        let is_media = is_image || VIDEOS.contains(&extension.as_str());
        if !(is_media && self.config().server().public_artifacts && !job.mailbox.captured) {
            let (agent, path) = (
                self.transcript_url(&job.run.agent_id),
                utf8_percent_encode(path, NON_ALPHANUMERIC),
            );
            return Ok(format!("[{label}]({agent}/artifacts?path={path})"));
        }
        let token = self.store().publish_artifact(&job.run.agent_id, path).await?;
        let sign = if is_image { "!" } else { "" };
        Ok(format!("{sign}[{label}]({}/public/{token}.{extension})", self.base_url()))
    }
}

fn mentions(markdown: &str) -> Vec<Mention> {
    let mut found: Vec<Mention> = Vec::new();
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        match (event, found.last_mut().filter(|last| range.start < last.range.end)) {
            (Event::Text(text) | Event::Code(text), Some(around)) => around.label.push_str(&text),
            (Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }), None) => {
                let path = percent_decode_str(&dest_url).decode_utf8_lossy();
                let path = path.strip_prefix(SERVER_WORKSPACE).unwrap_or(&path);
                let path = path.trim_start_matches(['.', '/']).to_owned();
                if path.starts_with(FOLDER) {
                    found.push(Mention { range, path, label: String::new() });
                }
            }
            _ => {}
        }
    }
    found
}

fn as_text(name: &str) -> String {
    let escaped = name.chars().map(|it| match it {
        '\\' | '[' | ']' | '<' | '>' | '*' | '_' | '`' | '&' | '~' | '!' => format!("\\{it}"),
        _ if it.is_control() => " ".to_owned(),
        _ => it.to_string(),
    });
    escaped.collect()
}
