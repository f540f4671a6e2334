//! An image that a program sends with a prompt.

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_protocol::{Image, Part};

#[derive(Debug, thiserror::Error)]
pub enum BadImage {
    #[error("an image is not base64")]
    Encoding,
    #[error("an image is not a PNG, JPEG, GIF or WebP file")]
    Format,
    #[error("an image is larger than {:.1} MB", Image::MAX_BYTES as f64 / 1e6)]
    Size,
}

/// Providers refuse a file whose label is wrong, so its bytes decide what it is.
pub fn image_part(base64: &str) -> Result<Part, BadImage> {
    let bytes = BASE64_STANDARD.decode(base64.trim()).map_err(|_| BadImage::Encoding)?;
    let media_type = Image::media_type_of(&bytes).ok_or(BadImage::Format)?.to_owned();
    if bytes.len() > Image::MAX_BYTES {
        return Err(BadImage::Size);
    }
    Ok(Part::Image(Image { media_type, data: base64.trim().to_owned() }))
}
