//! Read collections of GRIB files as one Zarr store.
//!
//! [`collection::open`] gives a [`read::Reader`] for an index or for GRIB files, and
//! [`collection::Indexing`] writes an index. With the `zarr` feature, the `zarr` module makes a reader a
//! store for zarrs. `docs/architecture.md` maps the other modules.

#[cfg(feature = "cli")]
pub mod cli;
pub mod collection;
#[cfg(feature = "zarr")]
pub mod convert;
#[cfg(feature = "cuda")]
pub mod cuda;
pub mod dataset;
#[cfg(feature = "export")]
pub mod export;
pub mod extract;
mod fetch;
pub mod geo;
pub mod index;
pub mod inventory;
pub mod options;
mod output;
pub mod parallel;
#[cfg(feature = "python")]
mod python;
pub mod read;
pub mod report;
pub mod scan;
#[cfg(feature = "serve")]
pub mod serve;
pub mod source;
#[cfg(feature = "zarr")]
pub mod zarr;

pub use gribzarr_codec::{Error, ErrorKind, Result};
use gribzarr_codec::{decode, grid, message, product, tables};
pub use options::Options;
