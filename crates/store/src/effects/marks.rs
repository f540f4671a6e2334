//! Which bot made a comment, a message or a commit, so that news of it inherits that run's root.

use std::collections::BTreeSet;

use drover_protocol::{DeliveryId, Lineage, RunId};

use crate::columns::{now, short};
use crate::sql::{self, Connection, Row};
use crate::{Store, StoreError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub bot: String,
    /// Of the run that made it.
    pub lineage: Lineage,
    pub run_id: RunId,
}

impl Store {
    /// A tag is known from before its write is made, and so even to a delivery that overtakes the
    /// service's reply.
    pub async fn origin_of(
        &self,
        marks: &[String],
        tag: Option<&str>,
    ) -> Result<Option<Origin>, StoreError> {
        let by_tag = tag.map(|tag| {
            let sql =
                "SELECT bot, root, depth, run_id FROM effects WHERE tag = $1 AND bot IS NOT NULL";
            (sql, tag)
        });
        let by_marks = marks.iter().map(|it| ("SELECT * FROM marks WHERE mark = $1", it.as_str()));
        for (sql, key) in by_tag.into_iter().chain(by_marks).collect::<Vec<_>>() {
            if let Some(row) = sql::query(sql).bind(short(key)).fetch_optional(&self.pool).await? {
                return read_origin(&row).map(Some);
            }
        }
        Ok(None)
    }

    /// For what is about to be made, such as a commit that is about to be pushed.
    pub async fn add_marks(&self, origin: &Origin, marks: &[String]) -> Result<(), StoreError> {
        let mut transaction = self.write_synced_in(&[]).await?;
        insert(&mut transaction, origin, marks).await?;
        transaction.commit().await?;
        Ok(())
    }
}

pub(super) async fn insert(
    connection: &mut Connection,
    origin: &Origin,
    marks: &[String],
) -> Result<(), StoreError> {
    // In one order, or two that share some would wait for each other.
    for mark in BTreeSet::from_iter(marks) {
        sql::query("INSERT INTO marks VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING")
            .bind(short(mark))
            .bind(origin.run_id.as_str())
            .bind(&origin.bot)
            .bind(origin.lineage.root.as_str())
            .bind(i64::from(origin.lineage.depth))
            .bind(now().as_microsecond())
            .execute(&mut *connection)
            .await?;
    }
    Ok(())
}

pub(super) fn read_origin(row: &Row) -> Result<Origin, StoreError> {
    let root = DeliveryId::new(row.try_get::<String, _>("root")?);
    Ok(Origin {
        bot: row.try_get("bot")?,
        lineage: Lineage { root, depth: row.try_get("depth")? },
        run_id: RunId::new(row.try_get::<String, _>("run_id")?),
    })
}
