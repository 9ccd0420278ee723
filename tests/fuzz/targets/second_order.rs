//! Second-order packing.
#![no_main]

use gribzarr_fuzz::Family;

const FAMILY: Family = Family { templates: &[50001, 50002], grib1_flags: &[0x40, 0x50] };

libfuzzer_sys::fuzz_target!(|input: &[u8]| FAMILY.fuzz(input));
