//! Sets a server's wall clock from outside, so that the product needs no way to.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use jiff::Timestamp;

use crate::support::{Launch, Server};

pub(crate) struct Clock(File);

impl Clock {
    /// It holds from the server's next launch, and goes on ticking from wherever it is set.
    pub(crate) fn of(server: &mut Server, time: &str) -> Self {
        let [source, library, offset] =
            ["clock.c", "clock.so", "clock"].map(|name| server.root.join(name));
        fs::write(&source, include_str!("clock.c")).unwrap();
        let mut compiler = server.program("cc");
        compiler.args(["-shared", "-fPIC", "-o"]).args([&library, &source]).finish().exits(0);
        let clock = Self(File::create(&offset).unwrap());
        clock.set(time);
        let variables = [("LD_PRELOAD", library), ("TEST_CLOCK", offset)];
        server.env.extend(variables.map(|(name, path)| (name.into(), path.display().to_string())));
        clock
    }

    /// To within a second after `time`.
    pub(crate) fn set(&self, time: &str) {
        let seconds = time.parse::<Timestamp>().unwrap().as_second() - Timestamp::now().as_second();
        self.0.write_all_at(&seconds.to_ne_bytes(), 0).unwrap();
    }
}
