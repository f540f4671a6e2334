//! A desktop inside the sandbox.

use std::time::Duration;

use async_trait::async_trait;
use drover_computer::{Button, ComputerError, Input, SCREEN};
use drover_protocol::ToolResult;
use schemars::JsonSchema;
use serde::Deserialize;

use super::builtin::Builtin;
use super::screen::{ending_in, invalid, perform, required, show};
use crate::{Action, CallContext, ToolError};

/// For a program to draw what an input has changed.
const REACTION: Duration = Duration::from_millis(500);
const MAX_WAIT_MS: u64 = 30_000;

pub(super) struct Desktop;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DesktopArguments {
    action: Verb,
    /// In pixels from the top left: where to click, move or scroll, or where a drag starts.
    x: Option<u32>,
    y: Option<u32>,
    /// Where a drag ends.
    to_x: Option<u32>,
    to_y: Option<u32>,
    /// Notches to scroll right and down, or if negative, left and up.
    dx: Option<i32>,
    dy: Option<i32>,
    /// For type.
    text: Option<String>,
    /// For press, such as Enter or Control+s.
    key: Option<String>,
    /// For wait.
    ms: Option<u64>,
    /// Where to save a screenshot (.png) or a recording (.mp4), such as artifacts/demo.mp4.
    path: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Screenshot,
    Click,
    DoubleClick,
    RightClick,
    Move,
    Drag,
    Scroll,
    Type,
    Press,
    Wait,
    StartRecording,
    StopRecording,
}

enum Step {
    Screenshot(Option<String>),
    Input(Input),
    Wait(Duration),
    StartRecording(String),
    StopRecording,
}

#[async_trait]
impl Builtin for Desktop {
    const NAME: &'static str = "computer";
    const DESCRIPTION: &'static str = "Use a desktop inside the sandbox with mouse and keyboard, \
        or record it as a video. An action returns a screenshot. The browser's window is on it, \
        and is better worked with `browser`. For another program, take a screenshot first, which \
        names the DISPLAY, and start it in the background with that.";
    type Arguments = DesktopArguments;

    fn actions(arguments: DesktopArguments) -> Result<Vec<Action>, ToolError> {
        Ok(match arguments.step()? {
            Step::Screenshot(Some(path)) | Step::StartRecording(path) => {
                vec![Action::Write { path }]
            }
            _ => Vec::new(),
        })
    }

    async fn run(
        &self,
        arguments: DesktopArguments,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        perform(context, take(arguments.step()?, context)).await
    }
}

async fn take(step: Step, context: &CallContext<'_>) -> Result<ToolResult, ComputerError> {
    let computer = &context.agent.harness.computer;
    let mut path = None;
    match step {
        Step::Screenshot(to) => path = to,
        Step::Input(input) => {
            computer.input(&input).await?;
            tokio::time::sleep(REACTION).await;
        }
        Step::Wait(time) => tokio::time::sleep(time).await,
        Step::StartRecording(path) => {
            computer.start_recording(&path).await?;
            let text = format!("Recording to {path} until you stop it, for at most 30 minutes.");
            return Ok(ToolResult::succeeded(text));
        }
        Step::StopRecording => {
            return Ok(match computer.stop_recording().await? {
                Some(path) => ToolResult::succeeded(format!("Saved as {path}.")),
                None => ToolResult::failed("Nothing is being recorded."),
            });
        }
    }
    let (png, display) = (computer.screenshot().await?, computer.display().await?);
    let caption = format!("The screen, {} by {}, with DISPLAY={display}.", SCREEN.0, SCREEN.1);
    show(context, caption, png, path).await
}

impl DesktopArguments {
    fn step(self) -> Result<Step, ToolError> {
        let place = || Ok::<_, ToolError>((required(self.x, "x")?, required(self.y, "y")?));
        let click = |button, double| place().map(|(x, y)| Input::Click { x, y, button, double });
        let input = match self.action {
            Verb::Screenshot => {
                let path = self.path.map(|path| ending_in(".png", path));
                return Ok(Step::Screenshot(path.transpose()?));
            }
            Verb::Wait => {
                let ms = required(self.ms, "ms")?.min(MAX_WAIT_MS);
                return Ok(Step::Wait(Duration::from_millis(ms)));
            }
            Verb::StartRecording => {
                return ending_in(".mp4", required(self.path, "path")?).map(Step::StartRecording);
            }
            Verb::StopRecording => return Ok(Step::StopRecording),
            Verb::Click => click(Button::Left, false)?,
            Verb::DoubleClick => click(Button::Left, true)?,
            Verb::RightClick => click(Button::Right, false)?,
            Verb::Move => place().map(|(x, y)| Input::Move { x, y })?,
            Verb::Drag => {
                let (to_x, to_y) = (required(self.to_x, "to_x")?, required(self.to_y, "to_y")?);
                place().map(|(x, y)| Input::Drag { x, y, to_x, to_y })?
            }
            Verb::Scroll => {
                required(self.dx.or(self.dy), "dy")?;
                let (dx, dy) = (self.dx.unwrap_or(0), self.dy.unwrap_or(0));
                place().map(|(x, y)| Input::Scroll { x, y, dx, dy })?
            }
            Verb::Type => Input::Type { text: required(self.text, "text")? },
            Verb::Press => Input::Press { key: required(self.key, "key")? },
        };
        input.check().map_err(invalid)?;
        Ok(Step::Input(input))
    }
}
