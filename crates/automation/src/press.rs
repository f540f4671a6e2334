//! A button in a chat answers a question only for someone who could answer it through the API.

use drover_connectors::{Press, ServiceError};
use drover_protocol::{Decider, Decision, DeliveryId};
use drover_store::{AuditEntry, DeliveryState, Fate, Role, Ruling, StoreError};

use crate::automations::Inbox;
use crate::hitch::{Backoff, Hitch};
use crate::routing::record;

const ACKNOWLEDGEMENT_TRIES: u32 = 5;

/// What came of a press.
struct Reply {
    bot: Option<String>,
    fate: Fate,
    /// Whether the buttons have had their day.
    is_settled: bool,
    text: String,
}

pub(crate) async fn answer(
    inbox: &Inbox,
    id: &DeliveryId,
    service: &str,
    press: &Press,
) -> Result<(), Hitch> {
    let Reply { bot, fate, is_settled, text } = decide(inbox, service, press).await?;
    let state = if fate == Fate::Answered { DeliveryState::Routed } else { DeliveryState::Ignored };
    let ruling = bot.map(|bot| (bot, Ruling::Close(fate, text.clone())));
    record(inbox, id, state, &text, ruling.as_slice()).await?;

    let Some(chat) = inbox.connectors().get(service).and_then(|it| it.chat()) else {
        return Ok(());
    };
    // The answer stands whether or not the chat hears of it.
    let mut backoff = Backoff::default();
    for _ in 0..ACKNOWLEDGEMENT_TRIES {
        let Err(error) = chat.acknowledge(press, is_settled, &text).await else { break };
        tracing::warn!(delivery = %id, %error, "cannot acknowledge the press of a button");
        let ServiceError::Unavailable { .. } = error else { break };
        backoff.wait(None).await;
    }
    Ok(())
}

async fn decide(inbox: &Inbox, service: &str, press: &Press) -> Result<Reply, Hitch> {
    let store = inbox.store();
    let ignored = |bot, is_settled, text: &str| {
        Ok(Reply { bot, fate: Fate::Ignored, is_settled, text: text.to_owned() })
    };
    let approval = match store.approval(&press.approval_id).await {
        Err(StoreError::NoSuchApproval(_)) => return ignored(None, true, "Its run has ended."),
        approval => approval?,
    };
    let cloud = store.agent(&approval.agent_id).await?.cloud;
    let (owner, bot) = cloud.map_or((None, None), |cloud| (Some(cloud.owner), cloud.bot));
    let Some(user) = store.user_of_account(service, &press.actor.id).await? else {
        let text = "This account is linked to no user of Drover. `drover account link` links it.";
        return ignored(bot, false, text);
    };
    if user.role != Role::Admin && Some(user.id) != owner {
        return ignored(bot, false, "Only an admin, or the user as whom the bot runs, may answer.");
    }
    if let Some(decision) = &approval.decision {
        return ignored(bot, true, &describe(decision));
    }

    let after = inbox.engine.answer(&press.approval_id, press.allowed, &user.name).await?;
    let pressed = Decision { allowed: press.allowed, by: Decider::Person, note: user.name };
    if let Some(other) = after.decision.filter(|decision| *decision != pressed) {
        return ignored(bot, true, &describe(&other));
    }
    let action = if press.allowed { "approval.allow" } else { "approval.deny" };
    store.audit(AuditEntry::new(Some(user.id), action, press.approval_id.as_str())).await?;
    Ok(Reply { bot, fate: Fate::Answered, is_settled: true, text: describe(&pressed) })
}

fn describe(Decision { allowed, by, note }: &Decision) -> String {
    match (by, allowed) {
        (Decider::Expiry, _) => "Denied: nobody answered in time.".to_owned(),
        (_, true) => format!("Allowed by {note}."),
        (_, false) => format!("Denied by {note}."),
    }
}
