//! GRIB messages of both editions: their headers, grids, meanings and values.
//!
//! ```
//! let bytes = std::fs::read("../tests/released/format-1/grib/a.grib")?;
//! let values: Vec<f32> = gribzarr_codec::Record::first(&bytes)?.values()?;
//! # assert_eq!(values.len(), 40);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Record`] is all that most programs need. The modules are the parts that it is made of, for callers that
//! fetch a file in pieces or decode part of a field. The crate reads no files. With the `rayon` feature, it
//! splits a large field across threads.

pub mod decode;
mod error;
#[doc(hidden)]
pub mod fork_safe;
pub mod grid;
pub mod message;
pub mod product;
mod record;
pub mod tables;
pub mod threads;

pub use error::{Error, ErrorKind, Result};
pub use record::Record;
