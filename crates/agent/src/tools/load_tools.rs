//! Stands for the tools that are too many, or too seldom used, to describe in every request.

use async_trait::async_trait;
use drover_protocol::{Detail, ToolResult, ToolSpec};
use schemars::JsonSchema;
use serde::Deserialize;

use super::builtin::Builtin;
use crate::clip::clip;
use crate::{CallContext, ToolError};

const MAX_FOUND: usize = 10;
const MAX_NAMES_BYTES: usize = 12_000;

pub(crate) struct LoadTools(pub(crate) Vec<ToolSpec>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LoadArguments {
    names: Option<Vec<String>>,
    /// Words to look for in their names and descriptions.
    query: Option<String>,
}

#[async_trait]
impl Builtin for LoadTools {
    const NAME: &'static str = "load_tools";
    const DESCRIPTION: &'static str =
        "Load more tools, to call from your next reply on. They are: ";
    const READ_ONLY: bool = true;
    type Arguments = LoadArguments;

    fn addendum(&self) -> String {
        let names: Vec<_> = self.0.iter().map(|spec| spec.name.as_str()).collect();
        clip(&names.join(", "), MAX_NAMES_BYTES).into_owned()
    }

    async fn run(
        &self,
        LoadArguments { names, query }: LoadArguments,
        _: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let (names, query) = (names.unwrap_or_default(), query.unwrap_or_default().to_lowercase());
        let hits = |spec: &ToolSpec| {
            let text = format!("{} {}", spec.name, spec.description).to_lowercase();
            query.split_whitespace().filter(|word| text.contains(word)).count()
        };
        let (named, mut others): (Vec<_>, Vec<_>) =
            self.0.iter().partition(|spec| names.contains(&spec.name));
        others.retain(|spec| hits(spec) > 0);
        others.sort_by_cached_key(|spec| std::cmp::Reverse(hits(spec)));

        let found = named.into_iter().chain(others.into_iter().take(MAX_FOUND));
        let names: Vec<_> = found.map(|spec| spec.name.clone()).collect();
        if names.is_empty() {
            return Err(ToolError::Failed(
                "No tool matches. Give `names` or a `query`.".to_owned(),
            ));
        }
        let text = format!("Loaded: {}.", names.join(", "));
        Ok(ToolResult::succeeded(text).with_detail(Detail::ToolsLoaded { names }))
    }
}
