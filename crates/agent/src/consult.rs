//! The one way to call a model: metered, cancellable and accounted for in the log.

use std::sync::Arc;
use std::time::Instant;

use drover_model::{Model, Request, estimate_text_tokens, estimate_tokens};
use drover_protocol::{Delta, EventBody, Message, Purpose, Reply, StopReason};
use tokio_util::sync::CancellationToken;

use crate::tab::Tab;
use crate::{Agent, Halt};

pub(crate) struct Consultation<'a> {
    pub(crate) model: &'a dyn Model,
    pub(crate) purpose: Purpose,
    pub(crate) request: Request<'a>,
    pub(crate) input_tokens: u64,
    pub(crate) on_delta: &'a (dyn Fn(Delta) + Send + Sync),
    /// The only way to stop it: a call that was dropped would keep its reservation.
    pub(crate) cancel: &'a CancellationToken,
}

/// A request that stands apart from the conversation.
pub(crate) struct Aside<'a> {
    pub(crate) model: &'a dyn Model,
    pub(crate) purpose: Purpose,
    pub(crate) instructions: &'a str,
    pub(crate) messages: Vec<Message>,
    pub(crate) max_output_tokens: u64,
    pub(crate) cancel: &'a CancellationToken,
}

impl Agent {
    /// Asks a model something with no tools, and stores what that cost.
    pub(crate) async fn ask_aside(&self, aside: Aside<'_>) -> Result<Reply, Halt> {
        let Aside { model, purpose, instructions, messages, max_output_tokens, cancel } = aside;
        let input_tokens =
            estimate_text_tokens(instructions) + messages.iter().map(estimate_tokens).sum::<u64>();
        let request = Request {
            system: instructions,
            tools: &[],
            messages: &messages.into_iter().map(Arc::new).collect::<Vec<_>>(),
            max_output_tokens: Some(max_output_tokens.min(model.info().max_output_tokens).max(1)),
            cache_key: &format!("aside-{}", self.harness.agent_id),
            payer: None,
        };
        let consultation =
            Consultation { model, purpose, request, input_tokens, on_delta: &drop, cancel };
        let (reply, used) = self.consult(consultation).await?;
        self.journal.record(vec![used]).await?;
        Ok(reply)
    }

    /// Returns the reply and its cost, for the caller to store along with what follows from it.
    pub(crate) async fn consult(&self, it: Consultation<'_>) -> Result<(Reply, EventBody), Halt> {
        let Consultation { model, purpose, request, input_tokens, on_delta, cancel } = it;
        let info = model.info();
        let wanted = request.max_output_tokens.unwrap_or(info.max_output_tokens);
        let tab = Tab::new(self, info, purpose, input_tokens, wanted);
        let allowed = cancel.run_until_cancelled(tab.reserve()).await.ok_or(Halt::Cancelled)??;
        let max_output_tokens = (allowed < wanted).then_some(allowed).or(request.max_output_tokens);

        let count = |delta: Delta| {
            tab.count(&delta);
            on_delta(delta);
        };
        let request = Request { max_output_tokens, payer: Some(&tab), ..request };
        let completion = cancel.run_until_cancelled(model.complete(request, &count)).await;
        let spend = match &completion {
            Some(Ok(completion)) => Some(completion.spend),
            _ => tab.unpaid(),
        };
        let if_cut_short = tab.if_cut_short();
        let used = tab.settle(spend.unwrap_or_default()).await;
        let (mut lost, refusal) = tab.close();
        let halt = match completion {
            Some(Ok(done)) => match if_cut_short {
                Some(failure) if done.reply.stop == StopReason::OutputLimit => failure.into(),
                _ => {
                    self.journal.record(lost).await?;
                    return Ok((done.reply, used));
                }
            },
            Some(Err(error)) => refusal.map_or_else(|| error.into(), Halt::Failed),
            None => Halt::Cancelled,
        };
        lost.extend(spend.map(|_| used));
        self.journal.record(lost).await?;
        Err(halt)
    }
}

pub(crate) fn millis_since(began: Instant) -> u64 {
    began.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
}
