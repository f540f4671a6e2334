mod forges;
mod keeping;
mod routes;
mod services;

use std::time::Duration;

use drover_testkit::ScriptedModel;
use serde_json::Value;

use super::{BOT, Team, stopped};
use crate::support::wait_until;

const ROUTES: &str = "/bots/helper/v1/channels/api";

fn serve(model: ScriptedModel, files: &[(&str, &str)]) -> Team {
    let mut team = stopped(model, files);
    team.restart();
    team
}

/// A channel `api` whose one route runs `code`, and answers with what that returns or throws.
fn api(code: &str) -> String {
    format!(
        r#"import {{ defineChannel, POST }} from "@drover/sdk/channels";
        const attempt = (work: Promise<unknown>) => work.catch((error) => error.message);
        async function run({{ body, host, artifacts, send, receive, callTool }}: any) {{ {code} }}
        export default defineChannel({{ routes: [POST("/run", {{
          bodySchema: {{ type: "object" }},
          handler: async (_request, args) => Response.json(await attempt(run(args)) ?? null),
        }})] }});"#
    )
}

impl Team {
    #[track_caller]
    fn ask_api(&self, body: Value) -> Value {
        self.admin().post(&format!("{ROUTES}/run"), body).is(200)
    }

    #[track_caller]
    fn until(&self, what: &str, condition: impl Fn(&Self) -> bool) {
        wait_until(what, || {
            std::thread::sleep(Duration::from_millis(30));
            condition(self)
        });
    }

    fn comment_texts(&self, number: u64) -> Vec<String> {
        let first_line = |it: &Value| it["body"].as_str()?.lines().next().map(str::to_owned);
        self.repo.comments(number).iter().filter_map(first_line).collect()
    }
}
