//! The GitLab and Bitbucket connectors, against their stand-ins.

mod bitbucket;
mod checks;
mod effects;
mod events;
mod gitlab;

use std::ops::Deref;
use std::sync::Arc;

use drover_config::{Config, Home};
use drover_connectors::{
    Arrival, Connector, Connectors, Envelope, Forge, Identity, Needs, Reading, Refusal,
    ServiceError, Webhook, Write,
};
use drover_protocol::{Activity, Effect, Finding, Landed, Topic, TopicKind, Verdict};
use drover_testkit::conformance::Signed;
use drover_testkit::hosted::{Anchor, Hook, Hosted, Note};
use jiff::Timestamp;
use tempfile::TempDir;

const LINES: &str = "one\ntwo\nthree\n4\n5\n6\n7\n8\n9\n10\n";
const NOTES: &str = "a\nb\nc\nd\ne\nf\ng\nh\n";

/// Pull request 1, from alice's branch `fix`, puts two lines in place of line 2 of `cart.rs`. It
/// also renames `old.md` to `né w.md`, and takes out its line 1.
struct Scene {
    host: Hosted,
    opened: Hook,
    connector: Arc<dyn Connector>,
}

impl Deref for Scene {
    type Target = Hosted;

    fn deref(&self) -> &Hosted {
        &self.host
    }
}

impl Scene {
    fn both() -> [Self; 2] {
        [Self::gitlab(), Self::bitbucket()]
    }

    fn gitlab() -> Self {
        Self::on(Hosted::gitlab("acme/retail/shop", &[("cart.rs", LINES), ("old.md", NOTES)]))
    }

    fn bitbucket() -> Self {
        Self::on(Hosted::bitbucket("acme/shop", &[("cart.rs", LINES), ("old.md", NOTES)]))
    }

    fn on(host: Hosted) -> Self {
        let cart = LINES.replace("two", "2\n2b");
        host.push("fix", "alice", &[("cart.rs", &cart), ("old.md", ""), ("né w.md", &NOTES[2..])]);
        let opened = host.open_pr("fix", "alice", "Fix the cart");
        let connector = connector(&host, "", Hosted::TOKEN, Hosted::WEBHOOK_SECRET);
        Self { host, opened, connector }
    }

    /// `settings` goes on from the service's table.
    fn reconnect(&mut self, settings: &str, token: &str, secret: &str) {
        self.connector = connector(&self.host, settings, token, secret);
    }

    fn forge(&self) -> &dyn Forge {
        self.connector.forge().unwrap()
    }

    fn receive(&self, Signed { headers, body }: Signed) -> Result<Envelope, Refusal> {
        let headers = headers.iter().map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap()));
        match self.connector.receive(Webhook { headers: &headers.collect(), body: &body.into() })? {
            Arrival::Delivery(envelope) => Ok(envelope),
            Arrival::Handshake(text) => panic!("{text}"),
        }
    }

    /// The error is why it is ignored.
    fn read(&self, hook: &Hook) -> Result<Activity, String> {
        match self.connector.read(&self.receive(hook.signed()).unwrap()) {
            Reading::Activity(activity) => Ok(*activity),
            Reading::Ignored(why) => Err(why),
            Reading::Press(press) => panic!("{press:?}"),
        }
    }

    async fn complete(&self, hook: &Hook) -> Activity {
        let mut activity = self.read(hook).unwrap();
        self.connector.complete(&mut activity, Needs { paths: true }).await.unwrap();
        activity
    }

    /// What it is news of in the end, without the service's name. Empty if of nothing.
    async fn kind(&self, hook: &Hook) -> String {
        if self.read(hook).is_err() {
            return String::new();
        }
        self.complete(hook).await.kinds.join(" ").replace(&format!("{}.", self.service()), "")
    }

    async fn perform(&self, effect: &Effect, tag: &str) -> Result<Landed, ServiceError> {
        self.connector.perform(write(effect, tag, &Identity::Server)).await
    }

    async fn find(&self, effect: &Effect, tag: &str) -> Option<Landed> {
        self.connector.find(write(effect, tag, &Identity::Server)).await.unwrap()
    }

    fn topic(&self) -> Topic {
        let (service, place) = (self.service().into(), self.repo());
        Topic { service, kind: TopicKind::PullRequest, place, id: "1".into() }
    }

    fn say(&self, body: &str, reply_to: Option<&str>) -> Effect {
        Effect::Comment {
            topic: self.topic(),
            body: body.into(),
            reply_to: reply_to.map(Into::into),
        }
    }

    fn review(&self, verdict: Verdict, anchors: &[Anchor]) -> Effect {
        let finding = |(index, it): (usize, &Anchor)| Finding {
            path: it.path.clone(),
            start_line: it.start_line,
            line: it.line,
            on_old_side: it.on_old_side,
            body: format!("Finding {index}"),
            fingerprint: format!("print (of) {index}"),
        };
        let (commit, findings) =
            (self.head("fix").unwrap(), anchors.iter().enumerate().map(finding));
        let (body, findings) = ("A look.".into(), findings.collect());
        Effect::Review { topic: self.topic(), commit, verdict, body, findings }
    }

    fn proposal(&self, head: &str, body: &str) -> Effect {
        Effect::OpenPullRequest {
            service: self.service().into(),
            repo: self.repo(),
            head: head.into(),
            base: None,
            title: "Tidy".into(),
            body: body.into(),
            draft: true,
        }
    }

    fn request(&self, method: &str, path: &str, body: serde_json::Value) -> Effect {
        let (service, place) = (self.service().into(), self.repo());
        Effect::Request { service, place, method: method.into(), path: path.into(), body }
    }

    fn comment_inline(&self, by: &str, body: &str) -> Hook {
        self.write(Note { anchor: Some(at("cart.rs", 2)), ..Note::new(1, by, body) })
    }

    fn last_note(&self) -> Note {
        self.notes().pop().unwrap()
    }

    fn last_echo(&self) -> Hook {
        self.echoes().pop().unwrap()
    }
}

fn connector(host: &Hosted, settings: &str, token: &str, secret: &str) -> Arc<dyn Connector> {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("config.toml"), host.settings() + settings).unwrap();
    let variables = [(Hosted::VARIABLES[0].0, token), (Hosted::VARIABLES[1].0, secret)];
    let config = Config::load_with(&Home::at(folder.path()), variables.into_iter().collect());
    Arc::clone(Connectors::new(&config.unwrap()).get(host.service()).unwrap())
}

fn write<'a>(effect: &'a Effect, tag: &'a str, identity: &'a Identity) -> Write<'a> {
    Write { effect, tag, identity, since: Timestamp::now() }
}

fn at(path: &str, line: u64) -> Anchor {
    Anchor { path: path.into(), line, ..Anchor::default() }
}
