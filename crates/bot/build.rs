//! Embeds the TypeScript package, so that a bot needs none from a registry, and the templates.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn main() -> Outcome {
    embed_package()?;
    embed_templates()
}

fn embed_package() -> Outcome {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../../packages/sdk/src");
    // A debug build prefers the checkout's files, so that editing them rebuilds nothing.
    let is_debug = env::var("PROFILE")? == "debug";
    let watched = if is_debug { Path::new("build.rs") } else { &root };
    println!("cargo::rerun-if-changed={}", watched.display());

    let mut files = Vec::new();
    collect(&root, &mut files)?;
    files.retain(|path| path.extension().is_some_and(|it| it == "ts"));
    files.sort();
    let checkout = is_debug.then_some(&root);
    let mut code = format!("const CHECKOUT: Option<&str> = {checkout:?};\n");
    code += "const SOURCES: &[(&str, &str)] = &[\n";
    for file in files {
        writeln!(code, "({:?}, {:?}),", file.strip_prefix(&root)?, fs::read_to_string(&file)?)?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("package.rs"), code + "];\n")?)
}

fn embed_templates() -> Outcome {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../../templates");
    println!("cargo::rerun-if-changed={}", root.display());
    let mut files = Vec::new();
    collect(&root, &mut files)?;
    files.sort();

    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for file in &files {
        let path = file.strip_prefix(&root)?.to_string_lossy().into_owned();
        if let Some((name, path)) = path.split_once('/') {
            let entry = (path.to_owned(), fs::read_to_string(file)?);
            folders.entry(name.to_owned()).or_default().push(entry);
        }
    }
    let mut code = "const FOLDERS: &[Template] = &[\n".to_owned();
    for (name, files) in folders {
        writeln!(code, "Template {{ name: {name:?}, files: &{files:?} }},")?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("templates.rs"), code + "];\n")?)
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with('.') || name == "node_modules" {
            continue;
        }
        if path.is_dir() {
            collect(&path, files)?;
        } else {
            files.push(path);
        }
    }
    Ok(())
}
