//! An automation's form. Its fields are named as the API names them, such as `triggers[0].on`, so
//! that each problem of a refused save finds its field.

mod fields;
mod merge;
mod values;
mod view;

pub(super) use self::merge::merge;
pub(super) use self::values::{OTHER, fill, keep_order, mark, read, take_step};
pub(in crate::dashboard) use self::view::next_times;
pub(super) use self::view::{Control, Editor, event_name};

/// An automation as JSON: `name`, `instructions` and the keys of agent.toml.
pub(super) type Definition = serde_json::Map<String, serde_json::Value>;

pub(super) fn definition_of(bot: &drover_bot::Bot) -> Definition {
    let mut definition = bot.fields();
    definition.insert("name".to_owned(), bot.name.as_str().into());
    definition.insert("instructions".to_owned(), bot.instructions.as_str().into());
    definition
}
