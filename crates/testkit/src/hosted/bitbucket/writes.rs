//! What Bitbucket's API takes, and what it refuses.

use serde_json::{Value, json};

use super::shapes;
use crate::hosted::people::PEOPLE;
use crate::hosted::server::{Outcome, Refusal, json, missing, only, require, text};
use crate::hosted::state::{Anchor, News, Note, Pull, State, Status};

type Made = Result<(Value, Option<News>), Refusal>;

pub(super) fn write(
    state: &mut State,
    by: &str,
    method: &str,
    path: &[&str],
    body: &Value,
) -> Outcome {
    let (made, news) = match (method, path) {
        ("POST", ["pullrequests"]) => open(state, by, body)?,
        ("POST", ["commit", commit, "statuses", "build"]) => report(state, commit, body)?,
        (_, ["pullrequests", number, rest @ ..]) => {
            let pull = state.pull_named(number).ok_or_else(missing)?;
            on_pull(state, by, &pull, (method, rest), body)?
        }
        _ => return Err(missing()),
    };
    Ok((json(200, &made), news.into_iter().collect()))
}

fn on_pull(state: &mut State, by: &str, pull: &Pull, route: (&str, &[&str]), body: &Value) -> Made {
    let number = pull.number;
    let note = |state: &State, id: &str| {
        let mut notes = state.notes.iter().filter(|it| it.pull == number);
        notes.find(|it| it.id.to_string() == id).cloned().ok_or_else(missing)
    };
    Ok(match route {
        ("POST", ["comments"]) => {
            only(body, &["content", "inline", "parent"])?;
            only(&body["content"], &["raw"])?;
            let parent = body.get("parent").map(|it| note(state, &it["id"].to_string()));
            let (parent, anchor) = (parent.transpose()?.map(|it| it.id), body.get("inline"));
            let said = Note::new(number, by, text(&body["content"]["raw"], "content")?);
            let note =
                state.add_note(Note { parent, anchor: anchor.map(place).transpose()?, ..said });
            (shapes::comment(state, &note), Some(News::Noted(note.id)))
        }
        ("POST", ["comments", id, "resolve"]) => match note(state, id)? {
            Note { is_resolved: true, .. } => return Err((409, "It is already resolved.".into())),
            Note { parent: Some(_), .. } => return Err((403, "It is not a top-level one.".into())),
            Note { id, .. } => {
                state.resolve(id);
                (json!({"type": "comment_resolution"}), None)
            }
        },
        ("POST", [verdict @ ("approve" | "request-changes")]) => {
            require(body.is_null(), "it takes no body")?;
            require(pull.is_open(), "The pull request has already been merged.")?;
            let news = state.judge(number, by, *verdict == "approve");
            (json!({"type": "participant", "user": shapes::user(by)}), Some(news))
        }
        ("DELETE", ["approve"]) if pull.verdicts.get(by) == Some(&true) => {
            state.update(number, |pull| _ = pull.verdicts.remove(by));
            (Value::Null, None)
        }
        ("PUT", []) => {
            only(body, &["title", "description", "reviewers", "draft", "close_source_branch"])?;
            let title = text(&body["title"], "title")?;
            let reviewer = |it: &Value| {
                let login =
                    PEOPLE.into_iter().find(|login| shapes::user(login)["uuid"] == it["uuid"]);
                let login = login.filter(|login| *login != pull.author);
                login.map(Into::into).ok_or((400, "Malformed reviewers list".to_owned()))
            };
            let reviewers = body["reviewers"].as_array().into_iter().flatten().map(reviewer);
            let reviewers = reviewers.collect::<Result<_, _>>()?;
            // What is left out may be lost.
            state.update(number, |pull| {
                (pull.title, pull.reviewers) = (title.into(), reviewers);
                pull.body = body["description"].as_str().unwrap_or_default().into();
                pull.is_draft = body["draft"] == true;
            });
            (shapes::pull_request(state, state.pull(number)), Some(News::Edited(number)))
        }
        _ => return Err(missing()),
    })
}

/// Whether the diff has such a line is never checked.
fn place(inline: &Value) -> Result<Anchor, Refusal> {
    only(inline, &["path", "from", "to", "start_from", "start_to"])?;
    let on_old_side = inline["to"].is_null();
    let (start, end) = if on_old_side { ("start_from", "from") } else { ("start_to", "to") };
    let line = inline[end].as_u64().ok_or((400, "the line is missing".to_owned()))?;
    let path = text(&inline["path"], "path")?.into();
    Ok(Anchor { path, start_line: inline[start].as_u64(), line, on_old_side })
}

/// For a branch that has one open already, it rewrites that one.
fn open(state: &mut State, by: &str, body: &Value) -> Made {
    only(body, &["title", "description", "source", "destination", "draft"])?;
    let title = text(&body["title"], "title")?;
    let branch = text(&body["source"]["branch"]["name"], "source")?;
    require(state.heads.contains_key(branch), "source: branch not found")?;
    require(title.chars().count() <= 255, "title is too long")?;
    let pull = Pull {
        base: body["destination"]["branch"]["name"].as_str().unwrap_or("main").into(),
        body: body["description"].as_str().unwrap_or_default().into(),
        is_draft: body["draft"] == true,
        ..Pull::new(branch, by, title)
    };
    let open =
        state.pulls.iter().find(|it| it.is_open() && it.branch == branch && !it.is_from_fork);
    let (number, news): (_, fn(u64) -> News) = match open.map(|it| it.number) {
        Some(number) => {
            state.update(number, |it| (it.title, it.body) = (pull.title, pull.body));
            (number, News::Edited)
        }
        None => (state.open(pull), News::Opened),
    };
    Ok((shapes::pull_request(state, state.pull(number)), Some(news(number))))
}

fn report(state: &mut State, commit: &str, body: &Value) -> Made {
    only(body, &["key", "name", "state", "description", "url"])?;
    let commit = state.lineage(commit).ok_or_else(missing)?.remove(0);
    let passed = match text(&body["state"], "state")? {
        "INPROGRESS" => None,
        word @ ("SUCCESSFUL" | "FAILED") => Some(word == "SUCCESSFUL"),
        _ => return Err((400, "state is not a valid choice".into())),
    };
    let (key, url) = (text(&body["key"], "key")?.to_owned(), text(&body["url"], "url")?.to_owned());
    require(key.len() <= 40, "key: Ensure this value has at most 40 characters")?;
    let description = body["description"].as_str().unwrap_or_default().into();
    let status = Status::ended(&commit, None, text(&body["name"], "name")?, true, None);
    let status = state.add_status(Status { key, url, passed, description, ..status });
    Ok((shapes::status(state, &status), Some(News::Reported(status.id))))
}
