//! Selections from an array.

pub(super) use crate::decode::{Pick, flat_positions};
