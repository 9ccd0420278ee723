//! Writing a file or folder so that it appears whole or not at all.
