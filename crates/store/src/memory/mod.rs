//! The notes that a bot keeps from run to run, and the history of who wrote what.

mod edit;

use drover_protocol::{AgentId, RunId, UserId};
use jiff::Timestamp;

pub use self::edit::{NoteEdit, NoteError};
use crate::columns::{count, now, read_time};
use crate::sql::{self, Connection, Row, Scope};
use crate::{Store, StoreError};

const KEPT_CHANGES: u64 = 2000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub name: String,
    pub content: String,
    /// The number of its last change.
    pub version: u64,
    pub updated_at: Timestamp,
}

#[derive(Clone, Copy, Debug)]
pub enum NoteAuthor<'a> {
    User(UserId),
    /// A call writes once, however often it is made.
    Call {
        agent: &'a AgentId,
        run: &'a RunId,
        serial: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoteChange {
    /// From 1, across all of the bot's notes.
    pub number: u64,
    pub note: String,
    /// Each is absent where there was no note.
    pub old: Option<String>,
    pub new: Option<String>,
    pub undoes: Option<u64>,
    /// The user's name, unless a run made it.
    pub user: Option<String>,
    pub run: Option<(AgentId, RunId)>,
    pub at: Timestamp,
}

impl Store {
    /// By name.
    pub async fn notes(&self, bot: &str) -> Result<Vec<Note>, StoreError> {
        notes(&mut self.pool.connection(), bot).await
    }

    pub async fn edit_note(
        &self,
        bot: &str,
        name: &str,
        edit: &NoteEdit,
        author: NoteAuthor<'_>,
    ) -> Result<NoteChange, StoreError> {
        let mut transaction = self.write_in(&[Scope::Keeping(bot)]).await?;
        if let NoteAuthor::Call { run, serial, .. } = author {
            let sql = "SELECT number FROM note_changes WHERE run_id = $1 AND call_serial = $2";
            let made = sql::query_scalar(sql).bind(run.as_str()).bind(serial.cast_signed());
            if let Some(number) = made.fetch_optional(&mut *transaction).await? {
                return numbered(&mut transaction, bot, number).await;
            }
        }
        let made = change(&mut transaction, bot, name, edit, author, None).await?;
        transaction.commit().await?;
        Ok(made)
    }

    /// Takes one change back and keeps those after it. That is a change too.
    pub async fn undo_note_change(
        &self,
        bot: &str,
        number: u64,
        by: UserId,
    ) -> Result<NoteChange, StoreError> {
        let mut transaction = self.write_in(&[Scope::Keeping(bot)]).await?;
        let NoteChange { note: name, old, new, .. } =
            numbered(&mut transaction, bot, number).await?;
        let note = notes(&mut transaction, bot).await?.into_iter().find(|note| note.name == name);
        let restored = match (note.map(|note| note.content), new) {
            (current, new) if current == new => old,
            (Some(current), Some(new)) => {
                let rest = edit::without_change(&current, &old.unwrap_or_default(), &new);
                Some(rest.ok_or(NoteError::Overtaken(number))?)
            }
            _ => return Err(NoteError::Overtaken(number).into()),
        };
        let edit = match restored {
            Some(content) => NoteEdit::Write { content, version: None },
            None => NoteEdit::Delete { version: None },
        };
        let made =
            change(&mut transaction, bot, &name, &edit, NoteAuthor::User(by), Some(number)).await?;
        transaction.commit().await?;
        Ok(made)
    }

    /// Up to `limit` whose numbers are below `before`, the newest first.
    pub async fn note_changes(
        &self,
        bot: &str,
        note: Option<&str>,
        before: Option<u64>,
        limit: u32,
    ) -> Result<Vec<NoteChange>, StoreError> {
        changes(&mut self.pool.connection(), bot, note, before.unwrap_or(u64::MAX), limit).await
    }
}

async fn notes(connection: &mut Connection, bot: &str) -> Result<Vec<Note>, StoreError> {
    let query = sql::query("SELECT * FROM notes WHERE bot = $1 ORDER BY name").bind(bot);
    let read = |row: &Row| {
        Ok(Note {
            name: row.try_get("name")?,
            content: row.try_get("content")?,
            version: row.try_get("version")?,
            updated_at: read_time(row, "updated_at")?,
        })
    };
    query.fetch_all(connection).await?.iter().map(read).collect()
}

async fn change(
    connection: &mut Connection,
    bot: &str,
    name: &str,
    edit: &NoteEdit,
    author: NoteAuthor<'_>,
    undoes: Option<u64>,
) -> Result<NoteChange, StoreError> {
    let notes = notes(connection, bot).await?;
    let new = edit.apply(&notes, name)?;
    let old = notes.iter().find(|note| note.name == name).map(|note| &note.content);
    let (user, agent, run, serial) = match author {
        NoteAuthor::User(user) => (Some(user.0), None, None, None),
        NoteAuthor::Call { agent, run, serial } => {
            (None, Some(agent.as_str()), Some(run.as_str()), Some(serial.cast_signed()))
        }
    };
    let at = now().as_microsecond();
    let number: u64 = sql::query_scalar(
        "INSERT INTO note_changes
         SELECT $1, COALESCE(MAX(number), 0) + 1, $2, $3, $4, $5, $6, $7, $8, $9, $10
         FROM note_changes WHERE bot = $1 RETURNING number",
    )
    .bind(bot)
    .bind(name)
    .bind(old)
    .bind(&new)
    .bind(undoes.map(count))
    .bind(user)
    .bind(agent)
    .bind(run)
    .bind(serial)
    .bind(at)
    .fetch_one(&mut *connection)
    .await?;

    let gone = sql::query("DELETE FROM notes WHERE bot = $1 AND name = $2").bind(bot).bind(name);
    gone.execute(&mut *connection).await?;
    if let Some(content) = new {
        let kept = sql::query("INSERT INTO notes VALUES ($1, $2, $3, $4, $5)").bind(bot).bind(name);
        kept.bind(content).bind(count(number)).bind(at).execute(&mut *connection).await?;
    }
    sql::query(
        "DELETE FROM note_changes WHERE bot = $1 AND number <= $2
           AND number NOT IN (SELECT version FROM notes WHERE bot = $1)",
    )
    .bind(bot)
    .bind(count(number.saturating_sub(KEPT_CHANGES)))
    .execute(&mut *connection)
    .await?;
    numbered(connection, bot, number).await
}

async fn numbered(
    connection: &mut Connection,
    bot: &str,
    number: u64,
) -> Result<NoteChange, StoreError> {
    let found = changes(connection, bot, None, number.saturating_add(1), 1).await?.pop();
    Ok(found.filter(|change| change.number == number).ok_or(NoteError::NoSuchChange(number))?)
}

async fn changes(
    connection: &mut Connection,
    bot: &str,
    note: Option<&str>,
    before: u64,
    limit: u32,
) -> Result<Vec<NoteChange>, StoreError> {
    let query = sql::query(
        "SELECT note_changes.*, users.name FROM note_changes LEFT JOIN users ON users.id = user_id
         WHERE bot = $1 AND ($2 IS NULL OR note = $2) AND number < $3
         ORDER BY number DESC LIMIT $4",
    );
    let rows = query.bind(bot).bind(note).bind(count(before)).bind(limit).fetch_all(connection);
    rows.await?.iter().map(read_change).collect()
}

fn read_change(row: &Row) -> Result<NoteChange, StoreError> {
    let agent = row.try_get::<Option<&str>, _>("agent_id")?.map(AgentId::new);
    Ok(NoteChange {
        number: row.try_get("number")?,
        note: row.try_get("note")?,
        old: row.try_get("old_content")?,
        new: row.try_get("new_content")?,
        undoes: row.try_get("undoes")?,
        user: row.try_get("name")?,
        run: agent.zip(row.try_get::<Option<&str>, _>("run_id")?.map(RunId::new)),
        at: read_time(row, "created_at")?,
    })
}
