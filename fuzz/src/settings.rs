//! The user's own files.

use std::fs;
use std::sync::LazyLock;

use drover_config::{Always, Config, ConfigError, Home, Layers, Settings, UserLayer, Verdict};

use crate::parts;
use crate::project::Files;

pub(crate) const MODEL_KEY: &str = "the-key-of-the-model";

pub(crate) static CONFIG: LazyLock<Config> =
    LazyLock::new(|| config_of(b"").expect("an empty file"));

pub(crate) fn config_of(text: &[u8]) -> Result<Config, ConfigError> {
    let folder = tempfile::tempdir().expect("a folder");
    let home = Home::at(folder.path());
    fs::write(home.config_file(), text).expect("room for a file");
    Config::load_with(&home, [("OPENAI_API_KEY", MODEL_KEY)].into_iter().collect())
}

pub(crate) fn config(input: &[u8]) {
    if let Err(ConfigError::Invalid { line, column, .. }) = config_of(input) {
        let breaks = input.iter().filter(|byte| b"\r\n".contains(byte)).count();
        assert!((1..=breaks + 1).contains(&line) && column > 0, "it points at {line}:{column}");
    }
}

pub(crate) fn remember(input: &[u8]) {
    let [permissions, words] = parts(input);
    let words: Vec<_> = words.lines().map(str::to_owned).collect();
    let folder = tempfile::tempdir().expect("a folder");
    let file = folder.path().join("permissions.json");
    fs::write(&file, &permissions).expect("room for a file");
    let config = Config::load_with(&Home::at(folder.path()), Default::default());
    let config = config.expect("no file is an empty one");
    let user = UserLayer { drover: folder.path().to_owned(), home: None, cursor_config: None };
    let layers = Layers { user: Some(user), ..Files::default().into_layers() };

    let Ok(before) = Settings::load(&layers, &config) else { return };
    let longer = [&words[..], &["more".to_owned()]].concat();
    let allows_more = before.permissions().command(&longer).is_allowed();
    let denied = before.permissions().denied().len();
    if before.remember(&Always::Command(words.clone())).is_err() {
        return assert_eq!(fs::read_to_string(&file).ok(), Some(permissions));
    }
    let after = Settings::load(&layers, &config).expect("the file can still be read");
    assert_ne!(after.permissions().command(&words), Verdict::Unlisted);
    assert_eq!(after.permissions().command(&longer).is_allowed(), allows_more);
    assert_eq!(after.permissions().denied().len(), denied);
}
