//! Which bots listen for an event in a place. Asking costs the same however many bots there are.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use drover_bot::{Bot, Filters, event_kind};
use drover_config::Config;
use drover_connectors::{Connectors, EventKind, Service, ServiceKind};
use drover_protocol::{Activity, Trigger, UserId};
use drover_store::BotRecord;
use jiff::Timestamp;

use crate::code::{Handler, triggers_of};

const ANYWHERE: &str = "*";
/// Lists all who know their places by name, which an event may not give until its service is asked.
const BY_NAME: &str = "#";

/// A bot, as routing sees it.
#[derive(Clone)]
pub(crate) struct Listener {
    pub name: String,
    pub definition: Arc<Bot>,
    pub revision: u32,
    pub enabled: bool,
    pub runs_as: UserId,
    pub saved_at: Timestamp,
    pub triggers: Vec<Armed>,
    /// Whether a push leaves a review that it has begun with nothing to post.
    pub reviews: bool,
    /// Each with its service.
    repos: Vec<(&'static str, String)>,
}

#[derive(Clone)]
pub(crate) struct Armed {
    pub trigger: Trigger,
    /// Absent for a schedule and a webhook.
    pub event: Option<(&'static Service, &'static EventKind)>,
    pub filters: Filters,
    /// The keywords and the regex alone.
    pub text_filters: Filters,
    /// Set if a channel or a schedule of the bot's folder has brought the trigger.
    pub handler: Option<Handler>,
}

#[derive(Default)]
pub(crate) struct Index {
    bots: BTreeMap<String, Arc<Listener>>,
    /// By event and place.
    listeners: HashMap<String, BTreeSet<String>>,
    /// Rises with each change.
    pub version: u64,
}

impl Listener {
    pub(crate) fn new(
        record: &BotRecord,
        bot: &Bot,
        config: &Config,
        connectors: &Connectors,
    ) -> Self {
        let arm = |trigger: &Trigger, handler| {
            let Trigger { keywords, regex, .. } = trigger.clone();
            let text = Filters::of(&Trigger { keywords, regex, ..Trigger::default() });
            let Ok((filters, text_filters)) = Filters::of(trigger).and_then(|it| Ok((it, text?)))
            else {
                tracing::error!(bot = bot.name, on = trigger.on, "a trigger's filters are broken");
                return None;
            };
            let event = event_kind(&trigger.on);
            Some(Armed { trigger: trigger.clone(), event, filters, text_filters, handler })
        };
        let own = bot.spec.triggers.iter().filter_map(|trigger| arm(trigger, None));
        let handled = triggers_of(bot).into_iter().filter_map(|(it, by)| arm(&it, Some(by)));
        let urls = bot.repo_urls(config);
        let repos = urls.iter().filter_map(|url| connectors.forge_of(url));
        Self {
            name: record.name.clone(),
            definition: Arc::new(bot.clone()),
            revision: record.revision,
            enabled: record.enabled,
            runs_as: record.runs_as,
            saved_at: record.updated_at,
            triggers: own.chain(handled).collect(),
            reviews: bot.tools().contains("review_pr"),
            repos: repos.map(|(service, _, repo)| (service, repo)).collect(),
        }
    }

    fn keys(&self) -> Vec<String> {
        let mut keys = Vec::new();
        for Armed { trigger, event, .. } in &self.triggers {
            let Some((service, event)) = event else { continue };
            let places: Vec<&str> = match service.kind {
                ServiceKind::Forge => self.repos_on(service.name).collect(),
                ServiceKind::Chat if trigger.channels.is_empty() => vec![ANYWHERE],
                ServiceKind::Chat => trigger.channels.iter().map(|it| it.trim()).collect(),
                // Not every event names its project, so the filter waits until the service is asked.
                ServiceKind::Tracker => vec![ANYWHERE],
            };
            let by_name = places.iter().any(|place| place.starts_with('#')).then_some(BY_NAME);
            let pushes = service.events.iter().filter(|it| it.supersedes && self.reviews);
            for event in pushes.chain([*event]) {
                keys.extend(places.iter().chain(&by_name).map(|place| key(event.name, place)));
            }
        }
        keys
    }

    pub(crate) fn listens_in(&self, service: &str, repo: &str) -> bool {
        self.triggers.iter().any(|armed| armed.event.is_some_and(|(its, _)| its.name == service))
            && self.repos_on(service).any(|own| own.eq_ignore_ascii_case(repo))
    }

    pub(crate) fn repos_on(&self, service: &str) -> impl Iterator<Item = &str> {
        self.repos.iter().filter(move |(its, _)| *its == service).map(|(_, repo)| repo.as_str())
    }
}

impl Index {
    pub(crate) fn insert(&mut self, bot: Listener) {
        self.remove(&bot.name);
        for key in bot.keys() {
            self.listeners.entry(key).or_default().insert(bot.name.clone());
        }
        self.bots.insert(bot.name.clone(), Arc::new(bot));
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.version += 1;
        for key in self.bots.remove(name).iter().flat_map(|bot| bot.keys()) {
            if self.listeners.get_mut(&key).is_some_and(|all| all.remove(name) && all.is_empty()) {
                self.listeners.remove(&key);
            }
        }
    }

    pub(crate) fn bot(&self, name: &str) -> Option<&Arc<Listener>> {
        self.bots.get(name)
    }

    pub(crate) fn enabled(&self) -> impl Iterator<Item = &Arc<Listener>> {
        self.bots.values().filter(|bot| bot.enabled)
    }

    /// Of the bots that the service can wake.
    pub(crate) fn repos(&self, service: &str) -> Vec<String> {
        let is_its = |armed: &Armed| armed.event.is_some_and(|(its, _)| its.name == service);
        let bots = self.enabled().filter(|bot| bot.triggers.iter().any(is_its));
        let repos = bots.flat_map(|bot| bot.repos_on(service));
        let repos: BTreeMap<_, _> = repos.map(|it| (it.to_lowercase(), it.to_owned())).collect();
        repos.into_values().collect()
    }

    pub(crate) fn may_be_heard(&self, activity: &Activity) -> bool {
        self.lists(activity).next().is_some() || self.needs_name(activity)
    }

    /// Whether more bots may turn out to listen, once the place's name is known.
    pub(crate) fn needs_name(&self, activity: &Activity) -> bool {
        activity.place.as_ref().is_some_and(|place| place.name.is_none())
            && activity.kinds.iter().any(|kind| self.listeners.contains_key(&key(kind, BY_NAME)))
    }

    pub(crate) fn listeners(&self, activity: &Activity) -> Vec<Arc<Listener>> {
        let names: BTreeSet<_> = self.lists(activity).flatten().collect();
        names.into_iter().filter_map(|name| self.bots.get(name).cloned()).collect()
    }

    fn lists(&self, activity: &Activity) -> impl Iterator<Item = &BTreeSet<String>> {
        let places = activity.place.iter().flat_map(|it| it.name.iter().chain([&it.id]));
        let places = places.map(String::as_str).chain([ANYWHERE]);
        let keys = places.flat_map(|place| activity.kinds.iter().map(|kind| key(kind, place)));
        keys.filter_map(|key| self.listeners.get(&key))
    }
}

fn key(event: &str, place: &str) -> String {
    [event, &place.to_lowercase()].join(" ")
}
