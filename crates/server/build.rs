//! Embeds the dashboard's styles and scripts.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("assets");
    // A debug build prefers the checkout's files, so that editing them rebuilds nothing.
    let is_debug = env::var("PROFILE")? == "debug";
    println!("cargo::rerun-if-changed={}", if is_debug { "build.rs" } else { "assets" });

    let files = fs::read_dir(&root)?.map(|entry| entry.map(|entry| entry.path()));
    let mut files = files.collect::<Result<Vec<_>, _>>()?;
    files
        .retain(|file| file.extension().is_some_and(|it| it == "css" || it == "js" || it == "svg"));
    files.sort();
    let mut code = format!("const CHECKOUT: Option<&str> = {:?};\n", is_debug.then_some(&root));
    code += "const FILES: &[(&str, &str)] = &[\n";
    for file in files {
        writeln!(code, "({:?}, {:?}),", file.strip_prefix(&root)?, fs::read_to_string(&file)?)?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("assets.rs"), code + "];\n")?)
}
