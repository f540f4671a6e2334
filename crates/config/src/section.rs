//! Reads a TOML table key by key, so that each error has a place and each stray key a warning.

use serde::de::{DeserializeOwned, IntoDeserializer};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::{Fault, most_similar};
use crate::source::Source;
use crate::{ConfigError, Layer, Origin, check_toml_depth};

pub(crate) struct Section<'a> {
    source: &'a Source,
    /// Its dotted name; empty for the whole file.
    path: String,
    offset: usize,
    table: DeTable<'a>,
    known: Vec<&'static str>,
}

impl<'a> Section<'a> {
    pub(crate) fn parse(source: &'a Source) -> Result<Self, ConfigError> {
        check_toml_depth(&source.text).map_err(|error| {
            source.error(error.offset, Fault::new(error.to_string(), "Flatten that setting."))
        })?;
        let table = DeTable::parse(&source.text).map_err(|error| {
            let fault = Fault::new(
                format!("not valid TOML: {}", error.message()),
                "Correct that line. A setting looks like `name = \"text\"`, with straight quotes, \
                 and appears once in its table.",
            );
            source.error(error.span().map_or(0, |span| span.start), fault)
        })?;
        let table = table.into_inner();
        Ok(Self { source, path: String::new(), offset: 0, table, known: Vec::new() })
    }

    /// The value of `key`. `expected` describes its type, as in "true or false".
    pub(crate) fn take<T: DeserializeOwned>(
        &mut self,
        key: &'static str,
        expected: &str,
    ) -> Result<Option<T>, ConfigError> {
        self.take_checked(key, expected, Ok)
    }

    pub(crate) fn take_checked<T: DeserializeOwned, U>(
        &mut self,
        key: &'static str,
        expected: &str,
        check: impl FnOnce(T) -> Result<U, Fault>,
    ) -> Result<Option<U>, ConfigError> {
        let Some(value) = self.remove(key) else { return Ok(None) };
        let offset = value.span().start;
        // The parser's own message is not used: it would quote the value.
        let parsed = T::deserialize(value.into_deserializer()).map_err(|_| wrong_value(expected));
        let checked = parsed.and_then(check);
        checked.map(Some).map_err(|fault| self.error_at(offset, &self.path_of(key), fault))
    }

    pub(crate) fn take_table(&mut self, key: &'static str) -> Result<Option<Self>, ConfigError> {
        self.remove(key).map(|value| self.child(key, value)).transpose()
    }

    /// The tables `[key.NAME]`, each with its name.
    pub(crate) fn take_named_tables(
        &mut self,
        key: &'static str,
    ) -> Result<Vec<(String, Self)>, ConfigError> {
        let Some(mut parent) = self.take_table(key)? else { return Ok(Vec::new()) };
        let entries = std::mem::take(&mut parent.table).into_iter().map(|(name, value)| {
            let name = name.into_inner().into_owned();
            parent.child(&name, value).map(|section| (name, section))
        });
        entries.collect()
    }

    /// Where `key` is written. Ask before taking it.
    pub(crate) fn origin(&self, key: &str) -> Origin {
        let offset = self.table.get(key).map_or(self.offset, |value| value.span().start);
        let (file, line) = (self.source.file.clone(), self.source.line(offset));
        Origin { layer: Layer::User, file, line, key: self.path_of(key), text: String::new() }
    }

    /// An error about the table as a whole.
    pub(crate) fn error(&self, fault: Fault) -> ConfigError {
        self.error_at(self.offset, &self.path, fault)
    }

    /// An error about the name of a table below `[key]`, which is not repeated: it may hold a key.
    pub(crate) fn name_error(&self, key: &str, fault: Fault) -> ConfigError {
        let cause = format!("has a table whose name {}", fault.cause);
        self.error_at(self.offset, key, Fault { cause, ..fault })
    }

    /// The error for a key that has to be there, naming any key that looks like a slip for it.
    pub(crate) fn missing(&self, key: &str, example: &str) -> ConfigError {
        let fix = match most_similar(key, self.table.keys().map(|key| key.get_ref().as_ref())) {
            Some(slip) => format!("Did you mean `{key}` where it says `{slip}`?"),
            None => format!("Add `{key} = {example}` to it."),
        };
        self.error(Fault::new(format!("has no `{key}`"), fix))
    }

    /// Warns of every key that nothing took.
    pub(crate) fn finish(self, warnings: &mut Vec<String>) {
        for key in self.table.keys() {
            let (line, column) = self.source.locate(key.span().start);
            let hint = match most_similar(key.get_ref(), self.known.iter().copied()) {
                Some(similar) => format!("; did you mean `{similar}`?"),
                None if key.get_ref() == "model" => "; move it above the first table".to_owned(),
                None => String::new(),
            };
            let (file, path) = (self.source.file.display(), self.path_of(key.get_ref()));
            warnings.push(format!("{file}:{line}:{column}: unknown key `{path}` is ignored{hint}"));
        }
    }

    fn remove(&mut self, key: &'static str) -> Option<Spanned<DeValue<'a>>> {
        self.known.push(key);
        self.table.remove(key)
    }

    fn child(&self, key: &str, value: Spanned<DeValue<'a>>) -> Result<Self, ConfigError> {
        let (offset, path) = (value.span().start, self.path_of(key));
        let DeValue::Table(table) = value.into_inner() else {
            let fix = format!("Put its settings under a line `[{path}]`.");
            return Err(self.error_at(offset, &path, Fault::new("must be a table", fix)));
        };
        Ok(Self { source: self.source, path, offset, table, known: Vec::new() })
    }

    fn path_of(&self, key: &str) -> String {
        let bare = key.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
        let key = if bare && !key.is_empty() { key.to_owned() } else { format!("{key:?}") };
        if self.path.is_empty() { key } else { format!("{}.{key}", self.path) }
    }

    fn error_at(&self, offset: usize, path: &str, fault: Fault) -> ConfigError {
        self.source.error(offset, Fault { cause: format!("`{path}` {}", fault.cause), ..fault })
    }
}

pub(crate) fn wrong_value(expected: &str) -> Fault {
    Fault::new("has a value that cannot be used", format!("Set it to {expected}."))
}
