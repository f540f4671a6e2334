//! Takes git's diff apart by file.

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct FileDiff {
    pub path: String,
    /// What became of the file as a whole, such as "new".
    pub remarks: Vec<String>,
    pub hunks: String,
    pub added: u64,
    pub removed: u64,
}

pub(crate) fn files(diff: &str) -> Vec<FileDiff> {
    let mut files: Vec<FileDiff> = Vec::new();
    for line in diff.lines() {
        // Each line of a file's own text starts with a mark, so none can pass for this one.
        match (line.strip_prefix("diff --git "), files.last_mut()) {
            (Some(names), _) => files.push(FileDiff { path: path(names), ..FileDiff::default() }),
            (None, Some(file)) => file.take(line),
            (None, None) => {}
        }
    }
    files
}

/// From `a/NAME b/NAME`, where a name may hold spaces. A renamed file gets its name later.
fn path(names: &str) -> String {
    let second = names[names.ceil_char_boundary(names.len() / 2 + 1)..].trim_matches('"');
    second.strip_prefix("b/").unwrap_or(second).to_owned()
}

impl FileDiff {
    fn take(&mut self, line: &str) {
        if !self.hunks.is_empty() || line.starts_with("@@") {
            self.added += u64::from(line.starts_with('+'));
            self.removed += u64::from(line.starts_with('-'));
            self.hunks.extend([line, "\n"]);
        } else if let Some(path) = line.strip_prefix("rename to ") {
            path.trim_matches('"').clone_into(&mut self.path);
        } else if let Some(path) = line.strip_prefix("rename from ") {
            self.remarks.push(format!("was {path}"));
        } else if line.starts_with("new mode ") {
            self.remarks.push(line.to_owned());
        } else {
            let kinds = [("new file", "new"), ("deleted file", "deleted"), ("Binary", "binary")];
            let kind = kinds.iter().find(|(start, _)| line.starts_with(start));
            self.remarks.extend(kind.map(|(_, remark)| (*remark).to_owned()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_text_that_look_like_headers_stay_what_they_are() {
        let diff = "diff --git a/x b/é b/x b/é\nnew file mode 100644\n--- /dev/null\n+++ b/x b/é\t\n\
                    @@ -0,0 +1,2 @@\n+diff --git a/y b/y\n+++ b/y\n\
                    diff --git a/old b/newer\nrename from old\nrename to newer\n";
        let found = files(diff);
        let facts: Vec<_> =
            found.iter().map(|it| (&*it.path, it.remarks.join(","), it.added)).collect();
        assert_eq!(facts, [("x b/é", "new".to_owned(), 2), ("newer", "was old".to_owned(), 0)]);
    }
}
