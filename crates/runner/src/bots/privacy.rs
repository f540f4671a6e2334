//! Keeps a member's bot out of the private conversations that the member is not in. All bots share
//! one account in a chat, so the chat's own permissions cannot.

use drover_connectors::{Connector, ServiceError};
use drover_protocol::{BotScope, UserId};
use drover_store::{Role, Store, StoreError};

/// A bot, and the user as whom it runs.
#[derive(Clone, Copy)]
pub struct Visitor<'a> {
    pub store: &'a Store,
    pub bot: &'a str,
    pub user: UserId,
}

impl Visitor<'_> {
    /// A rejection says why the bot may not be in `place`. Only a chat has such places.
    pub async fn enter(self, connector: &dyn Connector, place: &str) -> Result<(), ServiceError> {
        let Some(chat) = connector.chat() else { return Ok(()) };
        let unread = |error: StoreError| ServiceError::unavailable(error.to_string());
        if self.is_an_admins().await.map_err(unread)? {
            return Ok(());
        }
        let account = self.store.account(self.user, connector.service().name).await;
        let member = account.map_err(unread)?.map(|account| account.id);
        if chat.is_open_to(place, member.as_deref()).await? {
            return Ok(());
        }
        let cause = format!("{place} is private, and no account of the bot's owner is in it");
        Err(ServiceError::rejected(cause).with_help("`drover account link` links one."))
    }

    async fn is_an_admins(self) -> Result<bool, StoreError> {
        let record = self.store.bot(self.bot).await?;
        Ok(record.is_some_and(|it| it.scope == BotScope::TeamOwned && it.runs_as == self.user)
            || self.store.user(self.user).await?.is_some_and(|it| it.role == Role::Admin))
    }
}
