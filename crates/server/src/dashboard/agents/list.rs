//! The list of agents.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::State;
use drover_protocol::{Source, UserId};
use drover_store::RunStatus;

use super::{repository_name, source_label, status_badge, status_words, title};
use crate::app::{App, CloudAgent};
use crate::dashboard::{Form, Html, Reply, Viewer, page, show};
use crate::extract::Query;
use crate::paging::Paging;
use crate::v1::agents::{Filter, page_of_agents};

#[derive(Template)]
#[template(path = "agents/list.html")]
struct List<'a> {
    viewer: &'a Viewer,
    query: &'a Form,
    rows: Vec<Row<'a>>,
    bots: Vec<String>,
    /// Empty for a member, who can choose nobody else.
    owners: Vec<String>,
    newest: String,
    older: String,
}

struct Row<'a> {
    agent: &'a CloudAgent,
    title: &'a str,
    badge: Html,
    is_waiting: bool,
    /// Its bot or its source, its repositories and its model.
    origins: Vec<&'a str>,
    owner: &'a str,
}

pub(super) async fn show(
    State(app): State<App>,
    viewer: Viewer,
    query: Form,
    Query(paging): Query<Paging>,
    Query(mut filter): Query<Filter>,
) -> Reply {
    filter.archived.get_or_insert(false);
    let is_first = query.get("cursor").is_empty();
    let mut agents = Vec::new();
    // However old they are, those that wait for somebody come first.
    if is_first && query.get("status").is_empty() {
        let waiting = Filter { status: Some("waiting".to_owned()), ..filter.clone() };
        agents = page_of_agents(&app, &viewer, &paging, waiting).await?.items;
    }
    let mut found = page_of_agents(&app, &viewer, &paging, filter).await?;
    found.items.retain(|it| !agents.iter().any(|first| first.record.id == it.record.id));
    agents.extend(found.items);

    let users = app.store().users().await?;
    let names: BTreeMap<UserId, &str> = users.iter().map(|it| (it.id, it.name.as_str())).collect();
    let rows = agents.iter().map(|agent| {
        let CloudAgent { record, cloud } = agent;
        let mut origins = vec![cloud.bot.as_deref().unwrap_or(source_label(record.source))];
        origins.extend(cloud.spec.repos.iter().take(2).map(|repo| repository_name(&repo.url)));
        origins.push(&record.model);
        Row {
            agent,
            title: title(agent),
            badge: status_badge(record.status),
            is_waiting: record.status == RunStatus::Waiting,
            origins,
            owner: names.get(&cloud.owner).copied().unwrap_or("a removed user"),
        }
    });
    let mut bots = app.store().bots().await?;
    bots.retain(|bot| viewer.may_see_bot(bot));
    page(&List {
        viewer: &viewer,
        query: &query,
        rows: rows.collect(),
        bots: with_chosen(bots.into_iter().map(|bot| bot.name), query.get("bot")),
        owners: match viewer.is_admin() {
            true => with_chosen(users.iter().map(|user| user.name.clone()), query.get("owner")),
            false => Vec::new(),
        },
        newest: if is_first { String::new() } else { query.link("/agents", "cursor", "") },
        older: found.next_cursor.map(|it| query.link("/agents", "cursor", it)).unwrap_or_default(),
    })
}

/// A link may name one that has since been deleted.
fn with_chosen(names: impl Iterator<Item = String>, chosen: &str) -> Vec<String> {
    let mut names: Vec<_> = names.collect();
    if !chosen.is_empty() && !names.iter().any(|name| name == chosen) {
        names.push(chosen.to_owned());
    }
    names
}

impl List<'_> {
    fn is_filtered(&self) -> bool {
        self.query.pairs().any(|(_, value)| !value.is_empty())
    }

    /// Each one's value and label.
    fn statuses(&self) -> [(&'static str, &'static str); 6] {
        RunStatus::ALL.map(|status| (status.as_str(), status_words(status).0))
    }

    fn sources(&self) -> Vec<(&'static str, &'static str)> {
        // These never start a server's run.
        let sources = Source::ALL.into_iter().filter(|it| !matches!(it, Source::Cli | Source::Acp));
        sources.map(|source| (source.as_str(), source_label(source))).collect()
    }
}
