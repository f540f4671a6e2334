//! Drover's sandbox: isolation, processes, file operations and the egress proxy.
//!
//! A [`Sandbox`] is one helper process, which is this same binary started again. The host works
//! out a plan (what can be seen, what can be written, which variables are set), the helper
//! confines itself to it, and every command and file operation then runs there, over one pipe.

#![allow(unsafe_code, reason = "fork, namespaces and a few mount calls have no safe wrappers")]

mod capture;
mod disk;
mod egress;
mod error;
mod files;
mod helper;
mod job;
mod limits;
mod link;
mod machine;
mod mux;
mod paths;
mod plan;
mod process;
mod programs;
mod sandbox;
mod spawn;
mod spec;
mod vm;
mod wire;
mod workshop;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use disk::{Disk, OverlaySupport};
pub use egress::{Answer, Brokered, Courier, Egress, EgressError, Fetched, Reach, Reason, Refusal};
pub use error::{FileError, SandboxError};
pub use files::{Entry, EntryKind, Excerpt, Expect, Listing, Match, Search};
pub use helper::run_if_helper;
pub use job::{Captured, Exit, Job, JobReport};
pub use machine::{Image, Machine, SERVER_WORKSPACE, check_server};
pub use mux::Stream;
pub use process::{Command, Output, Process};
pub use sandbox::{Probe, Sandbox, probe};
pub use spawn::{expect_many, expect_one};
pub use spec::{Local, Spec};
pub use vm::check_vm;
pub use workshop::Workshop;

/// Calls [`run_if_helper`] before `main`, for test binaries, whose `main` is not theirs to write.
#[macro_export]
macro_rules! serve_as_helper_in_tests {
    () => {
        #[used]
        #[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
        #[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
        static SERVE_AS_HELPER: extern "C" fn() = {
            extern "C" fn serve() {
                $crate::run_if_helper();
            }
            serve
        };
    };
}

/// A panic elsewhere must not also take down the threads that share its lock.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
