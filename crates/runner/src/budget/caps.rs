//! The limits that hold for a bot's run, and what to say when one is reached.

use drover_config::AutomationSettings;
use drover_protocol::{BotBudget, Failure, FailureCode, Limits};
use drover_store::Balance;

use super::arithmetic::Call;

/// What a limit is counted over. The order is that of a run's accounts.
#[derive(Clone, Copy)]
pub(super) enum Scope {
    Run,
    Day,
    Team,
    Root,
}

#[derive(Clone, Copy)]
enum Amount {
    Dollars(f64),
    Tokens(u64),
    /// It counts only the calls that dollars cannot.
    UnpricedTokens(u64),
}

/// Where a limit is written.
#[derive(Clone, Copy)]
enum Setting {
    Bot,
    /// The server's, for a bot that has none.
    Default,
    Server,
    Request,
}

#[derive(Clone, Copy)]
pub(super) struct Cap {
    pub(super) scope: Scope,
    amount: Amount,
    setting: Setting,
}

pub(super) fn caps(server: &AutomationSettings, bot: BotBudget, request: Limits) -> Vec<Cap> {
    use Amount::{Dollars, Tokens, UnpricedTokens};
    let cap = |scope, amount, setting| Cap { scope, amount, setting };
    let own = |scope, amount: Option<Amount>, default| match amount {
        Some(amount) => cap(scope, amount, Setting::Bot),
        None => cap(scope, default, Setting::Default),
    };
    let mut caps = vec![
        own(Scope::Run, bot.run_usd.map(Dollars), Dollars(server.run_usd)),
        own(Scope::Run, bot.run_tokens.map(Tokens), UnpricedTokens(server.run_tokens)),
        own(Scope::Day, bot.day_usd.map(Dollars), Dollars(server.day_usd)),
        own(Scope::Day, bot.day_tokens.map(Tokens), UnpricedTokens(server.day_tokens)),
        cap(Scope::Team, Dollars(server.team_day_usd), Setting::Server),
        cap(Scope::Team, UnpricedTokens(server.team_day_tokens), Setting::Server),
        cap(Scope::Root, Dollars(server.root_usd), Setting::Server),
        cap(Scope::Root, UnpricedTokens(server.root_tokens), Setting::Server),
    ];
    let requested = [request.max_cost_usd.map(Dollars), request.max_tokens.map(Tokens)];
    caps.extend(requested.into_iter().flatten().map(|it| cap(Scope::Run, it, Setting::Request)));
    caps
}

impl Cap {
    /// How much output the call may ask for. Not every endpoint keeps to that, so there is none
    /// unless what is left would also pay for a call like the last.
    pub(super) fn allows(self, call: Call<'_>, balance: &Balance) -> u64 {
        let by_tokens = |max: u64, spent| match max.saturating_sub(spent) {
            left if left < balance.last_tokens => 0,
            left => call.output_within_tokens(left),
        };
        match (self.amount, call.model.price) {
            (Amount::Dollars(_), None) | (Amount::UnpricedTokens(_), Some(_)) => call.wanted,
            // The last term makes up for the rounding of binary fractions.
            (Amount::Dollars(max), _) if balance.usd + balance.last_usd > max + 1e-10 => 0,
            (Amount::Dollars(max), _) => call.output_within_dollars(max - balance.usd).unwrap_or(0),
            (Amount::Tokens(max), _) => by_tokens(max, balance.tokens),
            (Amount::UnpricedTokens(max), _) => by_tokens(max, balance.unpriced_tokens),
        }
    }

    pub(super) fn exhausted(self, bot: &str, balance: &Balance) -> Failure {
        let spent = match self.amount {
            Amount::Dollars(_) => format!("${:.4}", balance.usd),
            Amount::Tokens(_) => format!("{} tokens", balance.tokens),
            Amount::UnpricedTokens(_) => format!("{} tokens", balance.unpriced_tokens),
        };
        self.failure(bot, &format!("with {spent} spent, the next model call could pass"))
    }

    pub(super) fn cut_short(self, bot: &str) -> Failure {
        self.failure(bot, "the model's reply was cut short by")
    }

    fn failure(self, bot: &str, what: &str) -> Failure {
        let (limit, unit) = match self.amount {
            Amount::Dollars(max) => (format!("${max}"), "usd"),
            Amount::Tokens(max) | Amount::UnpricedTokens(max) => {
                (format!("{max} tokens"), "tokens")
            }
        };
        let (over, period) = match self.scope {
            Scope::Run => (format!("a run for `{bot}`"), "run"),
            Scope::Day => (format!("a day for `{bot}`"), "day"),
            Scope::Team => ("a day for all of the team's bots".to_owned(), "team_day"),
            Scope::Root => ("for all runs that one event has led to".to_owned(), "root"),
        };
        let in_config =
            format!("`{period}_{unit}` under [automations] in the server's config.toml");
        let raise = match self.setting {
            Setting::Bot => format!("Raise `budget.{period}_{unit}` in the bot's definition"),
            Setting::Default => {
                format!(
                    "Set `budget.{period}_{unit}` in the bot's definition, or raise {in_config}"
                )
            }
            Setting::Server => format!("Raise {in_config}"),
            Setting::Request => {
                "Raise the run's `limits`, or `max_cost` and `max_tokens` under [server]".to_owned()
            }
        };
        let renewal = match self.scope {
            Scope::Day | Scope::Team => " A new day begins at 00:00 UTC.",
            Scope::Run | Scope::Root => "",
        };
        Failure {
            code: FailureCode::OverBudget,
            message: format!("over budget: {what} the limit of {limit} {over}"),
            help: Some(format!("{raise}.{renewal}")),
        }
    }
}
