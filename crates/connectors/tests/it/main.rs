#![cfg(test)]

mod github;
mod slack;
