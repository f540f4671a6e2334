//! Chromium's command line.

use std::path::PathBuf;

use drover_protocol::SandboxLevel;
use drover_sandbox::{Command, Sandbox};

use crate::SCREEN;
use crate::needs::CHROMIUM;

/// Chromium speaks DevTools on descriptors 3 and 4, so it needs no port. Loopback goes through the
/// proxy as it does for commands: the sandbox's own servers first, then those that the policy opens.
const SCRIPT: &str = r#"
exec 3<&0 4>&1 </dev/null >&2
rm -rf "$DROVER_BROWSER" && mkdir -p "$DROVER_BROWSER/profile/Default" && cd "$DROVER_BROWSER" || exit
echo "$DROVER_PREFERENCES" > profile/Default/Preferences
# It makes a socket there, whose whole path may have only 107 bytes.
export TMPDIR=.
[ -z "$HTTP_PROXY" ] || set -- --proxy-server="$HTTP_PROXY" --proxy-bypass-list='<-loopback>' "$@"
[ "$(id -u)" != 0 ] || set -- --no-sandbox "$@"
for name in $DROVER_NAMES; do
    command -v "$name" >/dev/null && exec "$name" --user-data-dir="$HOME/profile" "$@"
done
echo "None of these is installed: $DROVER_NAMES"
exit 127
"#;

const FLAGS: &[&str] = &[
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--password-store=basic",
    // Nothing of the browser's own comes between the model and the page.
    "--no-first-run",
    "--no-default-browser-check",
    "--test-type",
    "--deny-permission-prompts",
    "--disable-hang-monitor",
    "--disable-popup-blocking",
    "--disable-smooth-scrolling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    // With all of a tab's frames in one process, one session can read them.
    "--disable-site-isolation-trials",
    // It makes no requests of its own.
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-client-side-phishing-detection",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-field-trial-config",
    "--disable-quic",
    "--disable-sync",
    "--no-pings",
    "--disable-features=AimEnabled,AimServerEligibilityEnabled,AutofillServerCommunication,\
     BackForwardCache,HttpsUpgrades,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,\
     PreconnectToSearch,Translate",
    // These have no switch. Chromium refuses port 1 before it opens any connection.
    "--component-updater=url-source=https://off.invalid:1",
    "--gaia-url=https://off.invalid:1",
    "--gcm-checkin-url=https://off.invalid:1",
];

/// What only a profile can turn off. The address bar would send each keystroke to a search engine.
const PREFERENCES: &str = r#"{
    "autofill": {"credit_card_enabled": false, "profile_enabled": false},
    "credentials_enable_service": false,
    "default_search_provider": {"enabled": false},
    "net": {"network_prediction_options": 2},
    "profile": {"password_manager_leak_detection": false},
    "safebrowsing": {"enabled": false},
    "search": {"suggest_enabled": false},
    "spellcheck": {"dictionaries": [], "dictionary": ""},
    "browser": {"enable_spellchecking": false}
}"#;

/// All that it writes is in here.
pub(super) fn home(sandbox: &Sandbox) -> PathBuf {
    sandbox.temp_dir().join("drover-browser")
}

pub(super) fn command(sandbox: &Sandbox, display: Option<&str>) -> Command {
    let home = home(sandbox);
    let mut command = Command::new("sh")
        .args(["-c", SCRIPT, "sh"])
        .args(FLAGS)
        .arg(format!("--window-size={},{}", SCREEN.0, SCREEN.1))
        .env("DROVER_NAMES", CHROMIUM.join(" "))
        .env("DROVER_PREFERENCES", PREFERENCES);
    for name in ["DROVER_BROWSER", "HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"] {
        command = command.env(name, &home);
    }
    // Its own sandbox needs user namespaces, which ours refuses.
    if sandbox.level() != SandboxLevel::Off {
        command = command.arg("--no-sandbox");
    }
    match display {
        Some(display) => {
            command.env("DISPLAY", display).args(["--ozone-platform=x11", "--start-maximized"])
        }
        None => command.arg("--headless"),
    }
    .arg("about:blank")
}
