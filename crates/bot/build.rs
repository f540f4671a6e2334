//! Embeds the TypeScript package, so that a bot needs none from a registry.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../../packages/sdk/src");
    // A debug build prefers the checkout's files, so that editing them rebuilds nothing.
    let is_debug = env::var("PROFILE")? == "debug";
    let watched = if is_debug { Path::new("build.rs") } else { &root };
    println!("cargo::rerun-if-changed={}", watched.display());

    let mut files = Vec::new();
    collect(&root, &mut files)?;
    files.sort();
    let checkout = is_debug.then_some(&root);
    let mut code = format!("const CHECKOUT: Option<&str> = {checkout:?};\n");
    code += "const SOURCES: &[(&str, &str)] = &[\n";
    for file in files {
        writeln!(code, "({:?}, {:?}),", file.strip_prefix(&root)?, fs::read_to_string(&file)?)?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("package.rs"), code + "];\n")?)
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            collect(&path, files)?;
        } else if path.extension().is_some_and(|it| it == "ts") {
            files.push(path);
        }
    }
    Ok(())
}
