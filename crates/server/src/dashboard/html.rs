//! Markup that may go into a page as it is.

use std::fmt;

use askama::Template;
use askama::filters::{self, HtmlSafe};

use crate::error::ApiError;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Html(String);

impl Html {
    /// The caller has escaped all foreign text in it.
    pub(crate) fn trusted(markup: String) -> Self {
        Self(markup)
    }

    pub(crate) fn of(template: &impl Template) -> Result<Self, ApiError> {
        template.render().map(Self).map_err(ApiError::internal)
    }
}

impl fmt::Display for Html {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl HtmlSafe for Html {}

/// For an element's text or a quoted attribute.
pub(crate) fn escaped(text: &str) -> impl fmt::Display {
    let Ok(escaped) = filters::escape(text, filters::Html);
    escaped.0
}
