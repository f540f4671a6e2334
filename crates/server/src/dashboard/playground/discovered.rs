//! What was found in the bot's folder, and firing its schedules.

use askama::Template;
use axum::extract::State;
use drover_bot::Bot;
use drover_bot::manifest::{ChannelManifest, Origin, ScheduleManifest};
use drover_protocol::{DeliveryId, Trigger};

use super::{Frame, agent_of, session_address, visitor};
use crate::app::App;
use crate::bots::tools::fire_schedule;
use crate::dashboard::automations::next_times;
use crate::dashboard::{Html, Posted, Reply, Viewer, deliveries, markdown, page, show, wording};
use crate::extract::{Json, Path};

#[derive(Template)]
#[template(path = "playground/discovered.html")]
struct Discovered {
    viewer: Viewer,
    frame: Frame,
    instructions: Html,
    /// Each under its heading.
    groups: Vec<(&'static str, Vec<Found>)>,
}

#[derive(Template)]
#[template(path = "playground/schedules.html")]
struct Schedules {
    viewer: Viewer,
    frame: Frame,
}

struct Found {
    name: String,
    file: String,
    about: String,
    address: Option<String>,
}

pub(super) async fn show(State(app): State<App>, viewer: Viewer) -> Reply {
    let frame = Frame::of(&app, &viewer).await?;
    let (instructions, groups) = (markdown(&frame.bot.instructions), groups(&frame.bot));
    page(&Discovered { viewer, frame, instructions, groups })
}

pub(super) async fn schedules(State(app): State<App>, viewer: Viewer) -> Reply {
    page(&Schedules { frame: Frame::of(&app, &viewer).await?, viewer })
}

pub(super) async fn fire(
    State(app): State<App>,
    Path(name): Path<String>,
    Posted { viewer, .. }: Posted,
) -> Reply {
    let visitor = visitor(&app, &viewer, &name).await?;
    let bot = visitor.bot.name.clone();
    let Json(fired) = fire_schedule(State(app.clone()), visitor).await?;
    let delivery = fired["deliveryId"].as_str().unwrap_or_default();
    let address = match agent_of(&app, &bot, &DeliveryId::new(delivery)).await? {
        Some(agent) => session_address(agent.as_str()),
        None => deliveries::url_of(delivery),
    };
    viewer.redirect(&address, &format!("Fired {name}."))
}

fn groups(bot: &Bot) -> Vec<(&'static str, Vec<Found>)> {
    fn each<T>(all: &[T], describe: impl Fn(&T) -> Found) -> Vec<Found> {
        all.iter().map(describe).collect()
    }
    let all = &*bot.manifest;
    let tools = each(&all.tools, |it| Found {
        address: (!it.is_hidden).then(|| super::tools::address(&it.origin.name)),
        ..Found::at(&it.origin, &it.description)
    });
    let schedules = each(&all.schedules, |it| Found {
        address: Some("/playground/schedules".to_owned()),
        ..Found::at(&it.origin, &it.cron)
    });
    let trigger = |it: &Trigger| Found {
        name: it.on.clone(),
        ..Found::at(&Origin::default(), it.schedule.as_deref().unwrap_or_default())
    };
    vec![
        ("Tools", tools),
        ("Skills", each(&all.skills, |it| Found::at(&it.origin, &it.description))),
        ("Subagents", each(&all.subagents, |it| Found::at(&it.origin, &it.description))),
        ("MCP connections", each(&all.connections, |it| Found::at(&it.origin, ""))),
        ("Triggers", each(&bot.spec.triggers, trigger)),
        ("Channels", each(&all.channels, |it| Found::at(&it.origin, &heard_by(it)))),
        ("Schedules", schedules),
        ("Hooks", each(&all.hooks, |it| Found::at(&it.origin, &it.events.join(", ")))),
        ("Reminders", each(&all.reminders, |it| Found::at(it, ""))),
    ]
}

fn heard_by(channel: &ChannelManifest) -> String {
    let routes = channel.routes.iter().map(|it| format!("{} {}", it.method, it.path));
    routes.chain(channel.triggers.iter().map(|it| it.on.clone())).collect::<Vec<_>>().join(", ")
}

impl Found {
    fn at(origin: &Origin, about: &str) -> Self {
        let (name, file) = (origin.name.clone(), origin.file.clone());
        Self { name, file, about: about.to_owned(), address: None }
    }
}

impl Discovered {
    /// The kinds of which the folder has none.
    fn absent(&self) -> String {
        let empty = self.groups.iter().filter(|(_, found)| found.is_empty());
        empty.map(|(heading, _)| *heading).collect::<Vec<_>>().join(" · ")
    }
}

impl Schedules {
    fn times(&self, schedule: &ScheduleManifest) -> String {
        next_times(Some(schedule.cron.clone()), schedule.timezone.clone())
    }
}
