//! `ctx.host.kv` and `ctx.host.files`.

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_protocol::AgentId;
use drover_store::{Expected, Shelf};
use serde::Deserialize;
use serde_json::{Value, json};

use super::scope::Scope;
use super::unmet::{Reply, Unmet, invalid, parse, unknown};

const MAX_KEY_BYTES: usize = 1024;
const MAX_VALUE_BYTES: usize = 1 << 20;
const MAX_FILE_BYTES: usize = 8 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    key: String,
    value: Value,
    prefix: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct File {
    session_id: Option<AgentId>,
    path: String,
    data: String,
    prefix: String,
}

impl Scope {
    pub(super) async fn kv(&self, action: &str, params: Value) -> Reply {
        let expected = match params.get("ifVersion") {
            None => Expected::Anything,
            Some(Value::String(version)) => Expected::Version(version.clone()),
            Some(_) => Expected::Nothing,
        };
        let Entry { key, value, prefix } = parse(params)?;
        let (store, shelf) = (self.store(), &self.shelf("kv", None));
        if action == "list" {
            return Ok(json!({"keys": store.value_keys(shelf, &prefix).await?}));
        }
        check_name("a key", &key)?;
        Ok(match action {
            "get" => store.value(shelf, &key).await?.map_or(Value::Null, |it| {
                let value: Value = serde_json::from_slice(&it.value).unwrap_or_default();
                json!({"value": value, "version": it.version})
            }),
            "put" => {
                let value = value.to_string().into_bytes();
                if value.len() > MAX_VALUE_BYTES {
                    return Err(invalid("a value takes up to 1 MiB. Put more in `ctx.host.files`"));
                }
                json!({"written": store.set_value(shelf, &key, Some(&value), &expected).await?})
            }
            "delete" => json!({"deleted": store.set_value(shelf, &key, None, &expected).await?}),
            _ => return Err(unknown(action)),
        })
    }

    pub(super) async fn files(&self, action: &str, file: File) -> Reply {
        let File { session_id, path, data, prefix } = file;
        let is_shared = session_id.is_none();
        let session = self.real_session(session_id).await?;
        let whose =
            if is_shared { "shared" } else { session.as_ref().map_or("none", AgentId::as_str) };
        let (store, shelf) =
            (self.store(), &self.shelf(&format!("files {whose}"), session.clone()));
        if action == "list" {
            return Ok(json!({"paths": store.value_keys(shelf, &prefix).await?}));
        }
        check_name("a path", &path)?;
        let any = &Expected::Anything;
        Ok(match action {
            "read" => (store.value(shelf, &path).await?)
                .map_or(Value::Null, |it| json!({"data": BASE64_STANDARD.encode(it.value)})),
            "write" => {
                store.set_value(shelf, &path, Some(&decode(&data)?), any).await?;
                Value::Null
            }
            "delete" => json!({"deleted": store.set_value(shelf, &path, None, any).await?}),
            _ => return Err(unknown(action)),
        })
    }

    /// A rehearsal's starts empty, and goes with its session.
    pub(super) fn shelf(&self, name: &str, agent: Option<AgentId>) -> Shelf {
        let agent = self.session.clone().filter(|_| self.is_rehearsal()).or(agent);
        Shelf { bot: self.bot().name.clone(), name: self.own_name(name), agent }
    }
}

pub(super) fn check_name(what: &str, name: &str) -> Result<(), Unmet> {
    match name.is_empty() || name.len() > MAX_KEY_BYTES || name.contains('\0') {
        true => Err(invalid(format!("{what} takes 1 to {MAX_KEY_BYTES} bytes, and no NUL"))),
        false => Ok(()),
    }
}

pub(super) fn decode(base64: &str) -> Result<Vec<u8>, Unmet> {
    let bytes = BASE64_STANDARD.decode(base64).map_err(|_| invalid("the content is not base64"))?;
    let fits = bytes.len() <= MAX_FILE_BYTES;
    fits.then_some(bytes).ok_or_else(|| invalid("a file takes up to 8 MiB"))
}
