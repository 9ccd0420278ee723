//! A [`zarrs`] store over a GRIB collection, and the codec that decodes its chunks.
//!
//! [`Store`] presents a collection as a read-only Zarr v3 group. Each chunk of a data variable is one
//! GRIB message, which [`GribCodec`] decodes, whole or in part. The codec registers itself with zarrs
//! under the name `gribzarr`.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use gribzarr::zarr::{Store, zarrs::array::Array};
//!
//! let store = Arc::new(Store::open(&["gfs.gribzarr"], &gribzarr::Options::default())?);
//! let t2m = Array::open(store, "/t2m")?;
//! // Time, step, latitude and longitude. Only these rows of the four fields are decoded.
//! let cutout: Vec<f32> = t2m.retrieve_array_subset(&[0..1, 0..4, 100..110, 200..210])?;
//! assert_eq!(cutout.len(), 400);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod codec;
mod store;

pub use codec::GribCodec;
pub use store::Store;
/// The release of zarrs whose traits are implemented here.
pub use zarrs;
