//! Finds what to copy in the databases' own catalogues, so that a new table moves with the rest.

use std::collections::BTreeMap;

use crate::sql::{Kind, query_as, query_scalar};
use crate::{Store, StoreError};

/// Their rows are about one database, its processes or its object storage, or, for `moves`, about
/// local agents.
const STAYING: &[&str] = &[
    "arrival",
    "blob_uses",
    "blobs",
    "departure",
    "installation",
    "locks",
    "moves",
    "snapshots",
    "workers",
];

pub(super) struct Table {
    pub name: String,
    pub columns: Vec<Column>,
    /// A condition that holds of the rows that belong to local agents, if there can be any.
    pub local: Option<String>,
}

pub(super) struct Column {
    pub name: String,
    /// On the cluster. SQLite does not tell a boolean from an integer.
    pub kind: Kind,
}

/// A column, the table that it refers to, and the column there.
type Reference = (String, String, String);

/// Each comes after those that it refers to. The search index is not among them.
pub(super) async fn tables(home: &Store, cluster: &Store) -> Result<Vec<Table>, StoreError> {
    let names = query_scalar::<String>(
        "SELECT name FROM pragma_table_list
         WHERE schema = 'main' AND type = 'table' AND name NOT GLOB 'sqlite_*'",
    );
    let mut waiting: BTreeMap<String, Vec<Reference>> = BTreeMap::new();
    for name in names.fetch_all(&home.pool).await? {
        if !STAYING.contains(&name.as_str()) {
            let references =
                query_as(r#"SELECT "from", "table", "to" FROM pragma_foreign_key_list($1)"#);
            let references = references.bind(&name).fetch_all(&home.pool).await?;
            waiting.insert(name, references);
        }
    }

    let mut tables = Vec::new();
    while !waiting.is_empty() {
        let is_ready = |(name, references): &(&String, &Vec<Reference>)| {
            references.iter().all(|(_, parent, _)| parent == *name || !waiting.contains_key(parent))
        };
        let name = waiting.iter().find(is_ready).map(|(name, _)| name.clone());
        let name = name.ok_or_else(|| unfit("its tables refer to each other".to_owned()))?;
        let local = local_rows(&name, &waiting.remove(&name).unwrap_or_default(), &tables);
        tables.push(Table { columns: columns(home, cluster, &name).await?, local, name });
    }
    Ok(tables)
}

fn local_rows(table: &str, references: &[Reference], earlier: &[Table]) -> Option<String> {
    if table == "agents" {
        return Some("agents.owner IS NULL".to_owned());
    }
    let through = references.iter().filter_map(|(column, parent, key)| {
        let local = earlier.iter().find(|it| it.name == *parent)?.local.as_ref()?;
        Some(format!(
            r#"EXISTS (SELECT 1 FROM "{parent}"
                       WHERE "{parent}"."{key}" = "{table}"."{column}" AND ({local}))"#
        ))
    });
    through.reduce(|either, or| format!("{either} OR {or}"))
}

async fn columns(home: &Store, cluster: &Store, table: &str) -> Result<Vec<Column>, StoreError> {
    let names = query_scalar::<String>("SELECT name FROM pragma_table_info($1) ORDER BY cid");
    let names = names.bind(table).fetch_all(&home.pool).await?;
    let types = query_as(
        "SELECT attname::text, atttypid::regtype::text FROM pg_attribute
         WHERE attrelid = to_regclass(quote_ident($1)) AND NOT attisdropped",
    );
    let types: Vec<(String, String)> = types.bind(table).fetch_all(&cluster.pool).await?;
    let column = |name: String| {
        let kind = match types.iter().find(|(known, _)| *known == name).map(|it| it.1.as_str()) {
            Some("bigint") => Kind::Integer,
            Some("double precision") => Kind::Real,
            Some("boolean") => Kind::Boolean,
            Some("text") => Kind::Text,
            Some("bytea") => Kind::Bytes,
            _ => return Err(unfit(format!("the cluster has no place for `{table}.{name}`"))),
        };
        Ok(Column { name, kind })
    };
    names.into_iter().map(column).collect()
}

fn unfit(cause: String) -> StoreError {
    StoreError::Invalid {
        cause: format!("the home's database cannot be moved: {cause}"),
        fix: "Nothing was changed. Drop any table or column that Drover did not make.".to_owned(),
    }
}
