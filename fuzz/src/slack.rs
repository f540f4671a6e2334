//! What a bot's Markdown becomes in Slack.

#[path = "../../crates/connectors/src/slack/mrkdwn.rs"]
mod mrkdwn;

pub(crate) fn slack(input: &[u8]) {
    let posted = mrkdwn::from_markdown(&String::from_utf8_lossy(input));
    for opened in posted.split('<').skip(1) {
        let is_link = ["https://", "http://", "mailto:"].iter().any(|it| opened.starts_with(it));
        assert!(is_link && opened.contains('>'), "it may mention somebody: {posted:?}");
    }
}
