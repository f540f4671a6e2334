//! The tools on offer. They are most of a short request, so they are written without a copy.

use drover_protocol::{Api, ToolSpec};
use serde::{Serialize, Serializer};
use serde_json::Value;

#[derive(Serialize)]
#[serde(untagged)]
enum Offer<'a> {
    Chat {
        r#type: &'a str,
        function: &'a ToolSpec,
    },
    Responses {
        r#type: &'a str,
        name: &'a str,
        description: &'a str,
        parameters: &'a Value,
        /// Strict mode, the default, would make every optional argument required.
        strict: bool,
    },
    Messages {
        name: &'a str,
        description: &'a str,
        input_schema: &'a Value,
    },
}

pub(super) fn write(body: &mut Vec<u8>, tools: &[ToolSpec], api: Api) {
    let offers = tools.iter().map(|tool| {
        let (r#type, ToolSpec { name, description, parameters }) = ("function", tool);
        match api {
            Api::Chat => Offer::Chat { r#type, function: tool },
            Api::Responses => {
                Offer::Responses { r#type, name, description, parameters, strict: false }
            }
            Api::Messages => Offer::Messages { name, description, input_schema: parameters },
        }
    });
    // Neither these nor a `Vec` can fail here.
    let _ = serde_json::Serializer::new(body).collect_seq(offers);
}
