//! One delivery: why each bot ran or did not, and sending it again.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use drover_automation::{can_test_with, is_test};
use drover_protocol::DeliveryId;
use drover_store::BotRecord;
use serde_json::Value;

use super::{Verdict, is_open, title, url_of};
use crate::app::App;
use crate::automations::registry;
use crate::dashboard::{Posted, Reply, Viewer, automations, page, show, wording};
use crate::extract::{Json, Path, Query};
use crate::v1::deliveries::{
    BacklogPart, Delivery, Redelivery, UnheardBot, drop_backlog, get_delivery, redeliver,
};

const MAX_PAYLOAD_BYTES: usize = 256 << 10;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/deliveries/{id}", get(explain))
        .route("/deliveries/{id}/redeliver", post(send_again))
        .route("/deliveries/{id}/drop", post(give_up))
}

#[derive(Template)]
#[template(path = "deliveries/delivery.html")]
struct Explanation {
    viewer: Viewer,
    delivery: Delivery,
    url: String,
    verdicts: Vec<Verdict>,
    /// The bots that have a trigger for it and yet never heard of it, and those that have none.
    unheard: (Vec<UnheardBot>, Vec<UnheardBot>),
    bots: Vec<BotRecord>,
    payload: Option<String>,
    is_cut: bool,
}

impl Explanation {
    fn bot(&self, name: &str) -> Option<&BotRecord> {
        self.bots.iter().find(|bot| bot.name == name)
    }

    fn is_test(&self) -> bool {
        is_test(&self.delivery.source_id)
    }

    fn may_repeat(&self, name: &str) -> bool {
        !self.is_test() && self.bot(name).is_some_and(|bot| self.viewer.may_manage_bot(bot))
    }

    fn may_redeliver(&self, name: &str) -> bool {
        self.may_repeat(name) && self.bot(name).is_some_and(|bot| bot.enabled)
    }

    fn may_test(&self, name: &str) -> bool {
        self.may_repeat(name) && can_test_with(&self.delivery.service)
    }

    fn may_drop(&self, name: &str) -> bool {
        self.bot(name).is_some_and(|bot| self.viewer.may_disable_bot(bot))
    }
}

async fn explain(State(app): State<App>, viewer: Viewer, id: Path<DeliveryId>) -> Reply {
    let Json(mut delivery) = get_delivery(State(app.clone()), viewer.caller.clone(), id).await?;
    let mut payload = delivery.payload.take().map(|payload| match payload {
        Value::String(text) => text,
        json => format!("{json:#}"),
    });
    let is_cut = payload.as_ref().is_some_and(|text| text.len() > MAX_PAYLOAD_BYTES);
    if let Some(text) = &mut payload {
        text.truncate(text.floor_char_boundary(MAX_PAYLOAD_BYTES));
    }
    page(&Explanation {
        url: url_of(&delivery.id),
        verdicts: delivery.bots.iter().map(Verdict::of).collect(),
        unheard: std::mem::take(&mut delivery.unheard).into_iter().partition(|it| it.has_trigger),
        bots: registry(&app).list(&viewer).await?,
        viewer,
        delivery,
        payload,
        is_cut,
    })
}

async fn send_again(
    State(app): State<App>,
    id: Path<DeliveryId>,
    Posted { viewer, form }: Posted,
) -> Reply {
    let request = Some(Json(Redelivery { bot: form.optional("bot") }));
    let (_, Json(copy)) = redeliver(State(app), viewer.caller.clone(), id, request).await?;
    viewer.redirect(&url_of(&copy.id), "Redelivered. This is the copy.")
}

async fn give_up(
    State(app): State<App>,
    Path(id): Path<String>,
    Posted { viewer, form }: Posted,
) -> Reply {
    let (bot, only) = (form.get("bot").to_owned(), BacklogPart { delivery: Some(id.clone()) });
    let Json(done) =
        drop_backlog(State(app), viewer.caller.clone(), Path(bot), Query(only)).await?;
    viewer.redirect(&url_of(&id), if done.dropped > 0 { "Dropped." } else { "It no longer waits." })
}
