//! The desktop's mouse and keyboard.

use drover_sandbox::Command;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Desktop, SCREEN};
use crate::error::{Result, failed};
use crate::{Chord, daemon};

const MAX_TYPED: usize = 2000;
const MAX_NOTCHES: u32 = 50;
const KEY_MS: usize = 20;
/// xdotool lends a key to a letter that the keyboard lacks, and takes it back after this long. A
/// program that is busy until then misses the letter.
const LENT_KEY_MS: usize = 400;
/// For all of one text's lent keys.
const MAX_LENDING_MS: usize = 40_000;

/// Each leaves no key or button held. Places are in pixels from the top left corner.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Input {
    Move {
        x: u32,
        y: u32,
    },
    Click {
        x: u32,
        y: u32,
        #[serde(default)]
        button: Button,
        #[serde(default)]
        double: bool,
    },
    Drag {
        x: u32,
        y: u32,
        to_x: u32,
        to_y: u32,
    },
    /// By notches of the wheel, rightwards and downwards.
    Scroll {
        x: u32,
        y: u32,
        #[serde(default)]
        dx: i32,
        #[serde(default)]
        dy: i32,
    },
    Type {
        text: String,
    },
    /// Such as `Enter` or `Control+l`.
    Press {
        key: String,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Button {
    #[default]
    Left = 1,
    Middle = 2,
    Right = 3,
}

impl Input {
    /// Fails if it is off the screen, too long, or names no key.
    pub fn check(&self) -> Result<()> {
        self.script().map(drop)
    }

    /// xdotool's arguments, none of which holds a space.
    fn script(&self) -> Result<String> {
        Ok(match *self {
            Self::Move { x, y } => go_to(x, y)?,
            Self::Click { x, y, button, double } => {
                let repeat = if double { "--repeat 2 --delay 60" } else { "--delay 0" };
                format!("{} click {repeat} {}", go_to(x, y)?, button as u8)
            }
            Self::Drag { x, y, to_x, to_y } => {
                let (from, to) = (go_to(x, y)?, go_to(to_x, to_y)?);
                // Programs take it for a drag only once the pointer has moved with the button down.
                let halfway = go_to(x.midpoint(to_x), y.midpoint(to_y))?;
                format!("{from} mousedown 1 sleep 0.1 {halfway} sleep 0.1 {to} sleep 0.1 mouseup 1")
            }
            Self::Scroll { x, y, dx, dy } => {
                format!("{}{}{}", go_to(x, y)?, turn(dx, [6, 7]), turn(dy, [4, 5]))
            }
            Self::Type { ref text } if text.chars().count() > MAX_TYPED => {
                return Err(failed(format!(
                    "At most {MAX_TYPED} characters can be typed at once."
                )));
            }
            Self::Type { .. } => typing(KEY_MS),
            Self::Press { ref key } => format!("key {}", key.parse::<Chord>()?.for_xdotool()),
        })
    }
}

impl Desktop {
    pub(crate) async fn input(&self, input: &Input) -> Result<()> {
        let script = input.script()?;
        let Input::Type { text } = input else { return self.xdotool(&script, &[]).await };
        let lent = text.chars().filter(|letter| !letter.is_ascii()).count();
        let delay_ms = (MAX_LENDING_MS / lent.max(1)).clamp(KEY_MS, LENT_KEY_MS);
        let kind = |letter: &char| (!letter.is_ascii()).then(|| letter.is_uppercase());
        let letters: Vec<_> = text.chars().collect();
        for part in letters.chunk_by(|one, next| kind(one) == kind(next)) {
            let typed = String::from_iter(part);
            match kind(&part[0]) {
                None => self.xdotool(&script, typed.as_bytes()).await?,
                Some(false) => self.xdotool(&typing(delay_ms), typed.as_bytes()).await?,
                // X takes a lent key for the small letter, unless Shift is down.
                Some(true) => {
                    let keys = part.iter().map(|it| format!(" shift+U{:04X}", u32::from(*it)));
                    let keys: String = keys.collect();
                    self.xdotool(&format!("key --delay {delay_ms}{keys}"), &[]).await?;
                }
            }
        }
        Ok(())
    }

    async fn xdotool(&self, script: &str, text: &[u8]) -> Result<()> {
        let xdotool = Command::new("xdotool")
            .args(script.split(' '))
            .env("DISPLAY", &self.display)
            .env("LC_ALL", "C.UTF-8");
        daemon::run(&self.sandbox, "xdotool", xdotool, text).await.map(drop)
    }
}

/// From stdin, since any process can read another's arguments.
fn typing(delay_ms: usize) -> String {
    format!("type --delay {delay_ms} --file -")
}

fn go_to(x: u32, y: u32) -> Result<String> {
    let (width, height) = SCREEN;
    match x < width && y < height {
        true => Ok(format!("mousemove {x} {y}")),
        false => {
            Err(failed(format!("({x}, {y}) is off the screen, which is {width} by {height}.")))
        }
    }
}

/// To X, each direction of the wheel is a button.
fn turn(notches: i32, [back, forth]: [u8; 2]) -> String {
    let button = if notches < 0 { back } else { forth };
    match notches.unsigned_abs().min(MAX_NOTCHES) {
        0 => String::new(),
        count => format!(" click --repeat {count} --delay 10 {button}"),
    }
}
