//! Has PostgreSQL parse every statement in the source, whether or not a test runs it.

use std::fs;
use std::path::Path;

use drover_store::Store;
use drover_testkit::cluster::Tenancy;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, SqlSafeStr, SqliteConnection};

use crate::place::shared;
use crate::sqlite_store;

const VERBS: [&str; 5] = ["SELECT ", "INSERT ", "UPDATE ", "DELETE ", "WITH "];
/// A statement with one of these has a twin for PostgreSQL, or is never sent there.
const SQLITE_ONLY: [&str; 4] = ["INSERT OR REPLACE", "sqlite_", "pragma_", "('optimize')"];
/// The type of a parameter is unknown here. When it is run, its value gives it one.
const UNTYPED_PARAMETER: [&str; 3] = ["42P08", "42P18", "42725"];

fn gather(folder: &Path, statements: &mut Vec<String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            gather(&path, statements);
        } else if !path.ends_with("scaling.rs") {
            let source = fs::read_to_string(&path).unwrap();
            let literals =
                source.split('"').filter(|it| VERBS.iter().any(|verb| it.starts_with(verb)));
            statements.extend(literals.map(str::to_owned));
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
async fn postgres_takes_every_statement_that_sqlite_takes() {
    let (tenancy, (folder, _store)) = (Tenancy::new(), sqlite_store().await);
    Store::connect(&shared(&tenancy)).await.unwrap().close().await;
    let mut postgres = PgConnection::connect(&tenancy.database_url).await.unwrap();
    let options = SqliteConnectOptions::new().filename(folder.path().join("drover.db"));
    let mut sqlite = SqliteConnection::connect_with(&options).await.unwrap();

    let (mut statements, mut checked, mut refused) = (Vec::new(), 0, Vec::new());
    gather(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &mut statements);
    for statement in statements {
        let sql = AssertSqlSafe(statement.as_str()).into_sql_str();
        // What SQLite refuses is for PostgreSQL alone, or is a piece of a statement.
        if SQLITE_ONLY.iter().any(|word| statement.contains(word))
            || sqlite.prepare(sql.clone()).await.is_err()
        {
            continue;
        }
        checked += 1;
        let Err(error) = postgres.prepare(sql).await else { continue };
        let code = error.as_database_error().and_then(|error| error.code()).unwrap();
        if !UNTYPED_PARAMETER.contains(&&*code) {
            refused.push(format!("{statement}\n  {error}"));
        }
    }
    assert!(refused.is_empty(), "{}", refused.join("\n\n"));
    assert!(checked > 200, "only {checked} statements were found");
}
