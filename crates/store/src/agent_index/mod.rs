//! Searches and filters a server's agents, at a cost that hardly grows with their number.

mod matching;

use drover_protocol::{AgentId, CloudSpec, Source, UserId};
use ring::digest::{SHA256, digest};

pub(crate) use self::matching::make_time_unique;
use self::matching::{Terms, WORD_CHARACTERS, Way, words_in};
use crate::agents::{read_agent, select_agents};
use crate::columns::{hex, read_json, short};
use crate::sql::{self, Dialect, QueryBuilder, Row};
use crate::{AgentRecord, Cursor, RunStatus, Store, StoreError, Writing};

/// A longer one is known by its digest, since PostgreSQL limits the size of an index's keys.
const MAX_FACET_BYTES: usize = 256;
/// Those that lists show of an id, with `bc-`.
const ID_CHARACTERS: usize = 11;
const MAX_WORDS: usize = 16;

/// All that is set must hold.
#[derive(Clone, Debug, Default)]
pub struct AgentFilter {
    /// Empty: everyone's.
    pub owners: Vec<UserId>,
    pub pr_url: Option<String>,
    /// Absent: both those that are and those that are not.
    pub archived: Option<bool>,
    /// Of the latest run.
    pub status: Option<RunStatus>,
    /// Of the latest run.
    pub source: Option<Source>,
    pub bot: Option<String>,
    /// An address, `owner/name` or a name alone.
    pub repository: Option<String>,
    /// The beginnings of words in its name, its bot's or its repositories'; or its id.
    pub search: Option<String>,
}

impl Store {
    /// Up to `limit` agents that are older than `before`, the newest first.
    pub async fn cloud_agents(
        &self,
        filter: &AgentFilter,
        before: Option<&Cursor>,
        limit: u32,
    ) -> Result<Vec<AgentRecord>, StoreError> {
        let (start, end) =
            select_agents!("?", "agent.created_at DESC").split_once('?').unwrap_or_default();
        let ways: &[Way] = match self.pool.dialect() {
            Dialect::Sqlite => &[Way::FullText],
            Dialect::Postgres if filter.pr_url.is_some() => &[Way::AsPlanned],
            Dialect::Postgres => &[Way::AmongTheNewest, Way::AllMatches],
        };
        let mut rows = Vec::new();
        for &way in ways {
            let mut query = QueryBuilder::new(start);
            push_picking(&mut query, way, filter, Cursor::bounds(before).0);
            query.push(" LIMIT ").push_bind(limit).push(")").push(end);
            rows = query.build().fetch_all(&self.pool).await?;
            if rows.len() == limit as usize {
                break;
            }
        }
        rows.iter().map(read_agent).collect()
    }
}

/// Goes on from `SELECT id FROM agents`, up to the limit of its subquery. No two of a server's
/// agents have the same time.
fn push_picking(query: &mut QueryBuilder, way: Way, filter: &AgentFilter, before: i64) {
    query.push("WHERE owner IS NOT NULL AND created_at IN (");
    query.push("SELECT agent_index.rowid FROM ");
    Terms::of(filter).push(query, way, before);
    if let Some(status) = filter.status.filter(|status| !status.has_ended()) {
        query.push(
            " AND EXISTS (SELECT 1 FROM agents AS found CROSS JOIN runs
                          WHERE found.owner IS NOT NULL AND found.created_at = agent_index.rowid
                            AND runs.id = found.latest_run_id AND status = ",
        );
        query.push_bind(status.as_str()).push(")");
    }
    if let Some(url) = &filter.pr_url {
        query.push(
            " AND agent_index.rowid IN (SELECT created_at FROM pull_requests CROSS JOIN agents AS found
                                        WHERE found.id = agent_id AND url = ",
        );
        query.push_bind(short(url)).push(")");
    }
    query.push(" ORDER BY agent_index.rowid DESC");
}

impl Terms {
    fn of(filter: &AgentFilter) -> Self {
        let search = filter.search.as_deref().unwrap_or_default().trim();
        let is_id = search.starts_with(AgentId::CLOUD_PREFIX) && search.len() >= ID_CHARACTERS;
        let mixed = |owner| {
            let AgentFilter { archived, status, source, .. } = *filter;
            token(&facets(owner, filter.bot.as_deref(), archived, status, source))
        };
        let mut choices: Vec<_> = filter.owners.iter().map(|owner| mixed(Some(*owner))).collect();
        if choices.is_empty() {
            choices.push(mixed(None));
        }
        let repository = filter.repository.as_deref().map(|name| facet('r', &repository_key(name)));
        let others = repository.into_iter().chain(is_id.then(|| id_facet(search)));
        let words = words_in(search).filter(|_| !is_id).take(MAX_WORDS);
        Self {
            one_of: choices,
            all_of: others.map(|facet| token(&[facet])).collect(),
            words: words.map(|word| format!("{word:.WORD_CHARACTERS$}")).collect(),
        }
    }
}

macro_rules! select_facts {
    ($condition:literal) => {
        concat!(
            "SELECT agents.id, name, owner, agents.bot, spec, archived_at, agents.created_at, status,
                    options -> 'source' AS source
             FROM agents CROSS JOIN runs WHERE runs.id = latest_run_id AND owner IS NOT NULL",
            $condition
        )
    };
}

/// For after an agent has begun or ended a run, or was archived.
pub(crate) async fn update(transaction: &mut Writing, agent: &AgentId) -> Result<(), StoreError> {
    let query = sql::query(select_facts!(" AND agents.id = $1")).bind(agent.as_str());
    match query.fetch_optional(&mut **transaction).await? {
        Some(row) => put(transaction, &row).await,
        None => Ok(()),
    }
}

/// For after a migration that changes what is indexed, or a copy from another database.
pub(crate) async fn rebuild(transaction: &mut Writing) -> Result<(), StoreError> {
    let mut after = String::new();
    loop {
        let query = sql::query(select_facts!(" AND agents.id > $1 ORDER BY agents.id LIMIT 500"));
        let rows = query.bind(&after).fetch_all(&mut **transaction).await?;
        let Some(last) = rows.last() else { return Ok(()) };
        after = last.try_get("id")?;
        for row in &rows {
            put(transaction, row).await?;
        }
    }
}

async fn put(transaction: &mut Writing, row: &Row) -> Result<(), StoreError> {
    let spec: Option<CloudSpec> = read_json(row, "spec", "an agent's settings")?;
    let source: Option<Source> = read_json(row, "source", "a run's source")?;
    let bot: Option<&str> = row.try_get("bot")?;
    let mut words = vec![row.try_get::<String, _>("name")?];
    words.extend(bot.map(str::to_owned));
    let own = facets(
        Some(UserId(row.try_get("owner")?)),
        bot,
        Some(row.try_get::<Option<i64>, _>("archived_at")?.is_some()),
        Some(RunStatus::parse(row.try_get("status")?)?),
        Some(source.unwrap_or_default()),
    );
    // Each mix is a token. Two that are common but seldom meet would be slow to intersect.
    let mut tokens = vec![token(&[])];
    for facet in &own {
        let longer: Vec<_> = tokens.iter().map(|mix| format!("{mix}{facet}z")).collect();
        tokens.extend(longer);
    }
    tokens.push(token(&[id_facet(row.try_get("id")?)]));
    for repo in spec.unwrap_or_default().repos {
        let key = repository_key(&repo.url);
        let mut tails = key.rmatch_indices('/').map(|(slash, _)| &key[slash + 1..]);
        let (name, with_owner) = (tails.next(), tails.next());
        let names = [Some(&*key), name, with_owner].into_iter().flatten();
        tokens.extend(names.map(|name| token(&[facet('r', name)])));
        words.extend(with_owner.or(name).map(str::to_owned));
    }
    matching::put(transaction, row.try_get("created_at")?, &words.join(" "), tokens).await
}

/// Letters and digits, whatever the value holds.
fn facet(kind: char, value: &str) -> String {
    match value.len() {
        ..=MAX_FACET_BYTES => format!("{kind}{}", hex(value.as_bytes())),
        _ => format!("{kind}x{}", hex(digest(&SHA256, value.as_bytes()).as_ref())),
    }
}

fn id_facet(id: &str) -> String {
    facet('i', &format!("{id:.ID_CHARACTERS$}").to_lowercase())
}

fn facets(
    owner: Option<UserId>,
    bot: Option<&str>,
    archived: Option<bool>,
    status: Option<RunStatus>,
    source: Option<Source>,
) -> Vec<String> {
    let facets = [
        owner.map(|owner| format!("o{:x}", owner.0)),
        bot.map(|bot| facet('b', bot)),
        archived.map(|archived| format!("a{}", u8::from(archived))),
        // Runs that have not ended are few and change often, so they are not told apart.
        status.map(|it| format!("s{}", if it.has_ended() { it.as_str() } else { "active" })),
        source.map(|source| format!("f{}", source.as_str())),
    ];
    facets.into_iter().flatten().collect()
}

/// No facet has a `z`. All tokens start alike, so that they share their entries for prefixes.
fn token(facets: &[String]) -> String {
    facets.iter().fold("z".repeat(WORD_CHARACTERS), |token, facet| token + facet + "z")
}

fn repository_key(address: &str) -> String {
    let address = address.trim().to_lowercase();
    let address = address.split_once("://").map_or(&*address, |(_, rest)| rest);
    address.trim_matches('/').trim_end_matches(".git").to_owned()
}
