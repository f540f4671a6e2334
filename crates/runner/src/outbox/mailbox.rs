//! One run's way into the outbox. A key names an effect within the run, so that a later attempt
//! finds what an earlier one asked for.

use std::sync::Arc;
use std::time::Duration;

use drover_protocol::Effect;
use drover_store::{
    Bell, EffectRecord, EffectState, Intent, NewEffect, Sender, Store, StoreError, outlast,
};
use serde_json::Value;

use super::lane_of;
use crate::folders::name_for;
use crate::redact::Redactor;

#[derive(Clone)]
pub(crate) struct Mailbox {
    pub(crate) store: Store,
    pub(crate) sender: Sender,
    /// Whether effects are recorded instead of made.
    pub(crate) captured: bool,
    pub(crate) redactor: Arc<Redactor>,
}

impl Mailbox {
    /// How long a run waits to hear of an effect before it goes on without knowing.
    pub(crate) const PATIENCE: Duration = Duration::from_secs(15);

    /// Returns once it is on the disk. A key that has been used keeps its first effect.
    pub(crate) async fn put(&self, key: &str, intent: impl Into<Intent>) -> Result<(), StoreError> {
        self.put_all(vec![(key.to_owned(), intent.into())]).await
    }

    /// All or none.
    pub(crate) async fn put_all(&self, intents: Vec<(String, Intent)>) -> Result<(), StoreError> {
        let new = |(key, mut intent): (String, Intent)| {
            for text in texts(&mut intent.effect) {
                *text = self.redactor.text(text).into_owned();
            }
            NewEffect { tag: self.tag(&key), lane: lane_of(&intent.effect), intent }
        };
        let effects: Vec<_> = intents.into_iter().map(new).collect();
        let state = if self.captured { EffectState::Recorded } else { EffectState::Waiting };
        outlast(|| self.store.add_effects(&self.sender, &effects, state)).await?;
        self.store.ring(Bell::EffectAdded);
        Ok(())
    }

    /// The effect once it waits no more, or as it stands when [`Self::PATIENCE`] runs out.
    pub(crate) async fn outcome(&self, key: &str) -> Result<Option<EffectRecord>, StoreError> {
        let tag = self.tag(key);
        let mut changed = self.store.bell(Bell::EffectChanged);
        let deadline = tokio::time::Instant::now() + Self::PATIENCE;
        loop {
            let record = outlast(|| self.store.effect(&tag)).await?;
            if record.as_ref().is_none_or(|it| it.state != EffectState::Waiting)
                || tokio::time::timeout_at(deadline, changed.rung()).await.is_err()
            {
                return Ok(record);
            }
        }
    }

    /// Returns once `is_enough` holds for the run's effects.
    pub(crate) async fn until(
        &self,
        is_enough: impl Fn(&[EffectRecord]) -> bool,
    ) -> Result<(), StoreError> {
        let mut changed = self.store.bell(Bell::EffectChanged);
        while !is_enough(&self.all().await?) {
            changed.rung().await;
        }
        Ok(())
    }

    pub(crate) async fn all(&self) -> Result<Vec<EffectRecord>, StoreError> {
        outlast(|| self.store.effects_of_run(&self.sender.run_id)).await
    }

    fn tag(&self, key: &str) -> String {
        name_for(format!("{}/{key}", self.sender.run_id).as_bytes())
    }
}

/// What people will read. The rest is addresses, which a short secret would spoil.
fn texts(effect: &mut Effect) -> Vec<&mut String> {
    match effect {
        Effect::Comment { body, .. }
        | Effect::Message { body, .. }
        | Effect::Question { body, .. }
        | Effect::DismissReview { reason: body, .. }
        | Effect::Push { message: body, .. }
        | Effect::Check { summary: body, .. } => vec![body],
        Effect::Review { body, findings, .. } => {
            findings.iter_mut().map(|finding| &mut finding.body).chain([body]).collect()
        }
        Effect::OpenPullRequest { title, body, .. } => vec![title, body],
        // Jira makes a label of any word.
        Effect::UpdateIssue { change, .. } => change.add_labels.iter_mut().collect(),
        Effect::Request { body, .. } => strings(body),
        Effect::ResolveThread { .. } | Effect::RequestReviewers { .. } => Vec::new(),
    }
}

fn strings(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter_mut().flat_map(strings).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}
