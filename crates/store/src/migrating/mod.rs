//! Moves a server from one machine's database to a cluster's.
//!
//! The home is marked first and the cluster released last, so at no time could both serve. Since
//! a marked home does not change, a migration that was cut short goes on from its last stage.

mod copying;
mod schema;
mod standing;

use self::schema::Table;
pub use self::standing::Standing;
use crate::columns::now;
use crate::sql::{QueryBuilder, query, query_as, query_scalar, raw_sql};
use crate::{Store, StoreError};

pub struct Migration<'a> {
    home: &'a Store,
    cluster: &'a Store,
    /// Each after those that it refers to.
    tables: Vec<Table>,
    has_rows: bool,
}

impl<'a> Migration<'a> {
    /// Keeps servers from starting on either store. `None` if the move is complete already.
    ///
    /// No server may be running in the home.
    pub async fn begin(home: &'a Store, cluster: &'a Store) -> Result<Option<Self>, StoreError> {
        let tables = schema::tables(home, cluster).await?;
        let (from, to) = (home.installation_id().await?, cluster.installation_id().await?);
        let departure = query_as("SELECT installation, began_at FROM departure");
        let departure: Option<(String, i64)> = departure.fetch_optional(&home.pool).await?;
        let began_at = match departure {
            Some((target, _)) if target != to => return Err(standing::moved_elsewhere()),
            Some((_, began_at)) => began_at,
            None => now().as_microsecond(),
        };

        let mut transaction = cluster.write().await?;
        let arrival = query_as("SELECT installation, began_at, has_rows, is_finished FROM arrival");
        let arrival: Option<(String, i64, bool, bool)> =
            arrival.fetch_optional(&mut *transaction).await?;
        let has_rows = match arrival {
            Some((source, at, _, true)) if source == from && at == began_at => return Ok(None),
            // At another time, it was undone, and the home may have changed since.
            Some((source, at, has_rows, false)) if source == from => has_rows && at == began_at,
            Some(_) => return Err(in_use("another migration has been made to it")),
            None => {
                for Table { name, .. } in &tables {
                    let mut any = QueryBuilder::new(format!("SELECT 1 FROM \"{name}\" LIMIT 1"));
                    if any.build().fetch_optional(&mut *transaction).await?.is_some() {
                        return Err(in_use(&format!("its table `{name}` has rows")));
                    }
                }
                false
            }
        };
        let claim = query(
            "INSERT INTO arrival VALUES ($1, $2, $3, FALSE)
             ON CONFLICT (installation) DO UPDATE SET began_at = $2, has_rows = $3",
        );
        claim.bind(from).bind(began_at).bind(has_rows).execute(&mut *transaction).await?;
        transaction.commit().await?;

        let mut transaction = home.write_synced().await?;
        let mark = query("INSERT INTO departure VALUES ($1, $2) ON CONFLICT DO NOTHING");
        mark.bind(to).bind(began_at).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(Some(Self { home, cluster, tables, has_rows }))
    }

    /// Tells `arrived` of each table, with its number of rows. Local agents stay behind.
    pub async fn copy_rows(&self, mut arrived: impl FnMut(&str, u64)) -> Result<(), StoreError> {
        let Self { home, cluster, .. } = *self;
        if !self.has_rows {
            self.empty().await?;
        }
        for table in &self.tables {
            if !self.has_rows {
                copying::copy(home, cluster, table).await?;
            }
            arrived(&table.name, copying::count(home, cluster, table).await?);
        }
        query("UPDATE arrival SET has_rows = TRUE").execute(&cluster.pool).await?;
        Ok(())
    }

    /// Puts the files of bots' revisions in object storage, and gives their number.
    pub async fn copy_bots_files(&self) -> Result<u64, StoreError> {
        self.cluster.move_folders_to_blobs().await
    }

    /// Builds what follows from the rows, and lets fronts and workers start.
    pub async fn finish(self) -> Result<(), StoreError> {
        let cluster = self.cluster;
        cluster.check_secrets().await?;
        for table in &self.tables {
            copying::advance_sequences(cluster, table).await?;
        }
        // Without statistics, the plans of the first requests would suit empty tables.
        raw_sql("ANALYZE").execute(&cluster.pool).await?;
        let mut transaction = cluster.write_synced().await?;
        crate::agent_index::rebuild(&mut transaction).await?;
        query("UPDATE arrival SET is_finished = TRUE").execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// Lets the home serve by itself again. False if it had not moved.
    pub async fn undo(home: &Store) -> Result<bool, StoreError> {
        let mut transaction = home.write_synced().await?;
        let mark = query_scalar::<String>("DELETE FROM departure RETURNING installation");
        let had_moved = !mark.fetch_all(&mut *transaction).await?.is_empty();
        transaction.commit().await?;
        Ok(had_moved)
    }

    /// Takes away what an earlier try left.
    async fn empty(&self) -> Result<(), StoreError> {
        let names: Vec<_> = self.tables.iter().map(|it| format!("\"{}\"", it.name)).collect();
        let mut truncate = QueryBuilder::new(format!("TRUNCATE {} CASCADE", names.join(", ")));
        truncate.build().execute(&self.cluster.pool).await?;
        // Its snapshots have gone with its agents, so their objects are due to be collected.
        let orphans = query("UPDATE blobs SET review_at = $1 WHERE review_at IS NULL");
        orphans.bind(now().as_microsecond()).execute(&self.cluster.pool).await?;
        Ok(())
    }
}

fn in_use(sign: &str) -> StoreError {
    StoreError::Invalid {
        cause: format!("the cluster's database is in use: {sign}"),
        fix: "Nothing was changed. Create an empty database, and migrate to it before any front \
              starts on it."
            .to_owned(),
    }
}
