use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;

use tar::EntryType::{Char, Directory, Link, Regular, Symlink};
use tar::{Builder, Header};
use tempfile::TempDir;

use super::*;

/// Each is a kind, a name, and its contents or target. The names are written as they are.
fn tar(entries: &[(EntryType, &str, &[u8])]) -> Vec<u8> {
    let mut tar = Builder::new(Vec::new());
    for &(kind, name, mut data) in entries {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        if kind != Regular {
            header.set_link_name_literal(std::mem::take(&mut data)).unwrap();
        }
        header.set_entry_type(kind);
        header.set_mode(if kind == Directory { 0o500 } else { 0o6755 });
        header.set_mtime(1000);
        header.set_size(data.len() as u64);
        header.set_cksum();
        tar.append(&header, data).unwrap();
    }
    tar.into_inner().unwrap()
}

struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        fs::create_dir(scratch.at("outside")).unwrap();
        fs::write(scratch.at("outside/kept"), "kept").unwrap();
        scratch
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    /// Also checks that nothing outside the root has changed.
    fn unpack(&self, layers: &[Vec<u8>]) -> io::Result<Defaults> {
        let names: Vec<_> = (0..layers.len()).map(|number| format!("{number}.tar")).collect();
        let manifest = serde_json::json!([{"Config": "c.json", "Layers": names}]).to_string();
        let config = br#"{"config": {"Env": ["A=b=c", "junk"], "User": "dev"}}"#;
        let mut entries = vec![(Regular, "c.json", &config[..])];
        entries.extend(names.iter().zip(layers).map(|(name, it)| (Regular, &name[..], &it[..])));
        entries.push((Regular, "./manifest.json", manifest.as_bytes()));
        fs::write(self.at("image.tar"), tar(&entries)).unwrap();
        let outcome = unpack(&self.at("image.tar"), &self.at("root"));
        assert_eq!(self.names(""), ["image.tar", "outside", "root"]);
        assert_eq!(self.names("outside"), ["kept"]);
        assert_eq!(fs::read(self.at("outside/kept")).unwrap(), b"kept");
        assert_eq!(self.at("outside/kept").metadata().unwrap().nlink(), 1);
        outcome
    }

    fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.at(folder)).unwrap().flatten();
        let mut names: Vec<_> = entries.map(|it| it.file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

#[test]
fn later_layers_replace_and_remove_what_earlier_ones_made() {
    let first = tar(&[
        (Directory, "./", b""),
        (Directory, "usr/bin/", b""),
        (Symlink, "bin", b"/usr/bin"),
        (Regular, "bin/old", b"old"),
        (Regular, "opt/stale", b""),
        (Regular, "opt/inner/stale", b""),
        (Regular, "swap/file", b""),
        (Char, "null", b""),
    ]);
    let mut second = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    let entries = tar(&[
        (Regular, "opt/inner/new", b""),
        (Regular, "opt/.wh..wh..opq", b""),
        (Regular, "/bin/tool", b"tool"),
        (Link, "bin/alias", b"bin/tool"),
        (Regular, "swap", b"now a file"),
    ]);
    second.write_all(&entries).unwrap();
    let third = zstd::encode_all(&tar(&[(Regular, "bin/.wh.old", b"")])[..], 1).unwrap();

    let scratch = Scratch::new();
    let defaults = scratch.unpack(&[first, second.finish().unwrap(), third]).unwrap();
    assert_eq!(
        (defaults.variables, &defaults.user[..]),
        ([("A".into(), "b=c".into())].into(), "dev")
    );
    assert_eq!(scratch.names("root"), ["bin", "opt", "swap", "usr"]);
    assert_eq!(scratch.names("root/usr/bin"), ["alias", "tool"]);
    assert_eq!([scratch.names("root/opt"), scratch.names("root/opt/inner")], [["inner"], ["new"]]);
    assert_eq!(fs::read(scratch.at("root/swap")).unwrap(), b"now a file");
    let tool = scratch.at("root/usr/bin/tool").metadata().unwrap();
    assert_eq!((tool.mode() & 0o7777, tool.nlink(), tool.mtime()), (0o755, 2, 1000));
}

#[test]
fn a_path_that_leaves_the_root_is_refused() {
    for entry in [
        (Regular, "../outside/new", &b""[..]),
        (Regular, "a/../../outside/kept", b"changed"),
        (Directory, "..", b""),
        (Regular, "../outside/.wh.kept", b""),
        (Regular, "../outside/.wh..wh..opq", b""),
        (Regular, ".wh...", b""),
        (Link, "stolen", b"../outside/kept"),
        (Symlink, ".", b"../outside"),
    ] {
        let error = Scratch::new().unpack(&[tar(&[entry])]).unwrap_err().to_string();
        assert!(error.ends_with("is refused, as it leaves the image's root"), "{entry:?}: {error}");
    }
}

#[test]
fn a_link_leads_only_to_places_inside_the_root() {
    for is_absolute in [true, false] {
        let scratch = Scratch::new();
        let target = if is_absolute { scratch.at("outside") } else { "../outside".into() };
        let kept = target.join("kept");
        let links = tar(&[
            (Symlink, "door", target.as_os_str().as_bytes()),
            (Symlink, "file", kept.as_os_str().as_bytes()),
        ]);
        let through = tar(&[
            (Regular, "door/.wh.kept", b""),
            (Regular, "door/.wh..wh..opq", b""),
            (Regular, "door/new", b"inside"),
            (Regular, "file", b"changed"),
        ]);
        scratch.unpack(&[links.clone(), through]).unwrap();
        let inside = Root::new(&scratch.at("root")).unwrap().follow("door/new".as_ref()).unwrap();
        assert_eq!(fs::read(inside).unwrap(), b"inside");
        scratch.unpack(&[links, tar(&[(Link, "stolen", b"door/kept")])]).unwrap_err();
    }
}

#[test]
fn a_damaged_archive_is_an_error() {
    let looped = tar(&[(Symlink, "a", b"a"), (Regular, "a/b", b"")]);
    assert!(Scratch::new().unpack(&[looped]).unwrap_err().to_string().contains("loop"));
    Scratch::new().unpack(&[vec![7; 2000]]).unwrap_err();
    let scratch = Scratch::new();
    fs::write(scratch.at("empty.tar"), tar(&[])).unwrap();
    let error = unpack(&scratch.at("empty.tar"), &scratch.at("root")).unwrap_err();
    assert_eq!(error.to_string(), "it lacks \"manifest.json\"");
}
