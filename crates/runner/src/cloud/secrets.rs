//! Sorts a run's secrets by who may see them.

use std::collections::{BTreeMap, BTreeSet};

use drover_protocol::{CloudSpec, Confidential, UserId};
use drover_sandbox::Brokered;
use drover_store::{
    Cloud, RunRecord, RunSecrets, SecretKind, SecretRecord, SecretScope, Store, StoreError,
};
use serde_json::Value;

use crate::redact::Redactor;

pub(super) struct Secrets {
    stored: Vec<SecretRecord>,
    /// Those of the team and the environment, whether or not a user's has the same name.
    shared: Vec<SecretRecord>,
    /// Values that the workspace was given by earlier runs.
    earlier: Vec<String>,
    pub(super) confidential: Confidential,
}

impl Secrets {
    pub(super) async fn of_owner(
        store: &Store,
        owner: UserId,
        spec: &CloudSpec,
    ) -> Result<Self, StoreError> {
        let RunSecrets { own, shared } = store.secrets_for(owner, environment_name(spec)).await?;
        Ok(Self { stored: own, shared, earlier: Vec::new(), confidential: Confidential::default() })
    }

    pub(super) async fn of_run(
        store: &Store,
        cloud: &Cloud,
        run: &RunRecord,
    ) -> Result<Self, StoreError> {
        let mut secrets = Self {
            confidential: store.confidential(&run.id).await?,
            ..Self::of_owner(store, cloud.owner, &cloud.spec).await?
        };
        if let Some(bot) = cloud.bot.clone() {
            // Only its own code has them, and a tool's result may give one away.
            let own = store.secrets_in(&SecretScope::Bot(bot)).await?.into_iter();
            secrets
                .earlier
                .extend(own.filter(|it| it.kind != SecretKind::Variable).map(|it| it.value));
        }
        // A value that has been replaced may still lie in the workspace's files.
        secrets.earlier = store.remember_secrets(&run.agent_id, secrets.hidden()).await?;
        Ok(secrets)
    }

    /// What `install` gets. It has no user's secrets, as its result serves everyone.
    pub(super) fn for_build(&self) -> BTreeMap<String, String> {
        let given = self.shared.iter().filter(|it| !matches!(it.kind, SecretKind::Brokered { .. }));
        given.map(|secret| (secret.name.clone(), secret.value.clone())).collect()
    }

    /// What commands get. A request's own variables win over stored ones.
    pub(super) fn variables(&self) -> BTreeMap<String, String> {
        let given = self
            .stored
            .iter()
            .filter(|secret| matches!(secret.kind, SecretKind::Variable | SecretKind::Runtime));
        let given = given.map(|secret| (secret.name.clone(), secret.value.clone()));
        given.chain(self.confidential.variables.clone()).collect()
    }

    pub(super) fn brokered(&self) -> Vec<Brokered> {
        let brokered = self.stored.iter().filter_map(|secret| match &secret.kind {
            SecretKind::Brokered { url, header } => Some(Brokered {
                name: secret.name.clone(),
                url: url.clone(),
                header: header.clone(),
                value: secret.value.clone(),
            }),
            _ => None,
        });
        brokered.collect()
    }

    /// The values that are kept out of events and commits.
    pub(super) fn hidden(&self) -> Vec<String> {
        let stored = self.stored.iter().chain(&self.shared);
        let stored =
            stored.filter(|it| it.kind != SecretKind::Variable).map(|it| it.value.as_str());
        let servers = self.confidential.mcp_servers.iter().flat_map(BTreeMap::values);
        let all = stored
            .chain(servers.flat_map(credentials))
            .chain(self.earlier.iter().map(String::as_str));
        all.collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect()
    }

    pub(super) fn redactor(&self) -> Redactor {
        Redactor::new(self.hidden().iter().map(String::as_str))
    }

    /// For the system prompt: names only.
    pub(super) fn describe(&self) -> String {
        let names: Vec<_> = self.variables().into_keys().collect();
        let given = (!names.is_empty()).then(|| {
            format!(
                "Commands have these variables; secret values show as [REDACTED]: {}.",
                names.join(", ")
            )
        });
        let brokered = self.brokered().into_iter().map(|Brokered { name, url, .. }| {
            format!("To call {url}, use ${name}_URL in its place: a proxy adds the key.")
        });
        given.into_iter().chain(brokered).collect::<Vec<_>>().join("\n")
    }
}

/// The values in an MCP server's entry that look like keys. Hiding all would spoil ordinary text.
fn credentials(server: &Value) -> impl Iterator<Item = &str> {
    const MIN_LENGTH: usize = 12;
    const HINTS: [&str; 6] = ["AUTH", "COOKIE", "KEY", "PASS", "SECRET", "TOKEN"];
    let tables =
        ["env", "headers", "auth"].into_iter().filter_map(|it| server.get(it)?.as_object());
    let named = tables
        .flatten()
        .filter(|(name, _)| HINTS.iter().any(|hint| name.to_ascii_uppercase().contains(hint)));
    // "Bearer" is no secret.
    let values = named.filter_map(|(_, value)| value.as_str()?.rsplit(' ').next());
    values.filter(|value| value.len() >= MIN_LENGTH && !value.contains("${"))
}

fn environment_name(spec: &CloudSpec) -> &str {
    spec.environment.as_deref().unwrap_or("default")
}
