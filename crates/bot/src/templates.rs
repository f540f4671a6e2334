//! The projects in `templates/`, which the binary carries.

use crate::Bot;
use crate::folder::{INSTRUCTIONS, OWN_FOLDERS, SETTINGS, parse};

include!(concat!(env!("OUT_DIR"), "/templates.rs"));

/// A folder of `templates/`.
#[derive(Clone, Copy, Debug)]
pub struct Template {
    pub name: &'static str,
    /// Each by its path in the folder, in order.
    pub files: &'static [(&'static str, &'static str)],
}

impl Template {
    /// Those that are bots.
    pub fn all() -> impl Iterator<Item = Self> {
        FOLDERS.iter().copied().filter(|it| it.own_files().next().is_some())
    }

    pub fn named(name: &str) -> Option<Self> {
        FOLDERS.iter().copied().find(|it| it.name == name)
    }

    pub fn file(self, path: &str) -> Option<&'static str> {
        self.files.iter().find(|(its, _)| *its == path).map(|(_, text)| *text)
    }

    /// Its README's heading.
    pub fn title(self) -> &'static str {
        self.paragraphs().next().map_or(self.name, |it| it.trim_start_matches('#').trim())
    }

    /// Its README's first sentence, in Markdown.
    pub fn summary(self) -> String {
        let text = self.paragraphs().nth(1).unwrap_or_default().replace('\n', " ");
        text.split_inclusive(". ").next().unwrap_or_default().trim().to_owned()
    }

    /// Absent if it has files of its own, and so needs a folder.
    pub fn bot(self) -> Option<Bot> {
        let (mut instructions, mut settings) = ("", "");
        for (path, text) in self.own_files() {
            match path {
                INSTRUCTIONS => instructions = text,
                SETTINGS => settings = text,
                _ => return None,
            }
        }
        let (name, instructions) = (self.name.to_owned(), instructions.to_owned());
        Some(Bot { name, instructions, spec: parse(settings).ok()?, ..Bot::default() })
    }

    fn paragraphs(self) -> impl Iterator<Item = &'static str> {
        self.file("README.md").into_iter().flat_map(|text| text.split("\n\n"))
    }

    fn own_files(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.files.iter().filter_map(|(path, text)| {
            Some((path.strip_prefix(OWN_FOLDERS[0])?.strip_prefix('/')?, *text))
        })
    }
}
