//! Read collections of GRIB files as one Zarr store.
//!
//! Each module uses only those listed before it: [`source`] (bytes), [`grib`] (messages),
//! [`grid`] and [`product`] (what headers say), [`tables`] (names), [`inventory`] (filters),
//! [`decode`] (values) and [`geo`] (interpolation).

pub mod collection;
pub mod dataset;
pub mod decode;
mod error;
pub mod extract;
pub mod geo;
pub mod grib;
pub mod grid;
pub mod index;
pub mod inventory;
pub mod options;
pub mod parallel;
pub mod product;
pub mod read;
pub mod source;
pub mod tables;

pub use error::{Error, ErrorKind, Result};
pub use options::Options;
