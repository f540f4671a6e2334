//! The files of a diff as git prints it, for forges that give it in one piece.

use crate::ChangedFile;

pub(crate) fn files(diff: &str) -> Vec<ChangedFile> {
    // A line of a hunk begins with a sign or a space, so this never splits one.
    let diff = diff.strip_prefix("diff --git ").unwrap_or_default();
    diff.split("\ndiff --git ").filter_map(file).collect()
}

fn file(text: &str) -> Option<ChangedFile> {
    let (header, hunks) = text.split_at(text.find("\n@@ ").unwrap_or(text.len()));
    let field = |name: &str| header.lines().find_map(|line| line.strip_prefix(name)).map(unquoted);
    let side = |name, prefix| Some(field(name)?.strip_prefix(prefix)?.to_owned());
    // With no other clue, the first line names the same path twice.
    let repeated = || {
        let line = header.lines().next()?;
        Some(unquoted(line.get(line.len() / 2 + 1..)?).strip_prefix("b/")?.to_owned())
    };
    let path = field("rename to ").or_else(|| field("copy to "));
    let path = path.or_else(|| side("+++ ", "b/")).or_else(|| side("--- ", "a/"));
    Some(ChangedFile {
        path: path.or_else(repeated)?,
        previous_path: field("rename from "),
        patch: Some(hunks.trim_matches('\n').to_owned()).filter(|patch| !patch.is_empty()),
    })
}

/// Git quotes an unusual name as C would, and puts a tab after one with a space.
fn unquoted(name: &str) -> String {
    let name = name.trim_end_matches('\t');
    let Some(quoted) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return name.to_owned();
    };
    let (mut bytes, mut plain) = (quoted.bytes(), Vec::new());
    while let Some(byte) = bytes.next() {
        plain.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            Some(first @ b'0'..=b'3') => {
                bytes.by_ref().take(2).fold(first & 7, |value, digit| (value << 3) | (digit & 7))
            }
            Some(letter) => match b"abtnvfr".iter().position(|it| *it == letter) {
                Some(index) => b"\x07\x08\t\n\x0b\x0c\r"[index],
                None => letter,
            },
            None => byte,
        });
    }
    String::from_utf8_lossy(&plain).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_change_gives_its_path_and_hunks() {
        let diff = "diff --git a/a b.txt b/a b.txt\n--- a/a b.txt\t\n+++ b/a b.txt\t\n\
            @@ -1 +1 @@\n--- a/x\n+diff --git a/x b/x\n\
            diff --git a/gone b/gone\ndeleted file mode 100644\n--- a/gone\n+++ /dev/null\n\
            @@ -1 +0,0 @@\n-old\n\
            diff --git a/old b/new\nsimilarity index 100%\nrename from old\nrename to new\n\
            diff --git \"a/\\303\\251\\t.png\" \"b/\\303\\251\\t.png\"\nBinary files differ\n";
        let files = files(diff);
        let read: Vec<_> = files
            .iter()
            .map(|it| (it.path.as_str(), it.previous_path.as_deref(), it.patch.as_deref()))
            .collect();
        let expected = [
            ("a b.txt", None, Some("@@ -1 +1 @@\n--- a/x\n+diff --git a/x b/x")),
            ("gone", None, Some("@@ -1 +0,0 @@\n-old")),
            ("new", Some("old"), None),
            ("é\t.png", None, None),
        ];
        assert_eq!(read, expected);
        assert_eq!(super::files(""), []);
    }
}
