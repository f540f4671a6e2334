//! The index as each database has it: FTS5 in SQLite, and an array of tokens in PostgreSQL.

use std::collections::BTreeSet;

use drover_protocol::AgentId;

use crate::sql::{self, Dialect, QueryBuilder};
use crate::{StoreError, Writing};

/// The longest prefix that is indexed. The rest of a word is not compared.
pub(super) const WORD_CHARACTERS: usize = 8;
const NEWEST: u32 = 2000;

/// What an agent must have. Each is letters and digits alone, so none can pass for syntax.
pub(super) struct Terms {
    pub(super) one_of: Vec<String>,
    pub(super) all_of: Vec<String>,
    /// One character is a whole word, and more are the beginning of one.
    pub(super) words: Vec<String>,
}

/// How the index is read. PostgreSQL's gives its matches in no order, and its planner cannot tell
/// a rare token from a common one, so left alone it reads every agent for one or the other.
#[derive(Clone, Copy)]
pub(super) enum Way {
    FullText,
    /// Fills a page if matches are common.
    AmongTheNewest,
    /// Is cheap if they are not.
    AllMatches,
    /// For a query that another condition narrows.
    AsPlanned,
}

impl Terms {
    /// Goes on from `FROM`, into the conditions on the rows of `agent_index`.
    pub(super) fn push(&self, query: &mut QueryBuilder, way: Way, before: i64) {
        match way {
            Way::FullText => {
                query.push("agent_index WHERE agent_index MATCH ").push_bind(self.fts5())
            }
            Way::AsPlanned => self.push_tokens(query.push("agent_index WHERE ")),
            Way::AmongTheNewest => {
                query.push("(SELECT * FROM agent_index WHERE rowid < ").push_bind(before);
                query.push(format!(" ORDER BY rowid DESC LIMIT {NEWEST}) AS agent_index WHERE "));
                self.push_tokens(query)
            }
            // The offset keeps the planner from merging the two queries.
            Way::AllMatches => self
                .push_tokens(query.push("(SELECT rowid FROM agent_index WHERE "))
                .push(" OFFSET 0) AS agent_index WHERE TRUE"),
        };
        query.push(" AND agent_index.rowid < ").push_bind(before);
    }

    fn fts5(&self) -> String {
        let mut terms = vec![format!("facets:({})", self.one_of.join(" OR "))];
        terms.extend(self.all_of.iter().map(|token| format!("facets:{token}")));
        terms.extend(self.words.iter().map(|word| match word.chars().count() {
            1 => format!("words:\"{word}\""),
            _ => format!("words:\"{word}\"*"),
        }));
        terms.join(" AND ")
    }

    fn push_tokens<'a>(&self, query: &'a mut QueryBuilder) -> &'a mut QueryBuilder {
        let mut all_of = self.all_of.clone();
        all_of.extend(self.words.iter().map(|word| word_token(word)));
        if !all_of.is_empty() {
            query
                .push("tokens @> string_to_array(")
                .push_bind(all_of.join(" "))
                .push(", ' ') AND ");
        }
        query.push("tokens && string_to_array(").push_bind(self.one_of.join(" ")).push(", ' ')")
    }
}

pub(super) fn words_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty())
}

pub(super) async fn put(
    transaction: &mut Writing,
    created_at: i64,
    words: &str,
    facets: Vec<String>,
) -> Result<(), StoreError> {
    let query = match transaction.dialect() {
        Dialect::Sqlite => {
            let sql =
                "INSERT OR REPLACE INTO agent_index (rowid, words, facets) VALUES ($1, $2, $3)";
            sql::query(sql).bind(created_at).bind(words).bind(facets.join(" "))
        }
        Dialect::Postgres => {
            let mut tokens = BTreeSet::from_iter(facets);
            for word in words_in(&plain(words)) {
                let length = word.chars().count().min(WORD_CHARACTERS);
                tokens.extend((length.min(2)..=length).map(|n| word_token(&format!("{word:.n$}"))));
            }
            let upsert = sql::query(
                "INSERT INTO agent_index VALUES ($1, string_to_array($2, ' '))
                 ON CONFLICT (rowid) DO UPDATE SET tokens = excluded.tokens",
            );
            upsert.bind(created_at).bind(Vec::from_iter(tokens).join(" "))
        }
    };
    query.execute(&mut **transaction).await?;
    Ok(())
}

/// Lists and their index tell a server's agents apart by their times.
pub(crate) async fn make_time_unique(
    transaction: &mut Writing,
    agent: &AgentId,
) -> Result<(), StoreError> {
    let move_on_if_taken = transaction.dialect().pick(
        "UPDATE agents SET created_at = created_at + 1 WHERE id = $1 AND EXISTS (
             SELECT 1 FROM agents AS other
             WHERE other.owner IS NOT NULL AND other.created_at = agents.created_at)",
        // An agent that another process is creating cannot be seen, but its key can be met.
        "WITH claimed AS (
             INSERT INTO agent_index (rowid) SELECT created_at FROM agents WHERE id = $1
             ON CONFLICT DO NOTHING RETURNING rowid)
         UPDATE agents SET created_at = created_at + 1
         WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM claimed)",
    );
    loop {
        let moved = sql::query(move_on_if_taken).bind(agent.as_str()).execute(&mut **transaction);
        if moved.await?.rows_affected() == 0 {
            return Ok(());
        }
    }
}

/// No facet's token starts so.
fn word_token(word: &str) -> String {
    format!("w{}", plain(word))
}

/// As FTS5 folds text: to lower case, and Latin letters without their accents.
fn plain(text: &str) -> String {
    let (mut plain, mut is_latin) = (String::new(), false);
    for character in text.chars().flat_map(char::to_lowercase) {
        if is_latin && ('\u{300}'..='\u{36f}').contains(&character) {
            continue;
        }
        let base = base_of(character);
        is_latin = base.is_ascii_alphabetic();
        plain.push(match character {
            'ς' => 'σ',
            _ if is_latin => base,
            _ => character,
        });
    }
    plain
}

#[cfg(feature = "cluster")]
fn base_of(letter: char) -> char {
    unicode_normalization::UnicodeNormalization::nfd(letter).next().unwrap_or(letter)
}

#[cfg(not(feature = "cluster"))]
use std::convert::identity as base_of;
