//! A [`zarrs`] store over a GRIB collection, and the codec that decodes its chunks.
//!
//! [`Store`] presents a collection as a read-only Zarr v3 group. Each chunk of a data variable is one
//! GRIB message, which [`GribCodec`] decodes, whole or in part. The codec registers itself with zarrs
//! under the name `gribzarr`.
//!
//! ```
//! use std::sync::Arc;
//!
//! use gribzarr::zarr::{Store, zarrs::array::Array};
//!
//! let store = Store::open(&["tests/released/format-1/grib/a.grib"], &gribzarr::Options::default())?;
//! let t = Array::open(Arc::new(store), "/t")?;
//! // Time, step, level, latitude and longitude. Only these rows of the field are decoded.
//! let cutout: Vec<f32> = t.retrieve_array_subset(&[0..1, 0..1, 0..1, 1..3, 2..6])?;
//! assert_eq!(cutout.len(), 8);
//! assert!(cutout.iter().all(|value| value.is_finite()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod codec;
mod store;

pub use codec::GribCodec;
pub use store::Store;
/// The release of zarrs whose traits are implemented here.
pub use zarrs;
