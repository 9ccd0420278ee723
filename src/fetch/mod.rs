//! From a field's place in a file to its bytes.
