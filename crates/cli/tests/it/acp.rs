//! `drover acp`, driven by the protocol's own client library.

use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    CancelNotification, ContentBlock, EmbeddedResource, EmbeddedResourceResource, ImageContent,
    InitializeRequest, ListSessionsRequest, LoadSessionRequest, McpServer, McpServerStdio,
    NewSessionRequest, PermissionOptionKind, PromptRequest, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, SelectedPermissionOutcome, SessionId,
    SessionNotification, SetSessionConfigOptionRequest, SetSessionModeRequest, StopReason,
    TextResourceContents,
};
use agent_client_protocol::{
    Agent, ByteStreams, Client, Error, JsonRpcRequest, on_receive_notification, on_receive_request,
};
use blocking::Unblock;
use drover_testkit::{MCP_SCRIPT, Step};
use serde_json::{Value, json};

use crate::support::{Fixture, Sleeper, assert_contains, wait_until};

#[derive(Default)]
struct Seen {
    updates: Vec<Value>,
    questions: Vec<Value>,
}

struct Editor<'a> {
    agent: ConnectionTo<Agent>,
    fixture: &'a Fixture,
    seen: Arc<Mutex<Seen>>,
}

/// The person gives `answers` in turn. Afterwards the editor leaves, and the process must end well.
fn edit(fixture: &Fixture, answers: &[PermissionOptionKind], work: impl AsyncFnOnce(Editor<'_>)) {
    let mut command = fixture.command(&["acp"]);
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::inherit()).spawn().unwrap();
    let (input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let seen = Arc::<Mutex<Seen>>::default();
    let (told, asked, answers) = (Arc::clone(&seen), Arc::clone(&seen), answers.to_vec());
    let client = Client
        .v1()
        .on_receive_notification(
            async move |notice: SessionNotification, _| {
                told.lock().unwrap().updates.push(json!(notice.update));
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                let questions = &mut asked.lock().unwrap().questions;
                let chosen = request.options.iter().find(|it| it.kind == answers[questions.len()]);
                let chosen = SelectedPermissionOutcome::new(chosen.unwrap().option_id.clone());
                questions.push(json!(request.tool_call));
                responder.respond(RequestPermissionResponse::new(
                    RequestPermissionOutcome::Selected(chosen),
                ))
            },
            on_receive_request!(),
        )
        .connect_with(
            ByteStreams::new(Unblock::new(input), Unblock::new(output)),
            async |agent: ConnectionTo<Agent>| {
                let editor = Editor { agent, fixture, seen };
                let hello = editor.ask(InitializeRequest::new(ProtocolVersion::V1)).await?;
                assert!(hello.agent_capabilities.load_session);
                work(editor).await;
                Ok(())
            },
        );
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let bounded = async { tokio::time::timeout(Duration::from_secs(120), client).await };
    runtime.block_on(bounded).unwrap().unwrap();
    wait_until("the agent has exited", || child.try_wait().unwrap().is_some());
    assert!(child.wait().unwrap().success());
}

impl Editor<'_> {
    async fn ask<R: JsonRpcRequest>(&self, request: R) -> Result<R::Response, Error> {
        self.agent.send_request(request).block_task().await
    }

    async fn open(&self) -> SessionId {
        self.ask(NewSessionRequest::new(&self.fixture.repo)).await.unwrap().session_id
    }

    async fn prompt(&self, session: &SessionId, text: &str) -> StopReason {
        self.ask(PromptRequest::new(session.clone(), vec![text.into()])).await.unwrap().stop_reason
    }

    fn updates(&self, kind: &str) -> Vec<Value> {
        let updates = &self.seen.lock().unwrap().updates;
        updates.iter().filter(|update| update["sessionUpdate"] == kind).cloned().collect()
    }

    fn text(&self, kind: &str) -> String {
        self.updates(kind).iter().filter_map(|chunk| chunk["content"]["text"].as_str()).collect()
    }

    fn questions(&self) -> Vec<Value> {
        self.seen.lock().unwrap().questions.clone()
    }
}

async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

#[test]
fn an_editor_sees_text_diffs_and_plans_and_sees_them_again_when_it_loads() {
    let todos = json!({"todos": [{"content": "Rename", "status": "in_progress"}]});
    let fixture = Fixture::new([
        Step::call("todo", todos).with_reasoning("Hm.").with_text("First. "),
        Step::call(
            "edit",
            json!({"path": "README.md", "old_string": "Sample", "new_string": "Shop"}),
        ),
        Step::call("write", json!({"path": "new", "content": "no line feed"})),
        Step::text("Done."),
    ]);
    let check = |editor: &Editor<'_>| {
        assert_eq!(editor.text("agent_thought_chunk"), "Hm.");
        assert_eq!(editor.text("agent_message_chunk"), "First. Done.");
        assert_eq!(editor.updates("plan")[0]["entries"][0]["status"], "in_progress");
        let call = editor.updates("tool_call").remove(1);
        assert_eq!([&call["title"], &call["kind"]], ["Edit README.md", "edit"]);
        let mut ended = editor.updates("tool_call_update");
        ended.retain(|update| update["status"] == "completed");
        let diff = json!({"type": "diff", "path": fixture.repo.join("README.md"),
            "oldText": "# Sample\n", "newText": "# Shop\n"});
        assert_eq!(
            (&ended[1]["toolCallId"], &ended[1]["content"]),
            (&call["toolCallId"], &json!([diff]))
        );
        let created = &ended[2]["content"][0];
        assert_eq!(
            (&created["oldText"], &created["newText"]),
            (&Value::Null, &json!("no line feed"))
        );
    };
    edit(&fixture, &[], async |editor| {
        assert_eq!(editor.prompt(&editor.open().await, "Rename it").await, StopReason::EndTurn);
        assert_eq!(editor.text("user_message_chunk"), "");
        check(&editor);
    });
    edit(&fixture, &[], async |editor| {
        let listed =
            editor.ask(ListSessionsRequest::new().cwd(fixture.repo.clone())).await.unwrap();
        let session = listed.sessions[0].session_id.clone();
        editor.ask(LoadSessionRequest::new(session.clone(), &fixture.repo)).await.unwrap();
        assert_eq!(editor.text("user_message_chunk"), "Rename it");
        check(&editor);
        editor.prompt(&session, "Thanks").await;
    });
    assert_eq!(fixture.last_request().user_texts(), ["Rename it", "Thanks"]);
}

#[test]
fn a_person_decides_what_leaves_the_sandbox() {
    use PermissionOptionKind::{AllowAlways, AllowOnce, RejectOnce};
    let touch = |name: &str| {
        Step::call(
            "shell",
            json!({"command": format!("touch ../home/{name}"), "outside_sandbox": true}),
        )
    };
    let fixture = Fixture::new(["no", "once", "always", "always"].map(touch));
    edit(&fixture, &[RejectOnce, AllowOnce, AllowAlways], async |editor| {
        editor.prompt(&editor.open().await, "Go").await;
        let questions = editor.questions();
        assert_eq!(questions.len(), 3);
        assert_eq!(questions[0]["title"], "touch ../home/no");
        assert_eq!(questions[0]["toolCallId"], editor.updates("tool_call")[0]["toolCallId"]);
        assert_contains(&questions[0]["content"].to_string(), "outside the sandbox");
    });
    assert_eq!(
        ["no", "once", "always"].map(|it| fixture.outside(it).exists()),
        [false, true, true]
    );
}

#[test]
fn a_person_decides_whether_a_repository_is_trusted() {
    let fixture = Fixture::new([Step::text("1"), Step::text("2"), Step::shell("touch marker")]);
    let hook = json!({"command": r#"echo '{"permission": "deny"}'"#});
    fixture.set_repository_file(
        "hooks.json",
        json!({"version": 1, "hooks": {"beforeShellExecution": [hook]}}),
    );
    edit(
        &fixture,
        &[PermissionOptionKind::RejectOnce, PermissionOptionKind::AllowAlways],
        async |editor| {
            let wary = editor.open().await;
            editor.prompt(&wary, "One").await;
            editor.prompt(&wary, "Two").await;
            assert_eq!(editor.questions().len(), 1);
            assert_contains(&editor.questions()[0]["content"].to_string(), "beforeShellExecution");
            assert_eq!(editor.text("agent_message_chunk").matches("skipped until").count(), 1);
            editor.prompt(&editor.open().await, "Three").await;
        },
    );
    assert_contains(&fixture.last_request().tool_results()[0], "Denied by a hook");
}

#[test]
fn cancelling_or_leaving_stops_the_run() {
    let sleeper = Sleeper::new();
    let sleep = || Step::shell(sleeper.command());
    let fixture = Fixture::new([sleep(), Step::text("Next."), sleep()]);
    edit(&fixture, &[], async |editor| {
        let session = editor.open().await;
        let send =
            || editor.agent.send_request(PromptRequest::new(session.clone(), vec!["Go".into()]));
        let first = send();
        until(|| sleeper.count() == 1).await;
        editor.agent.send_notification(CancelNotification::new(session.clone())).unwrap();
        assert_eq!(editor.prompt(&session, "At once").await, StopReason::EndTurn);
        assert_eq!(first.block_task().await.unwrap().stop_reason, StopReason::Cancelled);
        assert_eq!(sleeper.count(), 0);

        send().detach();
        until(|| sleeper.count() == 1).await;
    });
    sleeper.wait_for_count(0);
    assert_eq!(fixture.agents()[0]["status"], "cancelled");
}

#[test]
fn the_mode_and_the_model_can_be_chosen() {
    let fixture = Fixture::new([]);
    edit(&fixture, &[], async |editor| {
        let session = editor.open().await;
        editor.ask(SetSessionModeRequest::new(session.clone(), "plan")).await.unwrap();
        let choose = |model: &'static str| {
            editor.ask(SetSessionConfigOptionRequest::new(session.clone(), "model", model))
        };
        assert_contains(&choose("nowhere/x").await.unwrap_err().message, "nowhere/x");
        let options = json!(choose("lab/other").await.unwrap().config_options);
        assert_eq!(
            [&options[0]["currentValue"], &options[1]["currentValue"]],
            ["plan", "lab/other"]
        );
        editor.prompt(&session, "Go").await;
        let loaded = editor.ask(LoadSessionRequest::new(session, &fixture.repo)).await.unwrap();
        assert_eq!(&*loaded.modes.unwrap().current_mode_id.0, "plan");
    });
    let request = fixture.last_request();
    assert_eq!(request.body["model"], "other");
    assert!(!request.tool_names().contains(&"write".to_owned()));
}

#[test]
fn attachments_and_the_editors_servers_reach_the_model() {
    let fixture = Fixture::new([Step::call("lab__echo", json!({"text": "Ahoy"}))]);
    fixture.write("server.sh", MCP_SCRIPT);
    edit(&fixture, &[PermissionOptionKind::AllowOnce], async |editor| {
        let server =
            McpServer::Stdio(McpServerStdio::new("lab", "sh").args(vec!["server.sh".into()]));
        let request = NewSessionRequest::new(&fixture.repo).mcp_servers(vec![server]);
        let session = editor.ask(request).await.unwrap().session_id;
        let file = TextResourceContents::new("not yet saved", "file:///draft.rs");
        let prompt = vec![
            "See ".into(),
            ContentBlock::Resource(EmbeddedResource::new(
                EmbeddedResourceResource::TextResourceContents(file),
            )),
            ContentBlock::Image(ImageContent::new("iVBORw0KGgo=", "image/png")),
        ];
        editor.ask(PromptRequest::new(session, prompt)).await.unwrap();
        assert_eq!(editor.questions()[0]["title"], "lab__echo");
    });
    let request = fixture.last_request();
    for wanted in ["See <file:///draft.rs>", "not yet saved", "image/png;base64,iVBORw0KGgo="] {
        assert_contains(&request.body.to_string(), wanted);
    }
    assert_contains(&request.tool_results()[0], "Ahoy");
}

#[test]
fn failures_are_errors_that_say_why_and_the_session_goes_on() {
    let fixture = Fixture::new([Step::error(400, json!({"error": {"message": "No such luck"}}))]);
    edit(&fixture, &[], async |editor| {
        let missing = editor.ask(NewSessionRequest::new(fixture.root.join("absent"))).await;
        let said = missing.unwrap_err().message;
        assert!(said.contains("absent") && !said.contains("--cwd"), "{said}");
        editor.ask(LoadSessionRequest::new("agent-0", &fixture.repo)).await.unwrap_err();

        let session = editor.open().await;
        let send = |block| editor.ask(PromptRequest::new(session.clone(), vec![block]));
        let not_an_image = ContentBlock::Image(ImageContent::new("dGV4dA==", "image/png"));
        assert_contains(&send(not_an_image).await.unwrap_err().message, "PNG");
        assert_contains(&send("Go".into()).await.unwrap_err().message, "No such luck");
        assert_eq!(editor.prompt(&session, "Again").await, StopReason::EndTurn);
    });
}
