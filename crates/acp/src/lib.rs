//! The Agent Client Protocol, through which an editor runs agents and answers their questions.
//!
//! A session is an agent, and a prompt a run.

mod asking;
mod calls;
mod content;
mod session;
mod sessions;
mod updates;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, CloseSessionRequest, Implementation, InitializeRequest,
    InitializeResponse, ListSessionsRequest, LoadSessionRequest, McpCapabilities,
    NewSessionRequest, PromptCapabilities, PromptRequest, ResumeSessionRequest,
    SessionCapabilities, SessionCloseCapabilities, SessionListCapabilities,
    SessionResumeCapabilities, SetSessionConfigOptionRequest, SetSessionModeRequest,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    Agent, Client, Error, JsonRpcResponse, Stdio, on_receive_notification, on_receive_request,
};
use drover_runner::{RunError, Runner};
use tokio_util::sync::CancellationToken;

use crate::sessions::Sessions;

type Editor = ConnectionTo<Client>;

/// Serves on standard input and output, until the editor leaves or `stop` is cancelled. Runs are
/// then cancelled. `model` is for new sessions.
pub async fn serve(
    runner: Arc<Runner>,
    model: Option<String>,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let sessions = &Sessions::new(runner, model);
    // No other message is read while a handler runs, so a prompt is answered from a task.
    let connection = Agent
        .v1()
        .name("drover")
        .on_receive_request(
            async move |_: InitializeRequest, responder, _| responder.respond(introduction()),
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: NewSessionRequest, responder, _| {
                responder.respond_with_result(sessions.create(request).await)
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: LoadSessionRequest, responder, editor| {
                responder.respond_with_result(sessions.load(request, editor).await)
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: ResumeSessionRequest, responder, _| {
                responder.respond_with_result(sessions.resume(request).await)
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: ListSessionsRequest, responder, _| {
                responder.respond_with_result(sessions.list(request).await)
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: CloseSessionRequest, responder, _| {
                answer_later(responder, sessions.close(&request))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: SetSessionModeRequest, responder, _| {
                responder.respond_with_result(sessions.set_mode(&request))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: SetSessionConfigOptionRequest, responder, _| {
                responder.respond_with_result(sessions.set_option(request))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: PromptRequest, responder, editor| {
                let session = sessions.get(&request.session_id);
                answer_later(responder, session.and_then(|it| it.prompt(request.prompt, editor)))
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |notice: CancelNotification, _| {
                sessions.get(&notice.session_id).iter().for_each(|session| session.cancel());
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_to(Stdio::new());
    let served = stop.run_until_cancelled(connection).await;
    sessions.close_all().await;
    served.unwrap_or(Ok(()))
}

fn introduction() -> InitializeResponse {
    let sessions = SessionCapabilities::new()
        .list(SessionListCapabilities::new())
        .resume(SessionResumeCapabilities::new())
        .close(SessionCloseCapabilities::new());
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true).sse(true))
        .session_capabilities(sessions);
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(Implementation::new("drover", env!("CARGO_PKG_VERSION")).title("Drover"))
}

fn answer_later<T: JsonRpcResponse>(
    responder: Responder<T>,
    work: Result<impl Future<Output = Result<T, Error>> + Send + 'static, Error>,
) -> Result<(), Error> {
    match work {
        Ok(work) => drop(tokio::spawn(async move { responder.respond_with_result(work.await) })),
        Err(error) => responder.respond_with_error(error)?,
    }
    Ok(())
}

/// Editors show the message, so the advice is a part of it.
fn refusal(kind: Error, message: impl ToString, help: Option<String>) -> Error {
    let mut error = kind;
    error.message = [message.to_string()].into_iter().chain(help).collect::<Vec<_>>().join(". ");
    error
}

fn invalid(message: impl ToString) -> Error {
    refusal(Error::invalid_params(), message, None)
}

fn not_run(error: impl Into<RunError>) -> Error {
    let error = error.into();
    let kind = if error.is_usage() { Error::invalid_params() } else { Error::internal_error() };
    // Their advice is about the command line.
    let is_plain = matches!(error, RunError::Workspace { .. } | RunError::EmptyPrompt);
    refusal(kind, &error, error.help().filter(|_| !is_plain))
}

/// Whatever these locks guard stays whole if a holder panics.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
