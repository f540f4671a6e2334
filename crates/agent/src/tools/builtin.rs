//! Tools with typed arguments, whose schema and checks both come from the type.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::Mutex;

use async_trait::async_trait;
use drover_protocol::{ToolResult, ToolSpec};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Action, CallContext, Tool, ToolError, lock};

#[async_trait]
pub trait Builtin: Send + Sync {
    const NAME: &'static str;
    const DESCRIPTION: &'static str;
    const READ_ONLY: bool = false;
    const RESUMABLE: bool = false;

    /// The doc comments of its fields are shown to the model.
    type Arguments: DeserializeOwned + JsonSchema + Send + 'static;

    /// What the tool adds to its description, where that depends on the run.
    fn addendum(&self) -> String {
        String::new()
    }

    fn actions(_arguments: Self::Arguments) -> Result<Vec<Action>, ToolError> {
        Ok(Vec::new())
    }

    async fn run(
        &self,
        arguments: Self::Arguments,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError>;
}

#[async_trait]
impl<T: Builtin> Tool for T {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: T::NAME.to_owned(),
            description: format!("{}{}", T::DESCRIPTION, self.addendum()),
            parameters: schema_of::<T::Arguments>(),
        }
    }

    fn is_read_only(&self) -> bool {
        T::READ_ONLY
    }

    fn is_resumable(&self) -> bool {
        T::RESUMABLE
    }

    fn actions(&self, arguments: &Value) -> Result<Vec<Action>, ToolError> {
        <T as Builtin>::actions(parse(arguments)?)
    }

    async fn call(
        &self,
        arguments: &Value,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        self.run(parse(arguments)?, context).await
    }
}

/// Made once: a server starts many agents.
fn schema_of<T: JsonSchema + 'static>() -> Value {
    static MADE: Mutex<BTreeMap<TypeId, Value>> = Mutex::new(BTreeMap::new());
    let make = || {
        let settings = SchemaSettings::draft07()
            .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None))
            .with_transform(RecursiveTransform(simplify));
        settings.into_generator().into_root_schema_for::<T>().into()
    };
    lock(&MADE).entry(TypeId::of::<T>()).or_insert_with(make).clone()
}

fn parse<T: DeserializeOwned>(arguments: &Value) -> Result<T, ToolError> {
    let invalid = |cause| ToolError::Failed(format!("Invalid arguments: {cause}"));
    if !arguments.is_object() {
        return Err(invalid("they must be one JSON object.".to_owned()));
    }
    serde_path_to_error::deserialize(arguments).map_err(|error| invalid(error.to_string()))
}

/// Leaves the plain schema that every provider and local server accepts.
fn simplify(schema: &mut Schema) {
    for keyword in ["title", "format", "minimum", "additionalProperties"] {
        schema.remove(keyword);
    }
    if let Some(kind) = schema.get_mut("type")
        && let Some(first) = kind.get(0).cloned()
    {
        *kind = first;
    }
}
