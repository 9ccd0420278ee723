//! Simple, matrix, IEEE and logarithmic packing.
#![no_main]

use gribzarr_fuzz::Family;

const FAMILY: Family = Family { templates: &[0, 1, 4, 61], grib1_flags: &[0x00, 0x10, 0x30] };

libfuzzer_sys::fuzz_target!(|input: &[u8]| FAMILY.fuzz(input));
