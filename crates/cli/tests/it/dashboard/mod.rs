//! The dashboard over HTTP, and in `e2e_dashboard` through a browser.

mod agents;
mod automations;
mod demo;
mod e2e_computer;
mod e2e_dashboard;
mod playground;
mod previews;
mod settings;
mod sign_in;
mod single_sign_on;
mod usage;
mod visitor;

pub(crate) use self::e2e_computer::APP;
pub(crate) use self::previews::Preview;
pub(crate) use self::visitor::Visitor;
