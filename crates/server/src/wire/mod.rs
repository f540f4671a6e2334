//! The JSON of REST v1, of which v0 borrows a part.
//!
//! Requests may hold nulls and unknown fields, as real clients' do. Replies hold no null.

pub(crate) mod extras;
pub(crate) mod objects;
pub(crate) mod offer;
pub(crate) mod prompt;
pub(crate) mod requests;

use std::ops::RangeInclusive;

use crate::error::ApiError;

pub(crate) fn check_length(
    field: &str,
    text: &str,
    characters: RangeInclusive<usize>,
) -> Result<(), ApiError> {
    if characters.contains(&text.chars().count()) {
        return Ok(());
    }
    let (least, most) = characters.into_inner();
    Err(ApiError::invalid(format!("`{field}` must have {least} to {most} characters")))
}

fn check_count(field: &str, count: usize, most: usize) -> Result<(), ApiError> {
    if count > most {
        return Err(ApiError::invalid(format!("`{field}` may hold {most} at most, not {count}")));
    }
    Ok(())
}
