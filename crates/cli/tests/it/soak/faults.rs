//! What goes wrong during a round. Each waits for a sign that it has struck.

use std::time::{Duration, Instant};

use drover_testkit::conformance::Fault as Spoil;
use drover_testkit::github::{Kind, Moment};

use super::{DEADLINE, Soak, wait_until};

const POST: &str = "chat.postMessage";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// As deliveries arrive.
    KillAtOnce,
    KillAtWork,
    /// A service has applied a write, and not yet answered.
    KillInDoubt,
    FullDisk,
    GitHubLosesReply,
    SlackLosesReply,
    SlowWrite,
    GitHubDown,
    SlackDown,
    JiraLimits,
}

impl Fault {
    pub(super) const ALL: [Self; 10] = [
        Self::KillAtOnce,
        Self::KillAtWork,
        Self::KillInDoubt,
        Self::FullDisk,
        Self::GitHubLosesReply,
        Self::SlackLosesReply,
        Self::SlowWrite,
        Self::GitHubDown,
        Self::SlackDown,
        Self::JiraLimits,
    ];

    pub(super) fn kills(self) -> bool {
        matches!(self, Self::KillAtOnce | Self::KillAtWork | Self::KillInDoubt)
    }
}

impl Soak {
    pub(super) fn round_with(&mut self, fault: Fault) {
        let a_while = Duration::from_millis(self.rng.u64(..800));
        let write = self.rng.choice([Kind::Review, Kind::Comment, Kind::Check]).unwrap();
        let (Self { scene, traffic, .. }, sleep) = (&mut *self, std::thread::sleep);
        let (hub, slack) = (&scene.team.hub, &scene.team.slack);
        match fault {
            Fault::KillAtOnce => {
                traffic.send_round(scene);
                sleep(a_while / 20);
                self.kill_and_restart();
            }
            Fault::KillAtWork => {
                traffic.send_round(scene);
                wait_until("a run is at work", || scene.gauges(&["runs_running"]) > 0);
                sleep(a_while);
                self.kill_and_restart();
            }
            Fault::KillInDoubt => {
                let holds = (hub.hold(write, Moment::After), slack.hold_after(POST));
                traffic.send_round(scene);
                holds.0.wait_reached();
                holds.1.wait_reached();
                self.kill_and_restart();
            }
            Fault::FullDisk => {
                traffic.send_round(scene);
                sleep(a_while / 2);
                scene.machine.shrink_disk(&scene.team);
                // The database has some room in its files, and the server gives up a reserve.
                wait_until("a delivery is refused", || {
                    scene.machine.fill_disk();
                    !traffic.send_bulk(scene)
                });
                let refused = Instant::now();
                wait_until("the disk has been full for a while", || {
                    scene.machine.fill_disk();
                    refused.elapsed() > a_while
                });
                scene.machine.free_disk(&scene.team);
            }
            Fault::GitHubLosesReply => {
                let hold = hub.hold(write, Moment::After);
                traffic.send_round(scene);
                hold.wait_reached();
                hold.abandon();
            }
            Fault::SlackLosesReply => {
                let hold = slack.hold_after(POST);
                traffic.send_round(scene);
                hold.wait_reached();
                hold.abandon();
            }
            Fault::SlowWrite => {
                let hold = hub.hold(Kind::Comment, Moment::Before);
                traffic.send_round(scene);
                hold.wait_reached();
                let processes = scene.machine.processes();
                self.has_seen_a_sandbox |= processes.iter().any(|it| it.starts_with("sleep "));
                sleep(a_while * 2);
                hold.release();
            }
            Fault::GitHubDown => {
                let before = hub.requests().len();
                hub.set_down(true);
                traffic.send_round(scene);
                wait_until("GitHub has turned a request away", || {
                    hub.requests()[before..].iter().any(|call| call.status == 503)
                });
                sleep(a_while);
                hub.set_down(false);
            }
            Fault::SlackDown => {
                slack.set_down(true);
                let calls = || slack.calls(POST) + slack.calls("conversations.history");
                let before = calls();
                traffic.send_round(scene);
                wait_until("Slack has turned a request away", || calls() > before);
                sleep(a_while);
                slack.set_down(false);
            }
            Fault::JiraLimits => {
                let limited = scene.jira_gateway.spoil("The answer", 0, Spoil::Limited(1));
                traffic.send_round(scene);
                assert!(limited.wait(DEADLINE), "no comment came to Jira");
            }
        }
    }

    pub(super) fn kill(&mut self) {
        self.traffic.redirect(None);
        self.scene.team.kill();
    }

    fn kill_and_restart(&mut self) {
        self.kill();
        self.scene.launch();
        self.traffic.redirect(Some(self.scene.team.url.clone()));
    }
}
