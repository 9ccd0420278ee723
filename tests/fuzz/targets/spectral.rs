//! Spectral packings.
#![no_main]

use gribzarr_fuzz::Family;

const FAMILY: Family = Family { templates: &[50, 51, 53, 50000], grib1_flags: &[0x80, 0xc0] };

libfuzzer_sys::fuzz_target!(|input: &[u8]| FAMILY.fuzz(input));
