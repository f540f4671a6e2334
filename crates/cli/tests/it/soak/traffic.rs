//! What people and programs send. Like a real service, a sender tries until it is acknowledged.

use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;

use drover_testkit::conformance::Signed;
use drover_testkit::github::Hook;
use drover_testkit::trackers::Who;
use drover_testkit::{Slack, SlackEvent};
use fastrand::Rng;

use super::scene::Scene;
use super::{model, wait_until};

/// The deliveries of a round. It has every kind, so that each fault finds a request to strike.
pub(super) const ROUND: usize = 10;
const REPEATS: usize = 2;
const JOBS: [Kind; ROUND - REPEATS] = {
    use Kind::{Call, Comment, Issue, Mention, Review};
    [Review, Comment, Mention, Mention, Issue, Call, Call, Call]
};

/// Calls of the webhook share this many agents.
const TOPICS: u8 = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Review,
    Comment,
    Mention,
    Issue,
    Call,
}

/// One piece of news, which must get one run and one answer.
pub(super) struct Job {
    pub name: String,
    pub kind: Kind,
    /// Of its pull request or issue.
    pub number: u64,
    pub is_doomed: bool,
    message: Message,
}

#[derive(Clone)]
enum Message {
    GitHub(Hook),
    /// Signed anew for each try, since a signature ages.
    Slack(SlackEvent),
    Other(&'static str, Signed),
}

/// None while no server runs: any process may be given a dead one's port.
type Address = Mutex<Option<String>>;

pub(super) struct Traffic {
    pub jobs: Vec<Job>,
    /// How many deliveries with an id of their own were sent, and not given up.
    pub distinct: usize,
    address: Arc<Address>,
    senders: Vec<JoinHandle<()>>,
    rng: Rng,
}

impl Traffic {
    pub(super) fn to(scene: &Scene, rng: Rng) -> Self {
        let address = Arc::new(Mutex::new(Some(scene.team.url.clone())));
        Self { jobs: Vec::new(), distinct: 0, address, senders: Vec::new(), rng }
    }

    pub(super) fn redirect(&self, url: Option<String>) {
        *self.address.lock().unwrap() = url;
    }

    /// Returns while they are on their way.
    pub(super) fn send_round(&mut self, scene: &Scene) {
        let first = self.jobs.len();
        for kind in JOBS {
            let job = self.new_job(scene, kind);
            self.jobs.push(job);
        }
        let mut messages: Vec<_> = self.jobs[first..].iter().map(|it| it.message.clone()).collect();
        self.distinct += messages.len();
        // One repeat races its original, and the other comes at any later time.
        let repeated: [_; REPEATS] = [first, 0].map(|from| self.rng.usize(from..self.jobs.len()));
        for job in repeated {
            messages.push(match &self.jobs[job].message {
                Message::GitHub(hook) if self.rng.bool() => {
                    self.distinct += 1;
                    Message::GitHub(hook.with_new_id())
                }
                same => same.clone(),
            });
        }
        self.rng.shuffle(&mut messages);
        for message in messages {
            let address = Arc::downgrade(&self.address);
            self.senders.push(std::thread::spawn(move || message.insist(&address)));
        }
    }

    /// One try at a large delivery that wakes no bot. Returns whether there was room for it.
    pub(super) fn send_bulk(&mut self, scene: &Scene) -> bool {
        let issue = scene.team.repo.open_issue("alice", "Logs").number();
        let mut hook = scene.team.repo.comment(issue, "alice", "Here they are.");
        let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(1 << 20).collect();
        hook.payload["noise"] = noise.into();
        let status = Message::GitHub(hook).send(&scene.team.url);
        assert!(matches!(status, 202 | 503), "a delivery got {status}");
        self.distinct += usize::from(status == 202);
        status == 202
    }

    pub(super) fn wait_until_acknowledged(&mut self) {
        self.senders.drain(..).for_each(|sender| sender.join().unwrap());
    }

    fn new_job(&mut self, scene: &Scene, kind: Kind) -> Job {
        let (name, team) = (model::name(self.jobs.len()), &scene.team);
        let is_doomed = kind == Kind::Call && self.rng.u8(..10) == 0;
        let on_github = |hook: Hook| (hook.number(), Message::GitHub(hook));
        let (number, message) = match kind {
            Kind::Review => {
                team.repo.push(&name, "alice", &[("NEW.md", name.as_str())]);
                on_github(team.repo.open_pr(&name, "alice", &name))
            }
            Kind::Comment => {
                let issue = team.repo.open_issue("alice", "A question").number();
                on_github(team.repo.comment(issue, "alice", &name))
            }
            Kind::Mention => {
                let text = format!("<@{}> {name}", Slack::BOT_USER);
                let said = team.slack.say(Slack::CHANNEL, Slack::MEMBER, &text);
                (0, Message::Slack(team.slack.mention_event(&said)))
            }
            Kind::Issue => {
                let earlier = self.jobs.iter().filter(|job| job.kind == kind).count();
                let opened = scene.jira.open(Who::Alice, &name, "It fails.");
                (earlier as u64 + 1, Message::Other("/hooks/jira", opened))
            }
            Kind::Call => {
                let headers = [
                    ("authorization", format!("Bearer {}", scene.hook_key)),
                    ("idempotency-key", name.clone()),
                    ("drover-topic", format!("topic-{}", self.rng.u8(..TOPICS))),
                ];
                let body = format!("{name} {}", if is_doomed { model::DOOMED } else { "" });
                (0, Message::Other("/hooks/bots/crier", Signed::new(headers, body.into_bytes())))
            }
        };
        Job { name, kind, number, is_doomed, message }
    }
}

impl Message {
    /// Gives up when the soak has ended.
    fn insist(&self, address: &Weak<Address>) {
        wait_until("a delivery is acknowledged", || {
            let Some(address) = address.upgrade() else { return true };
            let url = address.lock().unwrap().clone();
            let status = url.map_or(0, |url| self.send(&url));
            assert!(matches!(status, 0 | 200 | 202 | 503), "a delivery got {status}");
            matches!(status, 200 | 202)
        });
    }

    /// The status, or zero if none came.
    fn send(&self, url: &str) -> u16 {
        match self {
            Self::GitHub(hook) => {
                Signed::new(hook.headers(), hook.body()).send(&format!("{url}/hooks/github"))
            }
            Self::Slack(event) => event.send(url),
            Self::Other(path, signed) => signed.send(&format!("{url}{path}")),
        }
    }
}
