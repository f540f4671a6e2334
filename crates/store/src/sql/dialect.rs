//! Where the two databases need different words.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
}

impl Dialect {
    pub(crate) fn pick<T>(self, sqlite: T, postgres: T) -> T {
        match self {
            Self::Sqlite => sqlite,
            Self::Postgres => postgres,
        }
    }

    /// A migration as this database takes it.
    ///
    /// The lines after `-- SQLite only` or `-- PostgreSQL only` are for that one, up to `-- Both`.
    /// Text is compared byte by byte on both, whatever the server's locale.
    pub(crate) fn migration(self, file: &str) -> String {
        let (mut script, mut only) = (String::new(), None);
        for line in file.lines() {
            match line.trim() {
                "-- SQLite only" => only = Some(Self::Sqlite),
                "-- PostgreSQL only" => only = Some(Self::Postgres),
                "-- Both" => only = None,
                _ if only.is_some_and(|only| only != self) => {}
                _ => {
                    for piece in line.split_inclusive([' ', ',', ';', ')']) {
                        match piece.strip_prefix("TEXT").filter(|end| end.len() <= 1) {
                            Some(end) => {
                                script.extend([self.pick("TEXT", "TEXT COLLATE \"C\""), end])
                            }
                            None => script.push_str(piece),
                        }
                    }
                    script.push('\n');
                }
            }
        }
        script
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_database_gets_its_own_lines_and_the_shared_ones() {
        let file = "a TEXT, CONTEXT TEXT[]\n-- SQLite only\nb TEXT\n-- PostgreSQL only\nc\n-- Both\nd TEXT;";
        assert_eq!(Dialect::Sqlite.migration(file), "a TEXT, CONTEXT TEXT[]\nb TEXT\nd TEXT;\n");
        assert_eq!(
            Dialect::Postgres.migration(file),
            "a TEXT COLLATE \"C\", CONTEXT TEXT[]\nc\nd TEXT COLLATE \"C\";\n"
        );
    }
}
