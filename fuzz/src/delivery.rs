//! The payload of each service's webhook. Reading one makes no request.

use std::sync::LazyLock;

use drover_connectors::{Connectors, Envelope, Reading, SERVICES, event_kind};

use crate::parts;
use crate::settings::config_of;

const TABLES: &str = r#"
[github]
[gitlab]
[bitbucket]
[gitea]
git_url = "https://gitea.invalid"
[slack]
[linear]
[jira]
api_url = "https://jira.invalid"
email = "drover@example.com"
[sentry]
organization = "acme"
[pagerduty]
email = "drover@example.com"
"#;

static CONNECTORS: LazyLock<Connectors> = LazyLock::new(|| {
    let connectors = Connectors::new(&config_of(TABLES.as_bytes()).expect("valid tables"));
    assert_eq!(connectors.iter().count(), SERVICES.len(), "a service has no table");
    connectors
});

pub(crate) fn delivery(input: &[u8]) {
    let [head, payload] = parts(input);
    let Some((service, event)) = head.split_once(' ') else { return };
    let Some(connector) = CONNECTORS.get(service) else { return };
    let envelope = Envelope { id: "1".into(), event: event.into(), payload: payload.into() };
    let Reading::Activity(activity) = connector.read(&envelope) else { return };
    assert!(!activity.key.is_empty() && !activity.kinds.is_empty(), "{activity:?}");
    for kind in &activity.kinds {
        assert!(event_kind(kind).is_some_and(|(its, _)| its.name == service), "{kind}");
    }
    let again = connector.read(&envelope);
    assert!(matches!(again, Reading::Activity(again) if again.key == activity.key));
}
