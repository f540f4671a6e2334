//! Carries signals between processes by LISTEN and NOTIFY.
//!
//! A batch is lines of JSON, cut into numbered parts that fit a notification. One transaction
//! sends them all, so they arrive together and in order.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use sqlx::postgres::PgListener;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::{Bell, Hearers, Outgoing, Signal, Signals};
use crate::lock;

const CHANNEL: &str = "drover";
/// PostgreSQL takes 8,000 bytes, and a part has a heading.
const PART_BYTES: usize = 7_900;
const BACKLOG: usize = 8_192;
/// A commit that notifies takes a lock on the whole database, so each process rations them.
const BETWEEN_BATCHES: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(500);
/// A process can die between storing a change and ringing for it.
const RING_ANYWAY_EVERY: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Signal(Signal),
    Ring(Bell),
}

impl Signals {
    /// Keeps one of the pool's connections until the pool is closed.
    pub(crate) async fn listening(pool: PgPool) -> Result<Self, sqlx::Error> {
        let name = crate::columns::hex(&crate::vault::random::<8>()?);
        let (here, listener) = (Hearers::with_backlog(BACKLOG), listen(&pool).await?);
        let (others, outgoing) = mpsc::channel(BACKLOG);
        let receiving = receive(pool.clone(), listener, name.clone(), Arc::clone(&here));
        let (closed, bells) = (pool.close_event(), Arc::clone(&here));
        tokio::spawn(async move {
            tokio::select! {
                () = closed => {}
                () = receiving => {}
                () = async { loop { sleep(RING_ANYWAY_EVERY).await; bells.ring_all() } } => {}
            }
        });
        tokio::spawn(send(pool, name, outgoing));
        Ok(Self { here, others: Some(others) })
    }
}

impl Hearers {
    fn ring_all(&self) {
        lock(&self.bells).values().for_each(|bell| bell.send_replace(()));
    }

    fn take_in(&self, batch: &str) {
        for line in batch.lines().filter_map(|line| serde_json::from_str(line).ok()) {
            match line {
                Line::Ring(bell) => self.ring(bell),
                Line::Signal(signal) => self.hear(signal),
            }
        }
    }

    fn hear(&self, signal: Signal) {
        if signal == Signal::Missed {
            self.ring_all();
        }
        let _ = self.signals.send(signal);
    }
}

async fn listen(pool: &PgPool) -> Result<PgListener, sqlx::Error> {
    let mut listener = PgListener::connect_with(pool).await?;
    listener.eager_reconnect(false);
    listener.listen(CHANNEL).await?;
    Ok(listener)
}

async fn receive(pool: PgPool, mut listener: PgListener, name: String, here: Arc<Hearers>) {
    loop {
        hear_until_lost(&pool, &mut listener, &name, &here).await;
        tracing::warn!("the database has stopped passing signals on; connecting again");
        drop(listener);
        listener = loop {
            match timeout(PATIENCE, listen(&pool)).await {
                Ok(Ok(listener)) => break listener,
                _ => sleep(PAUSE_AFTER_FAULT).await,
            }
        };
        here.hear(Signal::Missed);
    }
}

async fn hear_until_lost(pool: &PgPool, listener: &mut PgListener, name: &str, here: &Hearers) {
    let (mut batch, mut silences) = (String::new(), 0);
    loop {
        let notification = match timeout(PATIENCE, listener.try_recv()).await {
            Ok(Ok(Some(notification))) => notification,
            // A connection can die without a sign. One that lives hears an empty batch.
            Err(_) if silences < 2 => {
                silences += 1;
                let (pool, parts) = (pool.clone(), parts(name, ""));
                tokio::spawn(async move { notify(&pool, parts).await });
                continue;
            }
            _ => return,
        };
        silences = 0;
        let mut fields = notification.payload().splitn(3, ' ');
        if let (Some(sender), Some(left), Some(text)) =
            (fields.next(), fields.next(), fields.next())
            && sender != name
        {
            batch.push_str(text);
            if left == "0" {
                here.take_in(&std::mem::take(&mut batch));
            }
        }
    }
}

async fn send(pool: PgPool, name: String, mut outgoing: mpsc::Receiver<Outgoing>) {
    let (mut waiting, mut has_lost_some) = (Vec::new(), false);
    loop {
        if has_lost_some {
            waiting.push(Outgoing::Signal(Signal::Missed));
            waiting.extend(std::iter::from_fn(|| outgoing.try_recv().ok()));
        } else if outgoing.recv_many(&mut waiting, BACKLOG).await == 0 {
            return;
        }
        let was_full = waiting.len() >= BACKLOG;
        let (mut batch, mut rung, mut flushes) = (String::new(), HashSet::new(), Vec::new());
        for outgoing in waiting.drain(..) {
            let line = match outgoing {
                Outgoing::Signal(signal) => Line::Signal(signal),
                Outgoing::Ring(bell) if rung.insert(bell) => Line::Ring(bell),
                Outgoing::Ring(_) => continue,
                Outgoing::Flush(done) => {
                    flushes.push(done);
                    continue;
                }
            };
            batch.extend(serde_json::to_string(&line).map(|line| line + "\n"));
        }
        let is_sent = batch.is_empty() || notify(&pool, parts(&name, &batch)).await;
        drop(flushes);
        if pool.is_closed() {
            return;
        }
        has_lost_some = was_full || !is_sent;
        sleep(if is_sent { BETWEEN_BATCHES } else { PAUSE_AFTER_FAULT }).await;
    }
}

async fn notify(pool: &PgPool, parts: Vec<String>) -> bool {
    let query = sqlx::query("SELECT pg_notify($1, part) FROM unnest($2::text[]) AS part");
    matches!(timeout(PATIENCE, query.bind(CHANNEL).bind(parts).execute(pool)).await, Ok(Ok(_)))
}

/// Each starts with its sender and the number of parts that follow it.
fn parts(sender: &str, mut batch: &str) -> Vec<String> {
    let mut texts = Vec::new();
    while texts.is_empty() || !batch.is_empty() {
        let (text, rest) = batch.split_at(batch.floor_char_boundary(PART_BYTES));
        texts.push(text);
        batch = rest;
    }
    let numbered = texts.iter().zip((0..texts.len()).rev());
    numbered.map(|(text, left)| format!("{sender} {left} {text}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_batch_is_cut_between_characters_into_parts_that_fit() {
        let batch = "€".repeat(6_000);
        let parts = parts("0123456789abcdef", &batch);
        assert!(parts.iter().all(|part| part.len() < 8_000));
        let fields: Vec<Vec<_>> = parts.iter().map(|it| it.splitn(3, ' ').collect()).collect();
        assert_eq!(fields.iter().map(|it| it[1]).collect::<Vec<_>>(), ["2", "1", "0"]);
        assert_eq!(fields.iter().map(|it| it[2]).collect::<String>(), batch);
    }
}
