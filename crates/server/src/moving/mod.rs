//! The routes through which work moves between a checkout and this server.

mod changes;
mod preview;
mod transfers;

use drover_workspace::CloudError;
use utoipa::ToSchema;
use utoipa_axum::routes;

pub(crate) use self::changes::{MAX_DIFF_BYTES, diff_of};
pub(crate) use self::transfers::redeem;
use crate::error::{ApiError, Code};
use crate::routes::Routes;

pub(crate) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(preview::preview_agent))
        .routes(routes!(transfers::upload_transfer))
        .routes(routes!(changes::export_changes))
        .routes(routes!(changes::get_diff))
}

/// Commits and files, in a form that only the `drover` command writes and reads.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
struct Packed(#[expect(dead_code, reason = "it is only described")] Vec<u8>);

fn refusal(error: CloudError) -> ApiError {
    let code = match error {
        CloudError::Transfer(_) | CloudError::Invalid(_) => Code::ValidationError,
        CloudError::Busy => Code::AgentBusy,
        _ if error.is_unavailable() => return ApiError::unavailable(error),
        CloudError::System(_) | CloudError::Settings(_) | CloudError::Store(_) => {
            return ApiError::internal(error);
        }
        _ => Code::Conflict,
    };
    ApiError::new(code, &error).with_help(error.help())
}
