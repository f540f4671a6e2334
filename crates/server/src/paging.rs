//! Lists that come a page at a time, newest first.

use std::str::FromStr;

use drover_store::{BadCursor, Cursor};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::error::ApiError;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Paging {
    #[param(minimum = 1, maximum = 100, default = 20)]
    limit: Option<u32>,
    /// The `nextCursor` of the page before.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Page<T> {
    pub items: Vec<T>,
    /// Absent on the last page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

impl Paging {
    pub(crate) fn first(limit: u32) -> Self {
        Self { limit: Some(limit), cursor: None }
    }

    pub(crate) fn limit(&self) -> Result<u32, ApiError> {
        let limit = Some(self.limit.unwrap_or(20)).filter(|limit| (1..=100).contains(limit));
        limit.ok_or_else(|| ApiError::invalid("`limit` must be from 1 to 100"))
    }

    pub(crate) fn cursor(&self) -> Result<Option<Cursor>, ApiError> {
        self.place()
    }

    /// The cursor of a list that goes by something other than time.
    pub(crate) fn place<T: FromStr>(&self) -> Result<Option<T>, ApiError> {
        let cursor = self.cursor.as_deref().filter(|cursor| !cursor.is_empty());
        cursor.map(str::parse).transpose().map_err(|_| ApiError::invalid(BadCursor))
    }
}

impl<T> Page<T> {
    pub(crate) fn whole(items: impl IntoIterator<Item = T>) -> Self {
        Self { items: items.into_iter().collect(), next_cursor: None }
    }

    /// `rows` were fetched with room for one more than `limit`, to tell whether a page follows.
    pub(crate) fn cut(mut rows: Vec<T>, limit: u32, after: impl Fn(&T) -> Cursor) -> Self {
        let has_more = rows.len() > limit as usize;
        rows.truncate(limit as usize);
        let next_cursor = rows.last().filter(|_| has_more).map(|last| after(last).to_string());
        Self { items: rows, next_cursor }
    }

    pub(crate) fn map<U>(self, convert: impl Fn(&T) -> U) -> Page<U> {
        Page { items: self.items.iter().map(convert).collect(), next_cursor: self.next_cursor }
    }
}
