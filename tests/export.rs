//! What `gribzarr export` does when Cargo, not the wheel, provides the command.
#![cfg(feature = "cli")]

use std::process::Command;

#[test]
fn icechunk_is_refused_before_anything_is_read() {
    let arguments = ["export", "absent.gribzarr", "out", "--format", "icechunk"];
    let done = Command::new(env!("CARGO_BIN_EXE_gribzarr")).args(arguments).output().unwrap();
    assert_eq!(done.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&done.stderr).contains("pip install 'gribzarr[icechunk]'"));
}
