//! With the real Chromium, Xvfb, openbox, xdotool and ffmpeg.

mod browsing;
mod desktop;
mod serving;
mod visiting;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use drover_protocol::Api;
use drover_testkit::{Received, ScriptedModel, Step};
use serde_json::{Value, json};

use crate::support::{Fixture, assert_contains};

const SITE: [(&str, &str); 3] = [
    ("index.html", include_str!("site/index.html")),
    ("controls.html", include_str!("site/controls.html")),
    ("pad.html", include_str!("site/pad.html")),
];

/// On the sandbox's own loopback.
const PORT: u16 = 18_472;

/// A call, and words that its result must have.
struct Move(&'static str, Value, &'static str);

fn browser(arguments: Value, expected: &'static str) -> Move {
    Move("browser", arguments, expected)
}

fn computer(arguments: Value, expected: &'static str) -> Move {
    Move("computer", arguments, expected)
}

fn shell(command: &str, expected: &'static str) -> Move {
    Move("shell", json!({"command": command}), expected)
}

/// Also prints the sandbox's PID namespace.
fn serve_site() -> Move {
    let start = format!(
        "/usr/bin/python3 -um http.server -b 127.0.0.1 {PORT} > \"$TMPDIR/site\" 2>&1 &
         until grep -qs Serving \"$TMPDIR/site\"; do sleep 0.05; done; readlink /proc/self/ns/pid"
    );
    shell(&start, "pid:[")
}

fn open(page: &str, expected: &'static str) -> Move {
    let url = format!("http://localhost:{PORT}/{page}");
    browser(json!({"action": "navigate", "url": url, "timeout_ms": 120_000}), expected)
}

fn click(element: &str, expected: &'static str) -> Move {
    browser(json!({"action": "click", "ref": element}), expected)
}

/// A repository with the site, and a model that makes the moves. A `ref` is the start of a line of
/// the latest tree that has it. `adjust` sees each step before it is sent.
fn playing(
    api: Api,
    moves: &[Move],
    adjust: impl Fn(&Received, Step) -> Step + Send + Sync + 'static,
) -> Fixture {
    let calls: Vec<_> = moves.iter().map(|Move(tool, call, _)| (*tool, call.clone())).collect();
    let model = ScriptedModel::respond_with(move |request| {
        let results = request.tool_results();
        let Some((tool, mut arguments)) = calls.get(results.len()).cloned() else {
            return adjust(request, Step::text("Done."));
        };
        if let Some(wanted) = arguments["ref"].as_str() {
            let mut lines = results.iter().rev().flat_map(|result| result.lines());
            let line = lines.find(|line| line.trim().starts_with(wanted));
            let found = line.and_then(|line| line.rsplit_once('[')?.1.strip_suffix(']'));
            arguments["ref"] = found.unwrap_or(wanted).to_owned().into();
        }
        adjust(request, Step::call(tool, arguments))
    });
    let fixture = Fixture::with_model(model, api);
    SITE.iter().for_each(|(name, page)| fixture.write(name, page));
    fixture
}

fn play(moves: &[Move]) -> Fixture {
    playing(Api::Chat, moves, |_, step| step)
}

#[track_caller]
fn check(fixture: &Fixture, moves: &[Move]) -> Vec<String> {
    let results = fixture.last_request().tool_results();
    for (Move(tool, arguments, expected), result) in moves.iter().zip(&results) {
        println!("> {tool} {arguments}\n{result}");
        assert_contains(result, expected);
    }
    assert_eq!(results.len(), moves.len());
    results
}

/// The processes of the sandbox in which [`serve_site`] ran, which must still be there.
#[derive(Debug)]
struct Processes(Vec<(PathBuf, String)>);

impl Processes {
    fn of(request: &Received) -> Self {
        let namespace = request.tool_results()[0].lines().next().unwrap().to_owned();
        let all = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        let inside = all.filter(|it| {
            fs::read_link(it.join("ns/pid")).is_ok_and(|link| link == Path::new(&namespace))
        });
        Self(inside.filter_map(|it| Some((it.clone(), name_of(&it)?))).collect())
    }

    fn running(&self) -> Vec<&str> {
        let alive = self.0.iter().filter(|(folder, name)| name_of(folder).as_ref() == Some(name));
        alive.map(|(_, name)| name.as_str()).collect()
    }
}

fn name_of(process: &Path) -> Option<String> {
    Some(fs::read_to_string(process.join("comm")).ok()?.trim().to_owned())
}

/// Fails unless it is H.264 that decodes without a fault, with its index before its frames.
#[track_caller]
fn assert_playable(video: &Path) {
    let entries = "stream=codec_name,pix_fmt,width,height";
    let mut probe = Command::new("ffprobe");
    probe.args(["-v", "error", "-count_frames", "-show_entries", entries, "-of", "csv"]).arg(video);
    let probed = probe.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&probed.stderr), "");
    assert_eq!(String::from_utf8_lossy(&probed.stdout), "stream,h264,1280,800,yuv420p\n");
    let bytes = fs::read(video).unwrap();
    let place = |name: &[u8]| bytes.windows(4).position(|it| it == name);
    assert!(place(b"moov") < place(b"mdat") && place(b"mvex").is_none());
}
