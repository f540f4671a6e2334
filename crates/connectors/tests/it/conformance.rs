//! What every connector must do, each against its service's stand-in.

use std::sync::Arc;
use std::time::Duration;

use drover_config::{Config, Home};
use drover_connectors::{
    Arrival, Connector, Connectors, Envelope, Identity, Needs, Reading, Refusal, SERVICES, Service,
    ServiceError, ServiceKind, Webhook, Write,
};
use drover_protocol::{Activity, Effect, Finding, Landed, Standing, Verdict};
use drover_testkit::conformance::{self, CHANGED_FILE, Fault, Gateway, Signed, Subject};
use jiff::Timestamp;
use serde_json::{Value, json};

const EXPIRED: &str = "a-token-that-has-expired";

struct Trial {
    service: &'static Service,
    subject: Box<dyn Subject>,
    gateway: Gateway,
    connector: Arc<dyn Connector>,
    since: Timestamp,
}

/// Each service has a thread of its name, so that a failure says whose it is.
fn with_each(case: impl AsyncFn(Trial) + Sync) {
    std::thread::scope(|scope| {
        for service in SERVICES {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let case = &case;
            let work = move || runtime.unwrap().block_on(case(Trial::start(service)));
            std::thread::Builder::new()
                .name(service.name.into())
                .spawn_scoped(scope, work)
                .unwrap();
        }
    });
}

fn connect(service: &str, settings: &str, variables: [(&str, &str); 2]) -> Arc<dyn Connector> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("config.toml"), settings).unwrap();
    let config = Config::load_with(&Home::at(folder.path()), variables.into_iter().collect());
    Arc::clone(Connectors::new(&config.unwrap()).get(service).unwrap())
}

fn receive(
    connector: &dyn Connector,
    Signed { headers, body }: &Signed,
) -> Result<Envelope, Refusal> {
    let headers = headers.iter().map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap()));
    match connector.receive(Webhook { headers: &headers.collect(), body: &body.clone().into() })? {
        Arrival::Delivery(envelope) => Ok(envelope),
        handshake => panic!("{handshake:?}"),
    }
}

impl Trial {
    fn start(service: &'static Service) -> Self {
        let subject = conformance::subject(service.name).expect("every service is enrolled");
        let gateway = Gateway::start(&subject.api_url());
        let variables = [subject.token(), subject.secret()];
        let connector = connect(service.name, &subject.settings(&gateway.url()), variables);
        Self { service, subject, gateway, connector, since: Timestamp::now() }
    }

    /// As after a restart.
    fn reconnect(&mut self, token: &str, secret: &str) {
        let variables = [(self.subject.token().0, token), (self.subject.secret().0, secret)];
        let settings = self.subject.settings(&self.gateway.url());
        self.connector = connect(self.service.name, &settings, variables);
    }

    fn restart(&mut self) {
        self.reconnect(self.subject.token().1, self.subject.secret().1);
    }

    /// The error is why it is ignored.
    fn read(&self, envelope: &Envelope) -> Result<Activity, String> {
        match self.connector.read(envelope) {
            Reading::Activity(activity) => Ok(*activity),
            Reading::Ignored(why) => Err(why),
            press => panic!("{press:?}"),
        }
    }

    fn activity(&self, hook: &Signed) -> Result<Activity, String> {
        self.read(&receive(&*self.connector, hook).unwrap())
    }

    async fn completed(&self, mut activity: Activity) -> Result<Activity, ServiceError> {
        self.connector.complete(&mut activity, Needs::default()).await.map(|()| activity)
    }

    async fn news(&self) -> Activity {
        self.completed(self.activity(&self.subject.news()).unwrap()).await.unwrap()
    }

    fn write<'a>(&self, effect: &'a Effect, tag: &'a str) -> Write<'a> {
        Write { effect, tag, identity: &Identity::Server, since: self.since }
    }

    async fn perform(&self, effect: &Effect, tag: &str) -> Result<Landed, ServiceError> {
        self.connector.perform(self.write(effect, tag)).await
    }

    async fn find(&self, effect: &Effect, tag: &str) -> Result<Option<Landed>, ServiceError> {
        self.connector.find(self.write(effect, tag)).await
    }

    fn times_said(&self, words: &str) -> usize {
        self.subject.texts().iter().map(|text| text.matches(words).count()).sum()
    }

    /// Drops a write at its request number `spared`. False if it makes no more than that.
    async fn cut_off(&self, effect: &Effect, tag: &str, spared: usize, fault: Fault) -> bool {
        let reached = self.gateway.spoil("", spared, fault);
        let is_reached = async {
            while !reached.wait(Duration::ZERO) {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        let was_cut = tokio::select! {
            landed = self.perform(effect, tag) => landed.map(|_| false).unwrap(),
            () = is_reached => true,
        };
        self.gateway.mend();
        was_cut
    }
}

fn comment(news: &Activity, body: &str) -> Effect {
    Effect::Comment { topic: news.topic.clone().unwrap(), body: body.into(), reply_to: None }
}

/// It says `word` three times.
fn review(news: &Activity, word: &str) -> Effect {
    let finding = |line| Finding {
        path: CHANGED_FILE.into(),
        start_line: None,
        line,
        on_old_side: false,
        body: format!("{word} on line {line}"),
        fingerprint: format!("{}-{line}", word.to_lowercase()),
    };
    Effect::Review {
        topic: news.topic.clone().unwrap(),
        commit: news.pull_request.as_ref().unwrap().head_commit.clone(),
        verdict: Verdict::Comment,
        body: format!("{word} in all"),
        findings: vec![finding(1), finding(2)],
    }
}

#[test]
fn a_webhook_that_the_secret_does_not_vouch_for_is_refused() {
    with_each(async |mut it| {
        let hook = it.subject.news();
        let is_refused = |it: &Trial, hook: &Signed| {
            matches!(receive(&*it.connector, hook), Err(Refusal::BadSignature(_)))
        };
        assert!(!is_refused(&it, &hook));
        assert!(is_refused(&it, &Signed { headers: Vec::new(), ..hook.clone() }));
        let changed = Signed { body: [&hook.body[..], b" "].concat(), ..hook.clone() };
        assert_eq!(is_refused(&it, &changed), it.subject.signs_bodies());
        for secret in ["another-secret-than-the-services", ""] {
            it.reconnect(it.subject.token().1, secret);
            assert!(is_refused(&it, &hook), "{secret:?}");
        }
        assert_eq!(it.gateway.requests(), 0);
    });
}

#[test]
fn a_redelivery_is_the_same_news_and_other_news_is_not() {
    with_each(async |mut it| {
        let (first, second) = (it.subject.news(), it.subject.news());
        let envelope = receive(&*it.connector, &first).unwrap();
        let key = it.completed(it.read(&envelope).unwrap()).await.unwrap().key;
        it.restart();
        assert_eq!(receive(&*it.connector, &first).unwrap(), envelope);
        assert_eq!(it.completed(it.read(&envelope).unwrap()).await.unwrap().key, key);
        assert_ne!(receive(&*it.connector, &second).unwrap().id, envelope.id);
        assert_ne!(it.activity(&second).unwrap().key, key);
        assert!(key.starts_with(it.service.name), "{key}");
    });
}

#[test]
fn its_own_echo_is_known() {
    with_each(async |mut it| {
        let news = it.news().await;
        assert_ne!(news.actor.as_ref().map(|it| it.standing), Some(Standing::Ourselves));
        it.perform(&comment(&news, "An answer"), "fx-1").await.unwrap();
        it.restart();
        // No webhook, or one that is ignored, can start no loop either.
        if let Some(Ok(echo)) = it.subject.echo().map(|echo| it.activity(&echo)) {
            let echo = it.completed(echo).await.unwrap();
            assert_eq!(echo.actor.unwrap().standing, Standing::Ourselves);
        }
    });
}

#[test]
fn late_news_joins_its_topic_and_turns_nothing_back() {
    with_each(async |it| {
        let [early, late] = [(); 2].map(|()| it.activity(&it.subject.news()).unwrap());
        let (late, early) = (it.completed(late).await.unwrap(), it.completed(early).await.unwrap());
        assert!(early.topic.is_some() && early.topic == late.topic);
        let seen = it.connector.background(&late, None).await.unwrap().seen;
        assert_eq!(it.connector.background(&early, seen.as_deref()).await.unwrap().seen, seen);

        if it.service.kind == ServiceKind::Forge {
            let [early, late] = [(); 2].map(|()| it.activity(&it.subject.push().unwrap()).unwrap());
            assert_ne!(early.key, late.key);
            let (late, early) =
                (it.completed(late).await.unwrap(), it.completed(early).await.unwrap());
            assert_eq!(early.pull_request.unwrap().head_commit, late.commit.unwrap());
        }
    });
}

#[test]
fn a_write_is_found_on_whichever_page_it_is() {
    with_each(async |mut it| {
        let effect = comment(&it.news().await, "In the middle");
        it.subject.crowd();
        let landed = it.perform(&effect, "fx-1").await.unwrap();
        it.subject.crowd();
        it.restart();
        assert_eq!(it.find(&effect, "fx-1").await.unwrap().unwrap().id, landed.id);
        assert_eq!(it.find(&effect, "fx-2").await.unwrap(), None);
    });
}

#[test]
fn a_rate_limit_is_a_wait_of_the_length_that_was_asked_for() {
    with_each(async |mut it| {
        let effect = comment(&it.news().await, "Patience");
        it.gateway.spoil("Patience", 0, Fault::Limited(40));
        let refusal = it.perform(&effect, "fx-1").await.unwrap_err();
        let ServiceError::Unavailable { retry_after, .. } = refusal else { panic!("{refusal:?}") };
        assert_eq!((retry_after, it.times_said("Patience")), (Some(Duration::from_secs(40)), 0));
        it.restart();
        it.perform(&effect, "fx-1").await.unwrap();
        assert_eq!(it.times_said("Patience"), 1);
    });
}

#[test]
fn an_expired_token_is_said_to_be_so_and_costs_no_delivery() {
    with_each(async |mut it| {
        let effect = comment(&it.news().await, "Unsent");
        assert_ne!(it.connector.check().await.unwrap(), "");
        it.reconnect(EXPIRED, it.subject.secret().1);
        let refusals = [
            it.connector.check().await.unwrap_err(),
            it.perform(&effect, "fx-1").await.unwrap_err(),
        ];
        for refusal in refusals {
            assert!(
                refusal.help().is_some() && !format!("{refusal:?}").contains(EXPIRED),
                "{refusal:?}"
            );
        }
        assert_eq!(it.times_said("Unsent"), 0);
        let waits = it.completed(it.activity(&it.subject.news()).unwrap()).await;
        assert!(matches!(waits, Err(ServiceError::Unavailable { .. })), "{waits:?}");
    });
}

#[test]
fn a_write_that_is_cut_off_at_any_of_its_requests_lands_once() {
    type Make = fn(&Activity, &str) -> Effect;
    with_each(async |mut it| {
        let news = it.news().await;
        let reviews = it.service.tools.contains(&"review_pr").then_some((review as Make, 3));
        for (make, times) in [(comment as Make, 1)].into_iter().chain(reviews) {
            for step in 0.. {
                let fault = [Fault::StuckBefore, Fault::StuckAfter][step % 2];
                let (word, tag) = (format!("Word{times}x{step}x"), format!("fx-{times}-{step}"));
                let effect = make(&news, &word);
                it.restart();
                let was_cut = it.cut_off(&effect, &tag, step / 2, fault).await;
                it.restart();
                if it.find(&effect, &tag).await.unwrap().is_none() {
                    assert!(was_cut, "a write that landed was not found");
                    it.perform(&effect, &tag).await.unwrap();
                }
                assert_eq!(it.times_said(&word), times, "{fault:?} request {}", step / 2);
                if !was_cut {
                    assert!(step >= 2);
                    break;
                }
            }
        }
    });
}

#[test]
fn a_payload_may_gain_fields_and_lose_them() {
    with_each(async |it| {
        for hook in [it.subject.news()].into_iter().chain(it.subject.push()) {
            let envelope = receive(&*it.connector, &hook).unwrap();
            let payload: Value = serde_json::from_slice(&envelope.payload).unwrap();
            let read = |payload: &Value| {
                it.read(&Envelope { payload: payload.to_string().into(), ..envelope.clone() })
            };
            let usual = read(&payload).unwrap();
            for pointer in pointers(&payload, "") {
                let changed = |change: &dyn Fn(&mut Value)| {
                    let mut payload = payload.clone();
                    change(payload.pointer_mut(&pointer).unwrap());
                    read(&payload)
                };
                let Some(fields) = payload.pointer(&pointer).unwrap().as_object() else { continue };
                let grown = changed(&|object| object["added_later"] = json!({"list": [1, null]}));
                let grown = grown.map(|it| (it.kinds, it.topic, it.text, it.actor));
                let Activity { kinds, topic, text, actor, .. } = usual.clone();
                assert_eq!(grown, Ok((kinds, topic, text, actor)), "{pointer}");
                for key in fields.keys() {
                    let removed =
                        changed(&|object| _ = object.as_object_mut().unwrap().remove(key));
                    for read in [removed, changed(&|object| object[key] = Value::Null)] {
                        assert!(is_sound(read, &usual), "{pointer}/{key}");
                    }
                }
            }
        }
    });
}

/// What is left of a payload is ignored with a reason, or is news of no other topic than its own.
/// A message that is in no thread begins one.
fn is_sound(read: Result<Activity, String>, usual: &Activity) -> bool {
    let Activity { key, topic, message_id, .. } = match read {
        Ok(activity) => activity,
        Err(why) => return !why.is_empty(),
    };
    let own = [usual.topic.as_ref().map(|it| it.id.clone()), message_id];
    !key.is_empty() && topic.is_none_or(|it| own.contains(&Some(it.id)))
}

fn pointers(value: &Value, own: &str) -> Vec<String> {
    let inside: Vec<_> = match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, it)| (key.replace('/', "~1"), it)).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, it)| (at.to_string(), it)).collect()
        }
        _ => return Vec::new(),
    };
    let below = inside.into_iter().flat_map(|(key, it)| pointers(it, &format!("{own}/{key}")));
    below.chain([own.to_owned()]).collect()
}
