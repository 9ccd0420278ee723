//! The names under which the index knows the `fetch` module.

pub use super::places::FieldRef;
pub use crate::fetch::{Fetcher, FieldQuery as Want};
