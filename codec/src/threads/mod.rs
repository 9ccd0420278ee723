//! The threads that a large field is split across: a rayon pool with the `rayon` feature, or else the caller's.

#[cfg_attr(not(feature = "rayon"), path = "single.rs")]
mod pool;

pub use pool::*;
