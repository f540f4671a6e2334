//! Tests of the `drover` binary as people and scripts use it.
#![cfg(test)]

mod support;

mod acp;
mod agents;
mod automations;
mod backup;
mod bench;
mod best_of;
mod bridge;
mod cloud;
mod compaction;
mod computer;
mod context;
mod demo;
mod deploying;
mod doctor;
mod e2e_mcp;
mod e2e_wire;
mod engine;
mod evals;
mod folders;
mod help;
mod hooks;
mod limits;
mod managing;
mod mcp;
mod network;
mod output;
mod people;
mod permissions;
mod questions;
mod resume;
mod sandbox;
mod sdk;
mod serve;
mod shell;
mod signals;
mod steps;
mod subagents;
mod templates;
mod terminal;
mod tools;
mod transcript;
mod usage;
mod worktrees;
