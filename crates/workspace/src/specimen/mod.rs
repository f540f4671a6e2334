//! The files of one commit, cut off from their history, for agents whose work will be graded.

mod sample;
mod shelf;

pub use self::sample::Sample;
pub use self::shelf::{Cut, Shelf, Specimen};
