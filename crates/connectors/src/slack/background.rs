//! Brings an agent up to date with its thread: each message once, and in order.

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_protocol::{Activity, Actor, Image, Part, Standing};

use super::Slack;
use super::api::optional;
use super::history::Span;
use super::message::time_of;
use super::service::REACTION;
use crate::{Background, ServiceError};

/// Of the messages before the activity's own. The latest are kept.
const MAX_MESSAGES: usize = 200;
const MAX_BYTES: usize = 100_000;
const MAX_IMAGES: usize = 5;

const SHOWN_BEFORE: &str = "[This message arrived late. You were shown it with the ones before.]";
const UNREADABLE: &str = "[Slack did not hand over the earlier messages of this thread.]";

struct Said {
    author: Option<Actor>,
    text: String,
    images: Vec<String>,
}

impl Slack {
    /// `seen` is the `ts` of the last message that the agent was shown.
    pub(super) async fn catch_up(
        &self,
        activity: &Activity,
        seen: Option<&str>,
    ) -> Result<Background, ServiceError> {
        let unchanged = |parts| Background { parts, seen: seen.map(str::to_owned) };
        let (Some(topic), Some(ts)) = (&activity.topic, &activity.message_id) else {
            return Ok(unchanged(Vec::new()));
        };
        let is_reaction = activity.kinds.iter().any(|kind| kind == REACTION);
        let (oldest, latest) = (seen.and_then(time_of), time_of(ts));
        if oldest.is_some() && oldest >= latest {
            let note = (!is_reaction).then(|| Part::text(SHOWN_BEFORE));
            return Ok(unchanged(note.into_iter().collect()));
        }

        let thread = Some(topic.id.as_str()).filter(|id| *id != topic.place);
        // An agent that is new to a direct conversation is not shown what others were told.
        let is_first = thread.map_or(seen.is_none(), |thread| thread == ts);
        let span = Span { channel: &topic.place, thread, oldest, latest };
        let earlier = if is_first { Some((Vec::new(), None)) } else { self.earlier(span).await? };
        // Messages that could not be read stay unseen.
        let seen = if earlier.is_some() { Some(ts.as_str()) } else { seen }.map(str::to_owned);
        let (mut said, note) = earlier.unwrap_or((Vec::new(), Some(UNREADABLE.to_owned())));
        if said.is_empty() && note.is_none() && activity.images.is_empty() {
            return Ok(Background { parts: Vec::new(), seen });
        }
        said.push(Said {
            author: activity.actor.clone().filter(|_| !is_reaction),
            text: activity.text.clone(),
            images: activity.images.clone(),
        });
        let parts = note.map(Part::text).into_iter().chain(self.show(said).await).collect();
        Ok(Background { parts, seen })
    }

    /// What lies strictly between the span's ends, and a note if that is cut short.
    async fn earlier(
        &self,
        span: Span<'_>,
    ) -> Result<Option<(Vec<Said>, Option<String>)>, ServiceError> {
        let Some(mut messages) = optional(self.history(span, 2 * MAX_MESSAGES).await)? else {
            return Ok(None);
        };
        messages
            .retain(|it| it.is_spoken() && ![span.oldest, span.latest].contains(&time_of(it.ts())));
        let (mut said, mut bytes) = (Vec::new(), 0);
        while said.len() < MAX_MESSAGES
            && bytes < MAX_BYTES
            && let Some(message) = messages.pop()
        {
            let author = self.author(&message).await?;
            // An agent that has been here before knows what it replied.
            let is_ours = author.as_ref().is_some_and(|it| it.standing == Standing::Ourselves);
            if !is_ours || span.oldest.is_none() {
                let text = message.text();
                bytes += text.len();
                said.push(Said { author, text, images: message.images() });
            }
        }
        said.reverse();
        let note = (!messages.is_empty()).then(|| "[Earlier messages are left out.]".to_owned());
        Ok(Some((said, note)))
    }

    async fn show(&self, said: Vec<Said>) -> Vec<Part> {
        let mut left: usize = said.iter().map(|it| it.images.len()).sum();
        let mut parts = Vec::new();
        for Said { author, text, images } in said {
            // Indented, so that no line of it passes for another person's message.
            parts.push(Part::text(format!("{}: {}", byline(author), text.replace('\n', "\n  "))));
            for url in images {
                let image = match left {
                    ..=MAX_IMAGES => self.image(&url).await,
                    _ => Err(ServiceError::rejected(format!("only the last {MAX_IMAGES} are"))),
                };
                parts.push(
                    image.unwrap_or_else(|why| {
                        Part::text(format!("[An image is not shown: {why}.]"))
                    }),
                );
                left -= 1;
            }
        }
        parts
    }

    async fn image(&self, url: &str) -> Result<Part, ServiceError> {
        let bytes = self.api.download(url).await?;
        // Without the scope `files:read`, Slack sends a page that asks to sign in.
        let media_type = Image::media_type_of(&bytes)
            .ok_or_else(|| ServiceError::rejected("Slack sent no PNG, JPEG, GIF or WebP file"))?;
        if bytes.len() > Image::MAX_BYTES {
            return Err(ServiceError::rejected("it is too large"));
        }
        Ok(Part::Image(Image {
            media_type: media_type.into(),
            data: BASE64_STANDARD.encode(bytes),
        }))
    }
}

fn byline(author: Option<Actor>) -> String {
    let Some(Actor { id, name, standing }) = author else { return "The message".to_owned() };
    let standing = match standing {
        Standing::Member => "member",
        Standing::Outsider => "guest or outsider",
        Standing::Bot => "bot",
        Standing::Ourselves => "this app",
        Standing::Unknown => "standing unknown",
    };
    format!("{} ({id}, {standing})", name.replace(['\n', '(', ')'], " "))
}
