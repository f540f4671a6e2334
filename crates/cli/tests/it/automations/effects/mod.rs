//! What a bot's run does: its tools, what it requires, and its writes to GitHub and Slack.

mod asking;
mod attachments;
mod ending;
mod git;
mod once;
mod privacy;
mod pull_requests;
mod reviews;
mod tools;

use std::time::Duration;

use drover_protocol::EventBody;
use drover_store::{Shared, Store};
use drover_testkit::{ScriptedModel, Slack, SlackMessage, Step};
use serde_json::{Value, json};

use super::{REPO, Team};
use crate::support::{Client, Started, assert_contains, wait_until};

/// Takes its step from the conversation, so that a request that a crash repeats uses up none.
fn model(steps: impl IntoIterator<Item = Step>) -> ScriptedModel {
    let steps: Vec<_> = steps.into_iter().collect();
    ScriptedModel::respond_with(move |request| {
        let replies = request.history().iter().filter(|it| it["role"] == "assistant").count();
        steps.get(replies).cloned().unwrap_or_else(|| Step::text("done"))
    })
}

/// A bot of [`REPO`] that wakes on its pull requests.
fn on_pull_requests(tools: &[&str], required: &[&str]) -> Value {
    let triggers = json!([{"on": "github.pr_opened"}, {"on": "github.pr_pushed"}]);
    json!({"repos": [REPO], "extra_tools": tools, "require": required, "triggers": triggers})
}

fn on_mentions() -> Value {
    json!([{"on": "slack.mention", "channels": [Slack::CHANNEL]}])
}

fn by_hand() -> Value {
    json!([{"on": "webhook"}])
}

fn review(comments: Value) -> Step {
    Step::call("review_pr", json!({"body": "My review.", "comments": comments}))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// For what no route shows or does.
fn with_store<T>(team: &Team, work: impl AsyncFnOnce(&Store) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let shared = team.tenancy().map(|tenancy| Shared {
        database_url: tenancy.database_url.clone(),
        connections: 3,
        secret_key: tenancy.secret_key.clone(),
        storage_url: tenancy.storage_url.clone(),
        storage_endpoint: Some(tenancy.storage_endpoint.clone()),
    });
    runtime.block_on(async {
        work(&Store::of_server(&team.drover_home, shared.as_ref()).await.unwrap()).await
    })
}

impl Team {
    /// Pull request 1, from the branch `fix`, which changes line 2 of `src/cart.rs`.
    fn open_fix(&self) {
        let cart = "pub fn total(prices: &[u32]) -> u32 {\n    prices.iter().product()\n}\n";
        let _ = self.repo.push("fix", "alice", &[("src/cart.rs", cart)]);
        assert_eq!(self.repo.open_pr("fix", "alice", "Fix the total").send(), 202);
    }

    fn mention(&self, words: &str) -> SlackMessage {
        let text = format!("<@{}> {words}", Slack::BOT_USER);
        let message = self.slack.say(Slack::CHANNEL, Slack::MEMBER, &text);
        assert!((200..300).contains(&self.slack.mention_event(&message).send(&self.url)));
        message
    }

    /// Runs `bot` now, for the `nth` time.
    #[track_caller]
    fn run_now(&self, bot: &str, nth: usize) -> Started {
        let reply = self.admin().post(&format!("/v1/automations/{bot}/runs"), json!({}));
        assert!((200..300).contains(&reply.status), "{reply:?}");
        self.started(bot, nth)
    }

    fn link_slack(&self, user: &Client) {
        user.send("PUT", "/v1/accounts/slack", &json!({"member": Slack::MEMBER}).to_string())
            .is(202);
        let sent = self.slack.posted().pop().unwrap().text;
        let code = sent.rsplit('`').nth(1).unwrap().rsplit(' ').next().unwrap();
        user.send("PUT", "/v1/accounts/slack", &json!({"code": code}).to_string()).is(200);
    }

    fn link_github(&self, user: &Client, login: &str) {
        let proof = json!({"token": self.hub.token_of(login)});
        user.send("PUT", "/v1/accounts/github", &proof.to_string()).is(200);
    }

    fn effects(&self, state: &str) -> Vec<Value> {
        let mut page = self.admin().get(&format!("/v1/effects?state={state}&limit=100")).is(200);
        serde_json::from_value(page["items"].take()).unwrap()
    }

    #[track_caller]
    fn wait_for(&self, what: &str, condition: impl Fn(&Self) -> bool) {
        wait_until(what, || {
            std::thread::sleep(Duration::from_millis(30));
            condition(self)
        });
    }

    fn wait_until_all_is_sent(&self) {
        self.wait_for("no effect waits", |team| team.effects("waiting").is_empty());
    }

    /// The checks, once `count` of them are complete.
    #[track_caller]
    fn ended_checks(&self, count: usize) -> Vec<Value> {
        self.wait_for("the checks have ended", |team| {
            team.repo.checks().iter().filter(|it| it["status"] == "completed").count() == count
        });
        self.repo.checks()
    }

    /// What the model was told of its calls, by its latest request.
    fn told(&self) -> Vec<String> {
        self.model.requests().last().unwrap().tool_results()
    }

    #[track_caller]
    fn was_told(&self, wanted: &[&str]) {
        let told = self.told();
        assert_eq!(told.len(), wanted.len(), "{told:#?}");
        told.iter().zip(wanted).for_each(|(told, wanted)| assert_contains(told, wanted));
    }

    fn warnings(&self, run: &Started) -> String {
        let events = self.admin().events(run).into_iter();
        let texts = events.filter_map(|event| match event.body {
            EventBody::Warning { text } => Some(text),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}
