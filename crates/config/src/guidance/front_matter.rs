//! Front matter, read line by line: much of what people write there is not valid YAML.

pub struct FrontMatter {
    fields: Vec<Field>,
    pub body: String,
}

pub(super) struct Field {
    /// In lower case, without `-` and `_`.
    key: String,
    pub line: usize,
    /// What follows the colon.
    first: String,
    /// The lines below that belong to it.
    more: Vec<String>,
}

impl FrontMatter {
    pub(super) fn none(text: &str) -> Self {
        Self { fields: Vec::new(), body: text.trim().to_owned() }
    }

    /// `None` if it is opened and never closed.
    pub fn parse(text: &str) -> Option<Self> {
        let mut lines = text.split('\n').enumerate().skip_while(|(_, line)| line.trim().is_empty());
        let is_fence =
            |line: &str| line.starts_with("---") && line.trim_end().bytes().all(|b| b == b'-');
        let mut fields: Vec<Field> = Vec::new();
        if !lines.next().is_some_and(|(_, line)| is_fence(line.trim_start())) {
            return Some(Self::none(text));
        }
        let mut key_indent = None;
        loop {
            let (index, line) = lines.next()?;
            let indent = line.len() - line.trim_start().len();
            let at_top = indent <= key_indent.unwrap_or(indent);
            if at_top && is_fence(line.trim_start()) {
                break;
            }
            let is_key = |key: &str| {
                key.starts_with(char::is_alphabetic)
                    && key.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_'))
            };
            let pair = line.split_once(':').map(|(key, value)| (unquote(key.trim()), value));
            match (pair.filter(|(key, _)| at_top && is_key(key)), fields.last_mut()) {
                (Some((key, value)), _) => {
                    key_indent = Some(indent);
                    let (key, first) = (plain(&key), value.trim().to_owned());
                    fields.push(Field { key, line: index + 1, first, more: Vec::new() });
                }
                _ if at_top && line.trim_start().starts_with('#') => {}
                (None, Some(field)) => field.more.push(line.trim().to_owned()),
                (None, None) => {}
            }
        }
        let body = lines.map(|(_, line)| line).collect::<Vec<_>>().join("\n");
        Some(Self { fields, body: body.trim().to_owned() })
    }

    pub(super) fn get(&self, key: &str) -> Option<&Field> {
        let key = plain(key);
        self.fields
            .iter()
            .rev()
            .find(|field| field.key == key)
            .filter(|field| field.text().is_some())
    }

    /// Each key, in lower case and without `-` and `_`, with its line.
    pub fn keys(&self) -> impl Iterator<Item = (&str, usize)> {
        self.fields.iter().map(|field| (field.key.as_str(), field.line))
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key)?.text()
    }
}

impl Field {
    /// On one line; `None` if it is empty.
    pub(super) fn text(&self) -> Option<String> {
        let is_block = self.first.starts_with(['>', '|']) && self.first.len() <= 3;
        let lines = (!is_block).then_some(&self.first).into_iter().chain(&self.more);
        let joined = lines.flat_map(|line| line.split_whitespace()).collect::<Vec<_>>().join(" ");
        let empty = matches!(joined.as_str(), "null" | "~" | "[]") || joined.starts_with("# ");
        let text = if is_block { joined } else { unquote(&joined) };
        Some(text).filter(|text| !empty && !text.trim().is_empty())
    }

    /// A value that cannot hold a `#`, without any comment after it.
    pub(super) fn word(&self) -> String {
        unquote(without_comment(&self.text().unwrap_or_default()))
    }

    pub(super) fn flag(&self) -> Option<bool> {
        match self.word().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        }
    }

    /// The items of a list in any style, split at commas that are outside braces.
    pub(super) fn list(&self) -> Vec<String> {
        let lines =
            std::iter::once(&self.first).chain(&self.more).map(|line| without_comment(line));
        let lines = lines.filter(|line| !line.starts_with('#') && !line.starts_with(['>', '|']));
        let lines: Vec<_> = lines.map(|line| line.strip_prefix("- ").unwrap_or(line)).collect();
        let joined = lines.join(",");
        let joined = joined.trim_matches([',', ' ']);
        let inner = joined.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let mut depth = 0_usize;
        let items = inner.unwrap_or(joined).split(|c| {
            match c {
                '{' => depth += 1,
                '}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            c == ',' && depth == 0
        });
        let items = items.map(|item| item.trim_matches([' ', '\t', '"', '\'', '`', '“', '”']));
        items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }
}

fn plain(key: &str) -> String {
    key.to_lowercase().replace(['-', '_'], "")
}

fn without_comment(text: &str) -> &str {
    text.split(" #").next().unwrap_or(text).trim()
}

fn unquote(text: &str) -> String {
    for text in [text, without_comment(text)] {
        let within = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
        if let Some(inner) = within('"') {
            return serde_json::from_str(text).unwrap_or_else(|_| inner.to_owned());
        }
        if let Some(inner) = within('\'') {
            return inner.replace("''", "'");
        }
    }
    text.to_owned()
}
