//! What holds of every pattern in a policy, and not only of the examples beside this.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::Path;

use drover_config::{HostPattern, Permissions};
use proptest::prelude::*;
use serde_json::json;

use crate::project::Project;

/// Few, so that a pattern and a command often meet.
const WORDS: &[&str] = &["git", "push", "-f", "--all", "a/b", "..", "a/../b", "x y", "", ":"];

fn listing(allow: &[String], deny: &[String]) -> Permissions {
    let file = json!({"permissions": {"allow": allow, "deny": deny}}).to_string();
    Project::new(&[("repo/.cursor/cli.json", &file)]).trusted().permissions().clone()
}

fn command_pattern() -> impl Strategy<Value = String> {
    r"(git|\*|g\?t|a/\*)([ :](push|-f|\*|a/|p\*|'x y')){0,2}".prop_map(|it| format!("Shell({it})"))
}

fn commands() -> impl Strategy<Value = Vec<Vec<&'static str>>> {
    let arguments = prop::collection::vec(prop::sample::select(WORDS), 0..4);
    let command = (prop::sample::select(&["git", "a/b"][..]), arguments);
    prop::collection::vec(command.prop_map(|(first, rest)| [vec![first], rest].concat()), 40)
}

/// By trying every way, which the product has no time for.
fn covers(pattern: &[u8], text: &[u8]) -> bool {
    match (pattern, text) {
        ([], _) => text.is_empty(),
        ([b'*', rest @ ..], _) => (0..=text.len()).any(|from| covers(rest, &text[from..])),
        ([one, rest @ ..], [first, text @ ..]) => {
            (*one == b'?' || one == first) && covers(rest, text)
        }
        _ => false,
    }
}

proptest! {
    // Most cases write a project to disk, and try it on dozens of inputs.
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn what_an_entry_would_allow_it_denies(entry in command_pattern(), commands in commands()) {
        let entries = [entry];
        let (allowing, denying) = (listing(&entries, &[]), listing(&[], &entries));
        for command in commands.iter().filter(|it| allowing.command(it).is_allowed()) {
            prop_assert!(denying.command(command).is_denied(), "{:?}", command);
        }
    }

    #[test]
    fn no_allow_entry_lifts_a_denial(
        allow in prop::collection::vec(command_pattern(), 1..4),
        deny in prop::collection::vec(command_pattern(), 1..3),
        commands in commands(),
    ) {
        let (alone, both) = (listing(&[], &deny), listing(&allow, &deny));
        for command in &commands {
            prop_assert_eq!(both.command(command).is_denied(), alone.command(command).is_denied());
        }
    }

    #[test]
    fn a_denied_command_stays_denied_by_any_path_and_with_more_arguments(
        entry in command_pattern(),
        commands in commands(),
    ) {
        let permissions = listing(&[], &[entry]);
        for command in commands.iter().filter(|it| permissions.command(it).is_denied()) {
            let longer = [&command[..], &["more"]].concat();
            prop_assert!(permissions.command(&longer).is_denied(), "{:?}", longer);
            if command[0] == "git" {
                let by_path = [&["/usr/bin/git"], &command[1..]].concat();
                prop_assert!(permissions.command(&by_path).is_denied(), "{:?}", by_path);
            }
        }
    }

    #[test]
    fn wildcards_match_as_a_search_of_every_way_does(
        pattern in r"[ab*?]{1,7}",
        names in prop::collection::vec("[ab]{1,8}", 40),
    ) {
        let permissions = listing(&[format!("Mcp(docs:{pattern})")], &[]);
        for name in &names {
            let expected = covers(pattern.as_bytes(), name.as_bytes());
            prop_assert_eq!(permissions.mcp("docs", name).is_allowed(), expected, "{}", name);
        }
    }

    #[test]
    fn a_denied_path_stays_denied_however_it_is_spelt_and_with_all_below_it(
        pattern in r"(a|b|\*|\*\*|\{a,b\})(/(a|b|\*|\*\*|\?)){0,2}",
        paths in prop::collection::vec("[ab](/[ab]){0,3}", 20),
    ) {
        let permissions = listing(&[], &[format!("Read({pattern})")]);
        let is_denied = |path: &str| permissions.read(Path::new(path)).is_denied();
        for path in &paths {
            for spelling in [format!("./{path}/"), format!("c/../{path}"), path.replace('/', "//")] {
                prop_assert_eq!(is_denied(&spelling), is_denied(path), "{}", spelling);
            }
            let below = format!("{path}/c");
            prop_assert!(!is_denied(path) || is_denied(&below), "{}", below);
        }
    }

    #[test]
    fn a_domain_covers_whole_labels_at_its_end_and_no_others(
        domain in "[ab]{1,2}\\.test",
        hosts in prop::collection::vec("[ab]{1,3}(\\.[ab]{1,2}){0,2}\\.test(\\.a)?", 40),
    ) {
        let pattern: HostPattern = format!("*.{domain}").parse().unwrap();
        for host in &hosts {
            let expected = format!(".{host}").ends_with(&format!(".{domain}"));
            for spelling in [host.clone(), host.to_uppercase(), format!("{host}.")] {
                prop_assert_eq!(pattern.matches(&spelling, 443), expected, "{}", spelling);
            }
        }
    }

    #[test]
    fn a_range_covers_an_address_in_each_of_its_forms(base: u32, bits in 0..=32u32, flip in 0..32u32) {
        let pattern: HostPattern = format!("{}/{bits}", Ipv4Addr::from(base)).parse().unwrap();
        let address = Ipv4Addr::from(base ^ (1 << flip));
        let mapped: Ipv6Addr = address.to_ipv6_mapped();
        for form in [address.to_string(), format!("[{mapped}]"), address.to_bits().to_string()] {
            prop_assert_eq!(pattern.matches(&form, 80), flip < 32 - bits, "{}", form);
        }
    }
}
