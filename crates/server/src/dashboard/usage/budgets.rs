//! What bots have spent, beside what they may spend in a day.

use std::collections::BTreeMap;

use jiff::civil::Date;

use crate::admin::usage::Report;
use crate::app::App;
use crate::dashboard::{Form, Viewer};
use crate::error::ApiError;

const MAX_BOTS: usize = 20;

pub(super) struct Budget {
    /// Absent: all bots together.
    pub bot: Option<String>,
    pub limit: f64,
    /// On the last of the days that are shown.
    pub latest: f64,
    pub highest: f64,
}

type ByDay = BTreeMap<Date, f64>;

/// The team's, if the report holds all that counts toward it, and then the most costly bots'.
pub(super) async fn of(
    app: &App,
    viewer: &Viewer,
    query: &Form,
    report: &Report,
) -> Result<Vec<Budget>, ApiError> {
    let (mut team, mut bots) = (ByDay::new(), BTreeMap::<&str, ByDay>::new());
    for row in &report.rows {
        let Some(bot) = &row.bot else { continue };
        *team.entry(row.day).or_default() += row.cost_usd;
        *bots.entry(bot).or_default().entry(row.day).or_default() += row.cost_usd;
    }
    let highest = |spent: &ByDay| spent.values().copied().fold(0.0, f64::max);
    let budget = |bot: Option<&str>, limit, spent: &ByDay| Budget {
        bot: bot.map(str::to_owned),
        limit,
        latest: spent.get(&report.until).copied().unwrap_or(0.0),
        highest: highest(spent),
    };
    let settings = app.config().automations();
    let is_whole = viewer.is_admin() && ["user", "bot"].iter().all(|it| query.get(it).is_empty());
    let whole = (is_whole && !team.is_empty()).then(|| budget(None, settings.team_day_usd, &team));
    let mut budgets = Vec::from_iter(whole);

    let mut bots: Vec<_> = bots.into_iter().collect();
    bots.sort_by(|(_, first), (_, second)| highest(second).total_cmp(&highest(first)));
    for (name, spent) in bots.iter().take(MAX_BOTS) {
        if let Some(bot) = app.store().bot(name).await?.filter(|bot| viewer.may_see_bot(bot)) {
            let own = app.store().bot_revision(name, bot.revision).await?.spec.budget.day_usd;
            budgets.push(budget(Some(name), own.unwrap_or(settings.day_usd), spent));
        }
    }
    Ok(budgets)
}

impl Budget {
    /// A class.
    pub(super) fn tone(&self) -> &'static str {
        match self.latest / self.limit {
            0.95.. => "failed",
            0.75.. => "near",
            _ => "first",
        }
    }

    pub(super) fn percent(&self) -> u32 {
        (self.latest / self.limit * 100.0).ceil().min(100.0) as u32
    }
}
