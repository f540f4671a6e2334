//! A private conversation wakes only the bots that may be in it.

use drover_connectors::ServiceError;
use drover_protocol::Activity;
use drover_runner::Visitor;
use drover_store::{Fate, Ruling};

use crate::automations::Inbox;
use crate::hitch::Hitch;

/// Overrules each of `rulings` that would show the activity to a bot that may not see it.
pub(crate) async fn enforce(
    inbox: &Inbox,
    service: &str,
    activity: &Activity,
    rulings: &mut [(String, Ruling)],
) -> Result<(), Hitch> {
    let (Some(connector), Some(place)) = (inbox.connectors().get(service), &activity.place) else {
        return Ok(());
    };
    for (bot, ruling) in rulings.iter_mut().filter(|(_, it)| !matches!(it, Ruling::Close(..))) {
        let Some(user) = inbox.index().bot(bot).map(|bot| bot.runs_as) else { continue };
        match (Visitor { store: inbox.store(), bot, user }).enter(&**connector, &place.id).await {
            Err(ServiceError::Rejected { message, .. }) => {
                *ruling = Ruling::Close(Fate::Ignored, message);
            }
            entered => entered?,
        }
    }
    Ok(())
}
