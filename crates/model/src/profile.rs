//! What is known of one model, from its entry and the catalogue.

use drover_config::{ModelEntry, ReasoningEffort};
use drover_protocol::{Api, Spend, Usage};
use reqwest::Url;
use serde_json::{Map, Value};

use crate::ModelInfo;
use crate::catalogue::{self, Tariff, Thinking};

const DEFAULT_CONTEXT_WINDOW: u64 = 128_000;
const DEFAULT_OUTPUT_TOKENS: u64 = 32_000;

/// The services that extend Chat Completions in a way that matters here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    OpenAi,
    Gemini,
    OpenRouter,
    Plain,
}

pub(crate) struct Profile {
    pub info: ModelInfo,
    pub id: String,
    pub api: Api,
    pub dialect: Dialect,
    pub effort: Option<ReasoningEffort>,
    pub thinking: Thinking,
    pub extra_body: Map<String, Value>,
    /// Whether the output limit comes from the settings, and so is to be sent with every request.
    output_is_capped: bool,
    tariff: Option<Tariff>,
}

/// Whether the settings or the catalogue say what the model costs.
pub fn has_price(entry: &ModelEntry) -> bool {
    tariff(entry).is_some()
}

fn tariff(ModelEntry { provider, id, settings }: &ModelEntry) -> Option<Tariff> {
    let from_maker = catalogue::find(id).filter(|listing| listing.provider == provider.name);
    let written = settings.price.map(|price| Tariff { price, surcharge: None });
    written.or(from_maker.and_then(|listing| listing.tariff))
}

impl Profile {
    pub(crate) fn new(entry: &ModelEntry, url: &Url) -> Self {
        let ModelEntry { provider, id, settings } = entry;
        let dialect = match (provider.name.as_str(), url.host_str().unwrap_or_default()) {
            (_, "api.openai.com") => Dialect::OpenAi,
            ("gemini", _) | (_, "generativelanguage.googleapis.com") => Dialect::Gemini,
            ("openrouter", _) | (_, "openrouter.ai") => Dialect::OpenRouter,
            _ => Dialect::Plain,
        };
        // A model keeps its limits wherever it is served, but not its price.
        let listing = catalogue::find(id.rsplit('/').next().unwrap_or(id));
        let tariff = tariff(entry);

        let context_window = settings.context_window.or(listing.map(|it| it.context_window));
        let context_window = context_window.unwrap_or(DEFAULT_CONTEXT_WINDOW);
        let listed_output = listing.and_then(|listing| listing.max_output_tokens);
        let max_output_tokens = settings.max_output_tokens.unwrap_or_else(|| match listed_output {
            Some(tokens) => tokens.min(context_window.div_ceil(2)),
            None => DEFAULT_OUTPUT_TOKENS.min(context_window.div_ceil(4)),
        });
        Self {
            info: ModelInfo {
                name: entry.name(),
                context_window,
                max_output_tokens,
                price: tariff.map(|tariff| tariff.price),
                images: settings.images.unwrap_or(true),
            },
            id: id.clone(),
            api: provider.api,
            dialect,
            effort: settings.reasoning,
            thinking: listing.map_or(Thinking::Unstated, |listing| listing.thinking),
            extra_body: settings.extra_body.clone(),
            output_is_capped: settings.max_output_tokens.is_some(),
            tariff,
        }
    }

    /// The output limit to send. With none, the server's own applies.
    pub(crate) fn output_limit(&self, cap: Option<u64>) -> Option<u64> {
        let limit = self.info.max_output_tokens;
        cap.map(|cap| cap.min(limit).max(1)).or(self.output_is_capped.then_some(limit))
    }

    /// `reported_cost` counts only from a service that is known to state it in dollars.
    pub(crate) fn spend(&self, usage: Usage, reported_cost: Option<f64>) -> Spend {
        let reported = reported_cost.filter(|_| self.dialect == Dialect::OpenRouter);
        Spend { usage, cost_usd: reported.or(self.tariff.map(|tariff| tariff.cost_usd(&usage))) }
    }
}
