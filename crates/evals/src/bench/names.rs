//! File names for text that users chose.

use sha2::{Digest, Sha256};

const MAX_CHARACTERS: usize = 100;

pub(super) fn digest(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}

/// The text itself where that is safe in a path and in a link. Two texts never share a name.
pub(super) fn file_name(text: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
    let plain = text.trim_start_matches(['.', '-']).chars().take(MAX_CHARACTERS);
    let name: String = plain.map(|it| if is_plain(it) { it } else { '_' }).collect();
    if name == text { name } else { format!("{name}~{}", digest(text)) }
}

/// As SWE-bench's harness writes a model's name.
pub(super) fn model_file_name(model: &str) -> String {
    match model.contains("__") {
        true => file_name(model),
        false => file_name(&model.replace('/', "__")),
    }
}
