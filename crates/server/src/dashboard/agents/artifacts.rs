//! The files that an agent has kept. None is ever served as something that a browser would run.

use askama::Template;
use axum::extract::State;
use axum::http::HeaderMap;
use drover_protocol::AgentId;
use drover_workspace::Artifact;
use tokio::io::AsyncReadExt;

use super::Frame;
use crate::app::App;
use crate::dashboard::{Form, Posted, Reply, Viewer, page, show};
use crate::error::ApiError;
use crate::extract::Path;
use crate::v1::artifacts;
use crate::v1::public_artifacts::revoke_public_artifacts;

const MAX_TEXT_BYTES: u64 = 256 << 10;

#[derive(Template)]
#[template(path = "agents/artifacts.html")]
struct Artifacts {
    viewer: Viewer,
    frame: Frame,
    /// Images and videos.
    media: Vec<File>,
    others: Vec<File>,
    /// The one that was asked for, with its start if it is text.
    opened: Option<(File, Option<String>)>,
    /// How many a pull request shows to anyone.
    public: usize,
}

struct File {
    artifact: Artifact,
    name: String,
    media_type: &'static str,
    page: String,
    download: String,
}

impl File {
    fn of(artifact: Artifact, frame: &Frame) -> Self {
        let link = |route| {
            Form::default().link(format!("{}/{route}", frame.address), "path", &artifact.path)
        };
        Self {
            name: artifact.path.strip_prefix("artifacts/").unwrap_or_default().to_owned(),
            media_type: artifacts::passive_type(&artifact.path),
            page: link("artifacts"),
            download: link("artifacts/file"),
            artifact,
        }
    }

    fn is_video(&self) -> bool {
        self.media_type.starts_with("video/")
    }

    fn is_image(&self) -> bool {
        self.media_type.starts_with("image/")
    }

    fn is_cut(&self) -> bool {
        self.artifact.size > MAX_TEXT_BYTES
    }
}

pub(super) async fn show(
    State(app): State<App>,
    viewer: Viewer,
    Path(id): Path<AgentId>,
    query: Form,
) -> Reply {
    let frame = Frame::of(&app, &viewer, &id).await?;
    let files = artifacts::latest(&app, &viewer, &id).await?.into_iter();
    let (media, others) = files
        .map(|artifact| File::of(artifact, &frame))
        .partition(|file| file.is_video() || file.is_image());
    let mut opened = None;
    if query.has("path") {
        let (artifact, file) = artifacts::open(&app, &id, query.get("path")).await?;
        let mut bytes = Vec::new();
        let start = file.read(0..artifact.size.min(MAX_TEXT_BYTES)).await;
        start
            .map_err(artifacts::failure)?
            .read_to_end(&mut bytes)
            .await
            .map_err(ApiError::internal)?;
        let text = (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into_owned());
        opened = Some((File::of(artifact, &frame), text));
    }
    let public = app.store().public_artifacts(&id).await?.len();
    page(&Artifacts { viewer, frame, media, others, opened, public })
}

pub(super) async fn revoke(
    State(app): State<App>,
    Path(id): Path<AgentId>,
    Posted { viewer, .. }: Posted,
) -> Reply {
    let address = format!("/agents/{id}/artifacts");
    revoke_public_artifacts(State(app), (*viewer).clone(), Path(id)).await?;
    viewer.redirect(&address, "The public links work no more.")
}

pub(super) async fn download(
    State(app): State<App>,
    viewer: Viewer,
    Path(id): Path<AgentId>,
    query: Form,
    headers: HeaderMap,
) -> Reply {
    app.readable_agent(&viewer, &id).await?;
    artifacts::serve(&app, &id, query.get("path"), &headers).await
}
