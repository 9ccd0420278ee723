//! The `gribzarr` command.

fn main() {}
