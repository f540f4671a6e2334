//! Why a bot never heard of a delivery. Routing records nothing for such bots, as they are most.

use drover_connectors::Reading;
use drover_protocol::{Activity, DeliveryId};

use crate::index::Listener;
use crate::reading::read;
use crate::{AutomationError, Automations};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unheard {
    pub bot: String,
    pub reason: String,
    /// Whether it has a trigger for that kind of event.
    pub has_trigger: bool,
}

impl Automations {
    /// Judges each of `bots` as it is now. Nothing is said of a delivery that was for one bot
    /// alone, or that no bot could have heard.
    pub async fn explain(
        &self,
        id: &DeliveryId,
        bots: &[String],
    ) -> Result<Vec<Unheard>, AutomationError> {
        let delivery = self.0.store().stored_delivery(id).await?;
        if delivery.content.bot.is_some() {
            return Ok(Vec::new());
        }
        let Ok(Reading::Activity(activity)) = read(self.0.connectors(), delivery) else {
            return Ok(Vec::new());
        };
        self.0.catch_up().await?;
        let index = self.0.index();
        let listeners = index.listeners(&activity);
        let bots = bots.iter().filter_map(|name| index.bot(name));
        let explain = |bot: &Listener| {
            let listens = listeners.iter().any(|it| it.name == bot.name);
            judge(bot, &activity, listens)
        };
        Ok(bots.map(|bot| explain(bot)).collect())
    }
}

fn judge(bot: &Listener, activity: &Activity, listens: bool) -> Unheard {
    let has_trigger = bot.triggers_for(activity).next().is_some();
    let place = activity.place.as_ref().map(|it| it.name.as_ref().unwrap_or(&it.id));
    let reason = match place {
        _ if !has_trigger => {
            format!("it has no trigger for `{}`", activity.kinds.join("` or `"))
        }
        _ if listens => "it listens for this now, but did not when this arrived".to_owned(),
        Some(place) => format!("it did not listen in {place}"),
        None => "it did not listen where this happened".to_owned(),
    };
    Unheard { bot: bot.name.clone(), reason, has_trigger }
}
