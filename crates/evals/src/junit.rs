//! Results as JUnit XML, which CI systems show.

use std::io;
use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

pub(crate) struct Suite {
    pub name: String,
    pub cases: Vec<Case>,
}

pub(crate) struct Case {
    pub name: String,
    pub verdict: Verdict,
    /// Why it did not pass, in a line.
    pub message: String,
    pub output: String,
    pub time: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Passed,
    /// What was under test is at fault.
    Failed,
    /// Something around it is.
    Error,
    Skipped,
}

pub(crate) fn render(name: &str, suites: Vec<Suite>) -> io::Result<String> {
    let mut report = Report::new(legal(name));
    for Suite { name, cases } in suites {
        let mut suite = TestSuite::new(legal(&name));
        suite.set_time(cases.iter().map(|case| case.time).sum());
        suite.add_test_cases(cases.into_iter().map(|case| convert(case, &name)));
        report.add_test_suite(suite);
    }
    report.to_string().map_err(io::Error::other)
}

fn convert(Case { name, verdict, message, output, time }: Case, suite: &str) -> TestCase {
    let mut status = match verdict {
        Verdict::Passed => TestCaseStatus::success(),
        Verdict::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
        Verdict::Skipped => TestCaseStatus::skipped(),
    };
    status.set_message(legal(&message));
    let mut case = TestCase::new(legal(&name), status);
    case.set_classname(legal(suite)).set_time(time);
    if !output.is_empty() {
        case.set_system_out(legal(&output));
    }
    case
}

/// The library drops control characters, but not these two, which XML forbids as well.
fn legal(text: &str) -> String {
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
