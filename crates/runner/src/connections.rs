//! What a run does about a connection that its network policy does not allow: asks, or refuses.

use std::sync::{Arc, Mutex, MutexGuard};

use drover_agent::{Log, LogError, Notices, Person};
use drover_config::{Always, NetworkPolicy, Settings};
use drover_protocol::{ApprovalId, EventBody, Question, RunMode, Subject};
use drover_sandbox::{Answer, Egress, Refusal, Spec};

use crate::lock;

/// The proxy exists before the run does, and may outlast it. With no run, it refuses in silence.
#[derive(Clone, Default)]
pub(crate) struct Connections(Arc<Mutex<Option<Arc<Audience>>>>);

pub(crate) struct Audience {
    pub(crate) log: Arc<dyn Log>,
    pub(crate) person: Arc<Person>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) notices: Notices,
    pub(crate) run_mode: RunMode,
}

impl Connections {
    pub(crate) fn egress(&self, settings: &Settings, spec: &Spec) -> Egress {
        self.egress_under(settings.network().clone(), spec)
    }

    pub(crate) fn egress_under(&self, policy: NetworkPolicy, spec: &Spec) -> Egress {
        let connections = self.clone();
        Egress::new(policy, spec, move |refusal| {
            let audience = connections.audience().clone();
            Box::pin(async move {
                match audience {
                    Some(audience) => audience.hear(&refusal).await.unwrap_or(Answer::No),
                    None => Answer::No,
                }
            })
        })
    }

    pub(crate) fn attend(&self, audience: Audience) {
        *self.audience() = Some(Arc::new(audience));
    }

    pub(crate) fn leave(&self) {
        *self.audience() = None;
    }

    fn audience(&self) -> MutexGuard<'_, Option<Arc<Audience>>> {
        lock(&self.0)
    }
}

impl Audience {
    async fn hear(&self, refusal: &Refusal) -> Result<Answer, LogError> {
        if refusal.can_ask && self.run_mode == RunMode::Everything {
            return Ok(Answer::Once);
        }
        if refusal.can_ask && self.person.is_there() && self.ask(refusal).await? {
            return Ok(Answer::Once);
        }
        let (host, port, reason) = (refusal.host.clone(), refusal.port, refusal.to_string());
        self.notices.add(format!("[{reason}]"));
        self.log.append(None, vec![EventBody::ConnectionRefused { host, port, reason }]).await?;
        Ok(Answer::No)
    }

    async fn ask(&self, refusal: &Refusal) -> Result<bool, LogError> {
        let (host, port) = (refusal.host.clone(), refusal.port);
        let always = Always::Host { host: host.clone(), port: Some(port) };
        let question = Question {
            id: ApprovalId::generate(),
            call_id: None,
            always: self.settings.can_remember(&always).then(|| format!("{host}:{port}")),
            subject: Subject::Connection { host, port },
            reason: "The network policy does not allow this host.".to_owned(),
        };
        let requested = EventBody::ApprovalRequested { question: question.clone() };
        self.log.append(None, vec![requested]).await?;
        let decision = self.person.decide(&question, &[always]).await;
        let allowed = decision.allowed;
        let decided = EventBody::ApprovalDecided { approval_id: question.id, decision };
        self.log.append(None, vec![decided]).await?;
        Ok(allowed)
    }
}
