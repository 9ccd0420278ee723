//! GRIB messages of both editions: their headers, grids, meanings and values.

pub mod decode;
mod error;
#[doc(hidden)]
pub mod fork_safe;
pub mod grid;
pub mod message;
pub mod product;
pub mod tables;
pub mod threads;

pub use error::{Error, ErrorKind, Result};
