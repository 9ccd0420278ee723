//! Any bytes as a file: the scanner, and all that is made of the headers that it finds.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| gribzarr::fuzzing::scan_bytes(file));
