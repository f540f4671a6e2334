//! The wording of what happens beside the conversation.

use drover_protocol::{
    Decider, Decision, Effect, Event, EventBody, FailureCode, HookVerdict, Landed, Outcome,
    Subject, text_of,
};
use serde_json::json;

use super::call::{headline, one_line};
use super::entry::{Note, Room};
use crate::dashboard::{markdown, show, wording};

pub(super) fn of(event: &Event, room: &mut Room) -> Option<Note> {
    let mut folding =
        |note: Note, text: &str| Note { body: Some(markdown(room.little(text))), ..note };
    Some(match &event.body {
        EventBody::UserMessage { content, .. } => {
            folding(Note::new("info", "", "Drover wrote to the model"), &text_of(content))
        }
        EventBody::MessageScreened { allowed: false, .. } => {
            Note::new("shield", "bad", "A hook kept that message from the model")
        }
        EventBody::HookRan { event, hook, verdict, .. } => {
            let (tone, did) = match verdict {
                HookVerdict::Allow => ("", "ran"),
                HookVerdict::Ask => ("warn", "asked for approval"),
                HookVerdict::Deny => ("bad", "denied this"),
                HookVerdict::Failed => ("warn", "failed"),
            };
            Note::new("shield", tone, format!("The {event} hook {did}")).about(format!("({hook})"))
        }
        EventBody::ApprovalRequested { question } => Note {
            awaits: Some(question.id.clone()),
            ..Note::new("lock", "warn", "Asked for approval of").about(asked(&question.subject))
        },
        EventBody::ConnectionRefused { host, port, reason } => Note {
            remark: reason.clone(),
            ..Note::new("globe", "bad", "Blocked a connection to").about(format!("{host}:{port}"))
        },
        EventBody::GuidanceShown { files } => {
            Note::new("book", "", "Showed the model").about(files.join(", "))
        }
        EventBody::OutputHidden { .. } => Note::new("info", "", "Hid old output to make room"),
        EventBody::Summarised { summary, .. } => {
            folding(Note::new("info", "", "Summarised the conversation to make room"), summary)
        }
        EventBody::Warning { text } => Note::new("alert", "warn", room.little(text)),
        EventBody::WorkspaceStep { text } => Note::new("box", "", room.little(text)),
        EventBody::BranchPushed { branch } => {
            Note::new("branch", "ok", "Pushed").about(&branch.name)
        }
        EventBody::EffectMade { effect, landed, .. } => made(effect, landed.as_ref(), room),
        EventBody::ArtifactTagged { artifact } => {
            Note::new("file", "", "Kept an output").about(artifact["kind"].as_str().unwrap_or(""))
        }
        EventBody::ControlTaken { by } => {
            Note::new("info", "", format!("{by} took control of the desktop"))
        }
        EventBody::ControlReturned { by, lapsed } => {
            let how = if *lapsed { "went idle, and the agent has" } else { "handed back" };
            Note::new("info", "", format!("{by} {how} the desktop"))
        }
        EventBody::RunEnded { outcome } => ended(outcome),
        EventBody::RunStarted { .. }
        | EventBody::Instructions { .. }
        | EventBody::MessageScreened { allowed: true, .. }
        | EventBody::ModelUsed { .. }
        | EventBody::ModelReplied { .. }
        | EventBody::CallRequested { .. }
        | EventBody::CallRewritten { .. }
        | EventBody::ApprovalDecided { .. }
        | EventBody::CallStarted { .. }
        | EventBody::CallFinished { .. }
        | EventBody::SubagentReported { .. }
        | EventBody::RunSuspended => return None,
    })
}

pub(super) fn decide(note: &mut Note, decision: &Decision) {
    let (tone, verdict) = if decision.allowed { ("ok", "Approved") } else { ("bad", "Denied") };
    let (by, remark) = match decision.by {
        Decider::Person if !decision.note.is_empty() => (format!(" by {}", decision.note), ""),
        Decider::Person => (String::new(), ""),
        Decider::Allowlist => (" by the allowlist".to_owned(), &*decision.note),
        Decider::Classifier => (" by auto-review".to_owned(), &*decision.note),
        Decider::Force => (" without asking".to_owned(), ""),
        Decider::Nobody => (", with nobody to ask".to_owned(), ""),
        Decider::Expiry => (", as nobody answered in time".to_owned(), ""),
    };
    (note.tone, note.awaits) = (tone, None);
    (note.text, note.remark) = (format!("{verdict}{by}:"), remark.to_owned());
}

fn asked(subject: &Subject) -> String {
    match subject {
        Subject::Command { command, .. } => one_line(command),
        Subject::Call { tool, arguments } => format!("{tool} {}", headline(arguments)),
        Subject::Connection { host, port } => format!("{host}:{port}"),
    }
}

/// Read from its stored form, in which all kinds use the same names for their text.
fn made(effect: &Effect, landed: Option<&Landed>, room: &mut Room) -> Note {
    let (fields, (service, place)) = (json!(effect), effect.destination());
    let service = wording::label(service);
    let kind = fields["type"].as_str().unwrap_or_default().replace('_', " ");
    let place =
        fields["topic"]["id"].as_str().map_or(place.to_owned(), |id| format!("{place}#{id}"));
    let texts = ["title", "body", "summary", "message", "reason"];
    let mut texts: Vec<_> =
        texts.iter().filter_map(|it| fields[it].as_str()).map(String::from).collect();
    if let Effect::Review { findings, .. } = effect {
        texts.extend(findings.iter().map(|it| format!("`{}:{}` {}", it.path, it.line, it.body)));
    }
    let note = match landed {
        Some(_) => Note::new("send", "ok", format!("Sent to {service}: {kind}")),
        None => Note::new("send", "", format!("Recorded, and not sent to {service}: {kind}")),
    };
    let text = texts.join("\n\n");
    Note {
        link: landed.and_then(|it| show::link(it.url.as_deref()?)).map(str::to_owned),
        body: (!text.trim().is_empty()).then(|| markdown(room.plenty(&text))),
        ..note.about(place)
    }
}

fn ended(outcome: &Outcome) -> Note {
    match outcome {
        Outcome::Finished { .. } => Note::new("check", "ok end", "Finished"),
        Outcome::Cancelled => Note::new("stop", "end", "Cancelled"),
        Outcome::Error(failure) => Note {
            remark: show::explained(&failure.message, failure.help.as_deref()),
            ..match failure.code {
                FailureCode::Superseded => Note::new("stop", "end", "Superseded"),
                _ => Note::new("alert", "bad end", "Failed"),
            }
        },
    }
}

#[cfg(test)]
mod tests {
    use drover_protocol::{Topic, TopicKind};

    use super::*;

    #[test]
    fn an_effect_says_where_it_went_and_links_only_to_a_page() {
        let (service, place, id) = ("github".into(), "acme/shop".into(), "7".into());
        let topic = Topic { service, kind: TopicKind::PullRequest, place, id };
        let effect = Effect::Comment { topic, body: "*Fine*".into(), reply_to: None };
        let note = |url: Option<&str>| {
            let landed = url.map(|url| Landed { url: Some(url.into()), ..Landed::default() });
            made(&effect, landed.as_ref(), &mut { Room::USUAL })
        };
        let sent = note(Some("https://example.com/7"));
        assert_eq!([sent.text, sent.subject], ["Sent to GitHub: comment", "acme/shop#7"]);
        assert_eq!(
            (sent.link.unwrap(), sent.body),
            ("https://example.com/7".into(), Some(markdown("*Fine*")))
        );
        assert_eq!(note(Some("javascript://a")).link, None);
        assert!(note(None).text.starts_with("Recorded, and not sent"));
    }
}
