//! From a field's place in a file to its bytes.
//!
//! This module alone decides whether a file is the one that was indexed (`file`), and which of its bytes to
//! ask for (`field` and `cost`). It starts from a [`FieldRef`], and never looks a field up itself.

mod cost;
mod field;
mod file;
mod query;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use field::Fetcher;
pub(crate) use file::{FileState, examine, gone, resized};
pub(crate) use query::FieldQuery;
