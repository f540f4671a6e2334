//! The comments of a pull request, on a forge that keeps all kinds of them in one list.

use drover_protocol::{Activity, Actor, Landed, Standing};
use jiff::Timestamp;

use super::background::{thread_opening, told};
use super::news::is;
use super::text::{Tagged, untagged};
use crate::{Background, Remark, ReviewThread};

pub(crate) struct Post {
    /// A later one has a higher id.
    pub id: u64,
    pub thread: String,
    pub author: Actor,
    /// With its tag.
    pub body: String,
    /// The file and line that its thread is about.
    pub anchor: Option<(String, Option<u64>)>,
    pub is_resolved: bool,
    pub at: Timestamp,
    pub url: Option<String>,
    pub mark: String,
}

impl Post {
    pub(crate) fn body(&self) -> Tagged<'_> {
        untagged(&self.body)
    }

    pub(crate) fn landed(&self) -> Landed {
        let (id, url) = (self.id.to_string(), self.url.clone());
        Landed { id, url, marks: vec![self.mark.clone()], reply: None }
    }
}

/// The account through which this server writes. It is unknown only for a program's token.
#[derive(Clone, Copy)]
pub(crate) struct Account<'a>(pub Option<&'a Actor>);

impl Account<'_> {
    /// Anyone can copy a tag.
    fn may_be(self, author: &Actor) -> bool {
        self.0.map_or(author.standing == Standing::Bot, |own| own.id == author.id)
    }

    /// Says so in the activity if this server did it, and takes away a tag that is another's copy.
    pub(crate) fn recognise(self, activity: &mut Activity) {
        // A verdict can carry no tag, and its news may overtake the end of its review.
        let is_verdict = is(activity, "review_submitted");
        let Some(actor) = activity.actor.as_mut().filter(|actor| self.may_be(actor)) else {
            activity.tag = None;
            return;
        };
        // A personal token's account is also a person, whose own words have no tag.
        let is_only_ours = self.0.is_some_and(|own| own.standing == Standing::Bot || is_verdict);
        if activity.tag.is_some() || is_only_ours {
            actor.standing = Standing::Ourselves;
        }
    }

    /// The comments that are about no line.
    pub(crate) fn remarks(self, posts: &[Post]) -> Vec<Remark> {
        posts.iter().filter(|post| post.anchor.is_none()).map(|post| self.remark(post)).collect()
    }

    pub(crate) fn threads(self, posts: &[Post]) -> Vec<ReviewThread> {
        let mut threads: Vec<ReviewThread> = Vec::new();
        for post in posts {
            let Some((path, line)) = &post.anchor else { continue };
            match threads.iter_mut().rfind(|thread| thread.id == post.thread) {
                Some(thread) => thread.remarks.push(self.remark(post)),
                None => threads.push(ReviewThread {
                    id: post.thread.clone(),
                    path: path.clone(),
                    line: *line,
                    is_resolved: post.is_resolved,
                    fingerprint: post.body().fingerprint.filter(|_| self.may_be(&post.author)),
                    remarks: vec![self.remark(post)],
                }),
            }
        }
        threads
    }

    fn remark(self, post: &Post) -> Remark {
        Remark {
            id: post.id.to_string(),
            author: post.author.name.clone(),
            body: post.body().text.to_owned(),
            review_state: None,
            tag: post.body().tag.filter(|_| self.may_be(&post.author)).map(str::to_owned),
            at: post.at,
        }
    }
}

/// Those with the tag, by whoever wrote the first: it can be copied only once it has been written.
pub(crate) fn with_tag(mut posts: Vec<Post>, tag: &str) -> Vec<Post> {
    posts.retain(|post| post.body().tag == Some(tag));
    let author = posts.first().map(|first| first.author.id.clone());
    posts.retain(|post| Some(&post.author.id) == author.as_ref());
    posts
}

/// What came before the comment `own`. `seen` is the last top-level one that the agent was shown.
pub(crate) fn background(
    posts: &[Post],
    own: u64,
    activity: &Activity,
    seen: Option<&str>,
) -> Background {
    let mut seen = seen.and_then(|id| id.parse::<u64>().ok());
    let mut earlier: Vec<_> = posts.iter().filter(|post| post.id < own).collect();
    let mut opening = None;
    if is(activity, "review_comment") {
        let own = posts.iter().find(|post| post.id == own);
        earlier.retain(|post| own.is_some_and(|own| own.thread == post.thread));
        let anchor = own.and_then(|own| own.anchor.as_ref());
        opening = anchor.map(|(path, line)| thread_opening(path, *line, ""));
    } else {
        earlier.retain(|post| post.anchor.is_none() && Some(post.id) > seen);
        seen = seen.max(Some(own));
    }
    let earlier: Vec<_> = earlier.iter().map(|it| (&*it.author.name, it.body().text)).collect();
    told(opening, &earlier, activity, seen.map(|id| id.to_string()))
}
