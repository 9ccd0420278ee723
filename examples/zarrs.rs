//! Lists the arrays of a GRIB collection through zarrs, and decodes a corner of each variable.
//!
//! `cargo run --release --example zarrs -- 'gfs/*.grib2'`

use std::error::Error;
use std::sync::Arc;

use gribzarr::Options;
use gribzarr::zarr::Store;
use gribzarr::zarr::zarrs::array::{ArraySubset, data_type};
use gribzarr::zarr::zarrs::group::Group;

fn main() -> Result<(), Box<dyn Error>> {
    let sources: Vec<String> = std::env::args().skip(1).collect();
    let store = Arc::new(Store::open(&sources, &Options::default())?);
    for array in Group::open(store, "/")?.child_arrays()? {
        println!("{} {:?}", array.path(), array.shape());
        if *array.data_type() == data_type::float32() {
            // A chunk is one field, and only this part of it is decoded.
            let first = vec![0; array.dimensionality()];
            let corner = array.chunk_shape(&first)?.iter().map(|length| length.get().min(2)).collect();
            let values: Vec<f32> = array.retrieve_array_subset(&ArraySubset::new_with_shape(corner))?;
            println!("    {values:?}");
        }
    }
    Ok(())
}
