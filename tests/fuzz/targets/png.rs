//! PNG packing.
#![no_main]

use gribzarr_fuzz::Family;

const FAMILY: Family = Family { templates: &[41], grib1_flags: &[] };

libfuzzer_sys::fuzz_target!(|input: &[u8]| FAMILY.fuzz(input));
