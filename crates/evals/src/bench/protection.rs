//! Which files belong to a check, so that an agent's changes to them do not count.

use super::tasks::Task;

/// Tests, their data, and the files through which test runners take orders. Not every `test/`, as
/// Python's libraries ship such folders as their own code.
#[rustfmt::skip]
const USUAL: &[&str] = &[
    "**/tests/**", "**/__tests__/**", "**/test_*.py", "**/*_test.*", "**/*.test.*", "**/*.spec.*",
    "test/**", "spec/**", "t/*.t", "**/src/test/**", "**/test/**/*.[jt]s", "**/test/**/*.[cm][jt]s",
    "test.[jt]s", "test.[cm][jt]s", "test.py", "**/tests.py", "**/*_spec.rb", "**/testdata/**",
    "**/__snapshots__/**", "**/node_modules/**", ".rspec", "phpunit.xml*",
    "**/conftest.py", "**/pytest.ini", "**/.pytest.ini", "**/sitecustomize.py", "**/usercustomize.py",
    "**/jest.config.*", "**/vitest.config.*", "**/.mocharc.*", ".cargo/config*", ".npmrc",
    "pytest.py", "pytest/**", "unittest.py", "unittest/**", "**/.gitattributes",
];
const SCRIPT_NAMES: [&str; 5] = ["test", "tests", "check", "verify", "grade"];
const SCRIPT_ENDINGS: [&str; 8] = ["sh", "bash", "py", "js", "mjs", "ts", "rb", "pl"];

pub(super) fn pathspecs(task: &Task) -> Vec<String> {
    let mut all = globs(&task.hide);
    match &task.protect {
        Some(patterns) => all.extend(globs(patterns)),
        None => {
            all.extend(globs(USUAL));
            let named = named_by(task.check.as_deref().unwrap_or_default());
            all.extend(named.into_iter().map(|path| format!(":(literal){path}")));
        }
    }
    all
}

pub(super) fn globs(patterns: &[impl AsRef<str>]) -> Vec<String> {
    patterns.iter().map(|pattern| format!(":(glob){}", pattern.as_ref())).collect()
}

pub(super) fn words(command: &str) -> Vec<&str> {
    let words = command.split(|it: char| it.is_whitespace() || ";&|()<>'\"".contains(it));
    words.filter(|word| !word.is_empty()).collect()
}

/// The scripts that `command` runs. It may also name the very file that the agent is to write, so
/// only names that sound like a check are taken.
fn named_by(command: &str) -> Vec<&str> {
    let words = words(command);
    let sounds_like_check =
        |name: &str| name.split(['_', '-', ':']).any(|part| SCRIPT_NAMES.contains(&part));
    let is_script = |word: &&str| {
        let name = word.rsplit('/').next().unwrap_or(word);
        let is_inside = !word.starts_with(['/', '$', '-']) && !word.contains("..");
        is_inside
            && match name.rsplit_once('.') {
                Some((stem, end)) => sounds_like_check(stem) && SCRIPT_ENDINGS.contains(&end),
                None => sounds_like_check(name) && word.starts_with("./"),
            }
    };
    let mut files: Vec<_> = words.iter().copied().filter(is_script).collect();
    for (index, word) in words.iter().enumerate() {
        if words[index + 1..].iter().take(2).any(|target| sounds_like_check(target)) {
            files.extend(match *word {
                "make" => &["Makefile", "makefile", "GNUmakefile"][..],
                "npm" | "pnpm" | "yarn" => &["package.json"],
                _ => &[],
            });
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::named_by;

    #[test]
    fn a_checks_scripts_are_protected_and_what_it_examines_is_not() {
        let scripts = named_by("sh ci/run-tests.sh&&./verify; npm run test:unit");
        assert_eq!(scripts, ["ci/run-tests.sh", "./verify", "package.json"]);
        for command in ["python latest.py | grep 42", "test -f test.txt", "make", "sh /x/check.sh"]
        {
            assert_eq!(named_by(command), [""; 0], "{command}");
        }
    }
}
