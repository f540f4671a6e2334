//! A page's main form, with the values that a browser would send.

use super::super::visitor::between;
use super::Visitor;
use crate::support::Reply;

#[derive(Clone)]
pub(super) struct Filled {
    action: String,
    values: Vec<(String, String)>,
}

impl Filled {
    #[track_caller]
    pub(super) fn of(html: &str) -> Self {
        let form = between(html, "<form class=\"form", "</form>");
        let (mut values, mut select) = (Vec::<(String, String)>::new(), String::new());
        for piece in form.split('<') {
            let (tag, text) = piece.split_once('>').unwrap_or_default();
            let attribute = |name: &str| {
                let (_, rest) = tag.split_once(&format!(" {name}=\"")).unwrap_or_default();
                unescaped(rest.split('"').next().unwrap())
            };
            let is_box = ["checkbox", "radio"].contains(&attribute("type").as_str());
            match tag.split_whitespace().next().unwrap_or_default() {
                "input" if is_box && !tag.contains(" checked") => {}
                "input" => values.push((attribute("name"), attribute("value"))),
                "textarea" => values.push((attribute("name"), unescaped(&text[1..]))),
                "select" => select = attribute("name"),
                "/select" => select.clear(),
                "option" if select.is_empty() => {}
                "option" if values.last().is_none_or(|(name, _)| *name != select) => {
                    values.push((select.clone(), attribute("value")));
                }
                "option" if tag.ends_with(" selected") => {
                    values.last_mut().unwrap().1 = attribute("value");
                }
                _ => {}
            }
        }
        Self { action: between(form, "action=\"", "\"").to_owned(), values }
    }

    #[track_caller]
    pub(super) fn get(&self, name: &str) -> &str {
        let found = self.values.iter().find(|(its, _)| its == name);
        &found.unwrap_or_else(|| panic!("there is no field `{name}` in {:?}", self.values)).1
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.values.iter().any(|(its, _)| its == name)
    }

    pub(super) fn with(mut self, changes: &[(&str, &str)]) -> Self {
        self.values.retain(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        self.values
            .extend(changes.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        self
    }

    pub(super) fn send(&self, visitor: &Visitor) -> Reply {
        let typed: Vec<_> = self.values.iter().map(|(_, it)| it.replace('\n', "\r\n")).collect();
        let names = self.values.iter().map(|(name, _)| name.as_str());
        visitor.send(&self.action, &names.zip(typed.iter().map(String::as_str)).collect::<Vec<_>>())
    }

    /// Presses a button that only redraws the form.
    #[track_caller]
    pub(super) fn step(self, visitor: &Visitor, changes: &[(&str, &str)]) -> Self {
        Self::of(&self.with(changes).send(visitor).html(200))
    }
}

fn unescaped(text: &str) -> String {
    let entities =
        [("&#60;", "<"), ("&#62;", ">"), ("&#34;", "\""), ("&#39;", "'"), ("&#38;", "&")];
    entities.iter().fold(text.to_owned(), |text, (entity, plain)| text.replace(entity, plain))
}
