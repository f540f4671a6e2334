#![cfg(test)]

mod conformance;
mod forgejo;
mod github;
mod hosted;
mod slack;
mod trackers;
