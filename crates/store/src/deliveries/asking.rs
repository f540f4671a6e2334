//! Deliveries on which a bot's own code has yet to decide.

use drover_protocol::DeliveryId;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Fate;
use super::routing::{Routed, Ruling, rule};
use crate::columns::{read_json, short, to_json};
use crate::sql::{self, Scope};
use crate::{Store, StoreError, Writing};

#[derive(Clone, Debug)]
pub struct Asking {
    /// As an acceptance's. The code is asked about each once, whatever it decides.
    pub key: String,
    pub lane: String,
    pub question: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Asked {
    pub delivery: DeliveryId,
    pub bot: String,
    pub lane: String,
}

impl Store {
    /// Those of the bots that are not paused, the oldest first.
    pub async fn asked(&self) -> Result<Vec<Asked>, StoreError> {
        let query = sql::query_as(
            "SELECT delivery_id, bot, lane FROM dispatches WHERE lane IS NOT NULL
               AND NOT EXISTS (SELECT 1 FROM pauses WHERE pauses.bot IN ('', dispatches.bot))
             ORDER BY received_at, delivery_id",
        );
        let rows: Vec<(String, String, String)> = query.fetch_all(&self.pool).await?;
        let asked = |(id, bot, lane)| Asked { delivery: DeliveryId::new(id), bot, lane };
        Ok(rows.into_iter().map(asked).collect())
    }

    /// `None` if it has been decided.
    pub async fn question<T: DeserializeOwned>(&self, it: &Asked) -> Result<Option<T>, StoreError> {
        let query = sql::query(
            "SELECT brief FROM dispatches WHERE delivery_id = $1 AND bot = $2 AND lane IS NOT NULL",
        );
        let row = query.bind(it.delivery.as_str()).bind(&it.bot).fetch_optional(&self.pool).await?;
        row.map(|row| read_json(&row, "brief", "a question to a bot's code")).transpose()
    }

    /// The first ruling counts.
    pub async fn settle(&self, it: &Asked, ruling: &Ruling) -> Result<Routed, StoreError> {
        let mut scopes = ruling.scopes(&it.bot);
        scopes.push(Scope::Delivery(&it.delivery));
        let (mut transaction, mut routed) = (self.write_in(&scopes).await?, Routed::default());
        let take = sql::query_scalar(
            "DELETE FROM dispatches WHERE delivery_id = $1 AND bot = $2 AND lane IS NOT NULL
             RETURNING key",
        );
        let take = take.bind(it.delivery.as_str()).bind(&it.bot);
        let key: Option<String> = take.fetch_optional(&mut *transaction).await?;
        let Some(key) = key else { return Ok(routed) };
        rule(&mut transaction, &it.delivery, &it.bot, ruling, &mut routed).await?;
        let keep = sql::query(
            "UPDATE dispatches SET key = COALESCE(key, $3) WHERE delivery_id = $1 AND bot = $2",
        );
        keep.bind(it.delivery.as_str()).bind(&it.bot).bind(key).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(routed)
    }
}

pub(super) const UNDECIDED: (Fate, &str) = (Fate::Delayed, "the bot's code has yet to finish");

pub(super) async fn ask(
    transaction: &mut Writing,
    id: &DeliveryId,
    bot: &str,
    it: &Asking,
) -> Result<(), StoreError> {
    let update = sql::query(
        "UPDATE dispatches SET key = $3, lane = $4, brief = $5 WHERE delivery_id = $1 AND bot = $2",
    );
    let update = update.bind(id.as_str()).bind(bot).bind(short(&it.key)).bind(&it.lane);
    update.bind(to_json(&it.question)?).execute(&mut **transaction).await?;
    Ok(())
}
