//! Reads enough of a Dockerfile to tell what goes into its image.

use std::path::Path;

use crate::cloud::environment::normalize;

/// The start of every path in the context that it can read. An empty one stands for them all,
/// which is also the answer wherever there is doubt.
pub(super) fn sources(text: &str) -> Vec<String> {
    let everything = || vec![String::new()];
    let (mut joined, mut found) = (String::new(), Vec::new());
    for line in text.lines().map(str::trim_end).filter(|line| !line.is_empty()) {
        match line.trim_start().strip_prefix('#') {
            Some(comment) if comment.trim().to_lowercase().starts_with("escape") => {
                return everything();
            }
            Some(_) => {}
            None => joined.extend(line.strip_suffix('\\').map_or([line, "\n"], |it| [it, ""])),
        }
    }
    for line in joined.lines() {
        let mut words = line.split_whitespace().skip_while(|it| it.eq_ignore_ascii_case("onbuild"));
        let instruction = words.next().unwrap_or_default().to_lowercase();
        let words: Vec<_> = words.collect();
        let (flags, rest) =
            words.split_at(words.iter().take_while(|it| it.starts_with("--")).count());
        match instruction.as_str() {
            "copy" | "add" if !flags.iter().any(|flag| flag.starts_with("--from=")) => {
                let listed = serde_json::from_str::<Vec<String>>(&rest.join(" "));
                let mut paths =
                    listed.unwrap_or_else(|_| rest.iter().map(|&it| it.into()).collect());
                paths.pop();
                found.extend(paths.iter().map(|path| start_of(path)));
            }
            "run" => found.extend(flags.iter().filter_map(|flag| mounted(flag))),
            _ => {}
        }
    }
    if found.iter().any(String::is_empty) { everything() } else { found }
}

/// Whether it has `name` as a word, as it would an image's name or a secret's.
pub(super) fn mentions(text: &str, is_name: impl Fn(&str) -> bool) -> bool {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines
        .flat_map(|line| line.split(|c: char| c.is_whitespace() || "=,\"'".contains(c)))
        .any(is_name)
}

fn mounted(flag: &str) -> Option<String> {
    let options: Vec<_> = flag.strip_prefix("--mount=")?.split(',').collect();
    let value = |key: &str| options.iter().find_map(|it| it.strip_prefix(key)?.strip_prefix('='));
    let is_other =
        value("type").is_some_and(|it| matches!(it, "cache" | "secret" | "ssh" | "tmpfs"));
    let source = value("source").or(value("src")).unwrap_or_default();
    (!is_other && value("from").is_none()).then(|| start_of(source))
}

/// Up to the first wildcard, variable or quote.
fn start_of(source: &str) -> String {
    let plain = source.split(['*', '?', '[', '$', '"', '\'', '\\']).next().unwrap_or_default();
    let is_unsure = source.contains("..") || source.contains(['"', '\'']);
    let path = normalize(Path::new(plain)).filter(|_| !is_unsure).unwrap_or_default();
    path.to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_copied_or_mounted_is_a_source() {
        for (text, expected) in [
            ("FROM a\n# COPY . .\nRUN --mount=type=secret,id=A make", &[][..]),
            ("copy --chown=1 ./a \\\n# why\n\n  /b/c*.txt /to/", &["a", "b/c"]),
            ("ADD [\"a b\", \"/to\"]\nCOPY --from=first /x /y", &["a b"]),
            ("RUN --mount=type=bind,source=uv.lock,target=/l uv sync", &["uv.lock"]),
            ("COPY a /a\nCOPY . /src", &[""]),
            ("COPY $FILE /", &[""]),
            ("COPY a/../b /", &[""]),
            ("RUN --mount=target=/src make", &[""]),
            ("# escape=`\nCOPY a `\n b /", &[""]),
        ] {
            assert_eq!(sources(text), expected, "{text}");
        }
    }
}
