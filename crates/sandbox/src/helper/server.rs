//! The helper's inner process: a thread for each request of the host.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::{self, PanicHookInfo};
use std::sync::{Arc, Mutex};

use rustix::process::Pid;

use super::blocking::{self, block_on};
use super::children::Children;
use super::{files, job, platform, process, relay, system};
use crate::lock;
use crate::mux::{Mux, Side, Stream};
use crate::plan::Plan;
use crate::wire::{self, Pipe, Request, Started};

pub(super) struct Server {
    pub(super) plan: Arc<Plan>,
    pub(super) children: Children,
    pub(super) unattached: Mutex<HashMap<(i32, Pipe), process::Unattached>>,
    /// Held while a file is put in place, so that the server never exits halfway through.
    pub(super) committing: Mutex<()>,
}

impl Server {
    /// A command with the sandbox's environment and folder.
    pub(super) fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> std::process::Command {
        let mut command = std::process::Command::new(program);
        command.env_clear().envs(&self.plan.env.0).current_dir(&self.plan.workspace);
        command
    }
}

/// Returns only if it could not start.
pub(super) fn run(
    plan: Plan,
    host: &UnixStream,
    children: Children,
    proxy: Option<TcpListener>,
    ready: &Started,
) -> io::Result<()> {
    panic::set_hook(Box::new(end_on_panic));
    let server = Arc::new(Server {
        plan: Arc::new(plan),
        children,
        unattached: Mutex::default(),
        committing: Mutex::default(),
    });
    let outgoing = Mutex::new(host.try_clone()?);
    let mux = Mux::new(Side::Helper, move |frame| drop(lock(&outgoing).write_all(&frame)));
    let reaper = server.clone();
    blocking::spawn(move || reaper.children.reap_forever())?;
    wire::write(host, ready)?;

    let (mut input, mut chunk) = (Vec::new(), [0; 8192]);
    let watched = [Some(host.as_fd()), proxy.as_ref().map(AsFd::as_fd)];
    while let Ok([from_host, for_proxy]) = blocking::readable(watched, None) {
        if let Some(listener) = proxy.as_ref().filter(|_| for_proxy) {
            relay::accept(listener, &mux);
        }
        if !from_host {
            continue;
        }
        let Ok(count @ 1..) = (&*host).read(&mut chunk) else { break };
        input.extend(&chunk[..count]);
        let Ok(opened) = mux.receive(&mut input) else { break };
        for stream in opened {
            let server = server.clone();
            // If no thread can be had the stream closes, which fails that one request.
            let _ = blocking::spawn(move || drop(answer(&server, &stream)));
        }
    }
    let _quiet = (lock(&server.committing), server.children.freeze());
    platform::end_descendants();
    system::exit(0)
}

/// Ends the sandbox, so that no call waits for a thread that is gone. The report is cut short, as
/// the host reads this pipe only at the end, and a write that filled it would never return.
fn end_on_panic(panic: &PanicHookInfo<'_>) {
    let report = panic.to_string().replace('\n', " ");
    let _ = writeln!(io::stderr(), "The sandbox's helper {report:.500}");
    system::exit(1)
}

fn answer(server: &Server, stream: &Stream) -> io::Result<()> {
    match block_on(stream.receive())? {
        Request::Shell(script) => job::run(server, stream, &script),
        Request::Spawn(command) => process::run(server, stream, &command),
        Request::Attach { pid, pipe, until_exit } => {
            process::attach(server, stream, pid, pipe, until_exit)
        }
        Request::EndGroup { pid, gently } => {
            if let Some(leader) = Pid::from_raw(pid) {
                server.children.end_group(leader, gently);
            }
            block_on(stream.send(&()))
        }
        Request::Connect(addresses) => relay::connect(stream, &addresses),
        Request::File(request) => files::answer(server, stream, request),
    }
}
