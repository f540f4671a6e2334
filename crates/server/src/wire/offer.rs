//! What a request changes of the tools and the system prompt that the model is given.

use drover_protocol::{RunOptions, check_tool_names};

use crate::error::ApiError;

pub(crate) struct Offer {
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Option<Vec<String>>,
    pub system_prompt: Option<String>,
    pub tuned: Option<bool>,
}

impl Offer {
    /// What is not given stays as it was, so that a follow-up never widens a list by accident.
    pub(crate) fn over(self, before: RunOptions) -> Result<RunOptions, ApiError> {
        let Self { tools, disallowed_tools, system_prompt, tuned } = self;
        let is_given = tools.is_some() || disallowed_tools.is_some() || system_prompt.is_some();
        if is_given && before.assignment.is_some() {
            let message = "an automation's agent keeps its bot's tools and instructions";
            let help = "Leave out `tools`, `disallowedTools` and `systemPrompt`.".to_owned();
            return Err(ApiError::invalid(message).with_help(help));
        }
        if system_prompt.as_ref().is_some_and(|prompt| prompt.trim().is_empty()) {
            return Err(ApiError::invalid("`systemPrompt` must not be empty"));
        }
        check_tool_names(tools.iter().chain(&disallowed_tools).flatten(), |_| false)
            .map_err(|unknown| ApiError::invalid(&unknown).with_help(unknown.help()))?;
        Ok(RunOptions {
            tools: tools.or(before.tools),
            disallowed_tools: disallowed_tools.unwrap_or(before.disallowed_tools),
            system_prompt: system_prompt.or(before.system_prompt),
            tuned: tuned.unwrap_or(before.tuned),
            ..before
        })
    }
}
