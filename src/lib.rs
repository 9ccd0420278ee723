//! Read collections of GRIB files as one dataset, or as one Zarr store.
//!
//! ```
//! use gribzarr::{Collection, Options};
//!
//! // An index, or GRIB files, folders, globs and URLs.
//! let collection = Collection::open(&["tests/released/format-1/grib/a.grib"], &Options::default())?;
//! let temperature = collection.variable("t")?;
//! // Time, step, level, latitude and longitude.
//! let cutout = temperature.read::<f32>([0..1, 0..1, 0..1, 1..3, 2..6])?;
//! assert_eq!(cutout.len(), 8);
//! # Ok::<(), gribzarr::Error>(())
//! ```
//!
//! [`IndexBuilder`] stores an index, so that a large collection opens at once. With the `zarr` feature, the
//! `zarr` module makes a collection a store for zarrs. To decode single messages, `gribzarr-codec` is enough.

// Only the build with every feature uses all of the private code, so only that one looks for unused code.
#![cfg_attr(not(feature = "python"), allow(dead_code, unused_imports))]

mod api;
#[cfg(feature = "cli")]
mod cli;
mod collection;
#[cfg(feature = "cli")]
mod convert;
#[cfg(feature = "cuda")]
mod cuda;
mod dataset;
#[cfg(feature = "export")]
mod export;
mod extract;
mod fetch;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
#[path = "../tests/fuzz/inside.rs"]
pub mod fuzzing;
mod geo;
mod index;
mod inventory;
mod options;
mod output;
mod parallel;
#[cfg(feature = "python")]
mod python;
mod read;
mod report;
mod scan;
#[cfg(feature = "serve")]
mod serve;
mod source;
mod update;
#[cfg(feature = "zarr")]
pub mod zarr;

pub use api::{Collection, IndexBuilder, Variable};
/// The `gribzarr` command, for `main.rs`.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::run as run_command;
pub use gribzarr_codec::decode::Pick;
pub use gribzarr_codec::threads::set_threads;
pub use gribzarr_codec::{Error, ErrorKind, Result};
use gribzarr_codec::{decode, grid, message, product, tables};
pub use index::{Problem, ProblemKind};
pub use inventory::Filters;
pub use options::{FloatType, Options, TimeAxis, View};
pub use read::Element;
pub use update::Changes;
