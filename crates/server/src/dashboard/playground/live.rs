//! Tells a page when the bot has been reloaded, or an eval has ended.

use std::time::Duration;

use axum::extract::State;
use tokio::sync::mpsc;

use crate::Playground;
use crate::app::App;
use crate::dashboard::{Reply, Viewer, event_stream};
use crate::error::ApiError;

const HEARTBEAT: Duration = Duration::from_secs(15);

pub(super) fn version(app: &App, playground: &Playground) -> String {
    format!("{}-{}", playground.loads.borrow().at.as_microsecond(), app.eval_runs.version())
}

pub(super) async fn follow(State(app): State<App>, viewer: Viewer) -> Reply {
    super::visitor(&app, &viewer, "").await?;
    let slot = app.stream_slot(&viewer)?;
    let (client, chunks) = mpsc::channel(1);
    tokio::spawn(async move {
        let _slot = slot;
        tokio::select! {
            () = client.closed() => {}
            () = app.closing.cancelled() => {}
            _ = tell(&app, &viewer, &client) => {}
        }
    });
    Ok(event_stream(chunks))
}

async fn tell(app: &App, viewer: &Viewer, client: &mpsc::Sender<String>) -> Result<(), ApiError> {
    let playground = super::playground(app)?;
    let (mut loads, mut runs) = (playground.loads.clone(), app.eval_runs.subscribe());
    loop {
        let chunk = format!("event: version\ndata: {}\n\n", version(app, playground));
        let _ = client.send(chunk).await;
        tokio::select! {
            Ok(()) = loads.changed() => {}
            Ok(()) = runs.changed() => {}
            () = tokio::time::sleep(HEARTBEAT) => {}
        }
        viewer.caller.renewed(app).await?;
    }
}
