//! The model that the demo plays when none is set up: fixed replies, in order.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use drover_model::{Completion, Model, ModelError, ModelInfo, Request};
use drover_protocol::{Api, Block, CallId, Delta, Message, Reply, Spend, StopReason, ToolCall};
use serde_json::{Value, json};

pub(super) const MODEL: &str = "demo/scripted";
const THINKING_TIME: Duration = Duration::from_millis(400);
const WORD_TIME: Duration = Duration::from_millis(25);

pub(super) type History = [Arc<Message>];
/// What is said, and the calls that are made.
pub(super) type Step = (&'static str, Vec<(&'static str, Value)>);

pub(super) struct Script {
    step: fn(&History) -> Step,
    info: ModelInfo,
    /// Whether it writes at a speed that a person can follow.
    paced: bool,
}

impl Script {
    pub(super) fn new(step: fn(&History) -> Step, paced: bool) -> Self {
        let info = ModelInfo {
            name: MODEL.to_owned(),
            context_window: 200_000,
            max_output_tokens: 4096,
            price: None,
            images: false,
        };
        Self { step, info, paced }
    }

    async fn pause(&self, time: Duration) {
        if self.paced {
            tokio::time::sleep(time).await;
        }
    }
}

pub(super) fn replies(history: &History) -> usize {
    history.iter().filter(|it| matches!(***it, Message::Assistant(_))).count()
}

/// The replies that mend the sample project.
pub(super) fn fix(history: &History) -> Step {
    let test = ("shell", json!({"command": "sh test.sh"}));
    let read = |path| ("read", json!({"path": path}));
    match replies(history) {
        0 => ("I'll run the tests first to see what fails.", vec![test]),
        1 => (
            "Both failures are bills that don't divide evenly. Let me read the code and its rules.",
            vec![read("split.sh"), read("README.md")],
        ),
        2 => {
            let old = "  share=$((total / people))\n";
            let odd_cent = "  if [ \"$person\" -le $((total % people)) ]; then\n    \
                            share=$((share + 1))\n  fi\n";
            let edit = json!({"path": "split.sh", "old_string": old, "new_string": old.to_owned() + odd_cent});
            (
                "The division drops its remainder. The README says that the first people pay it.",
                vec![("edit", edit)],
            )
        }
        3 => ("Now the tests again.", vec![test]),
        _ => (
            "`split.sh` lost the cents that were left over after dividing, so 1000 split three \
             ways came to 999. The first `total % people` shares now get one more cent each.",
            Vec::new(),
        ),
    }
}

#[async_trait]
impl Model for Script {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn complete(
        &self,
        request: Request<'_>,
        on_delta: &(dyn Fn(Delta) + Send + Sync),
    ) -> Result<Completion, ModelError> {
        let (text, calls) = (self.step)(request.messages);
        self.pause(THINKING_TIME).await;
        for word in text.split_inclusive(' ') {
            self.pause(WORD_TIME).await;
            on_delta(Delta::Text { text: word.to_owned() });
        }
        let calls = calls.into_iter().map(|(name, arguments)| {
            let (name, arguments) = (name.to_owned(), arguments.to_string());
            Block::ToolCall(ToolCall { id: CallId::generate(), name, arguments, opaque: None })
        });
        let said = Block::Text { text: text.to_owned(), opaque: None };
        let blocks = [said].into_iter().chain(calls).collect();
        let model = self.info.name.clone();
        let reply = Reply { model, api: Api::Chat, blocks, stop: StopReason::Complete };
        Ok(Completion { reply, spend: Spend::default() })
    }
}
