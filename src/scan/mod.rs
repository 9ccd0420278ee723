//! Finding the fields of a file, by its headers or with the help of a sidecar.

mod file;
mod messages;
mod other;
mod sidecar;
#[cfg(test)]
mod tests;
mod window;

pub(crate) use file::{Visit, scan_file, why_no_fields};
pub(crate) use messages::scan;
pub(crate) use sidecar::scan_with_sidecar;

use crate::Error;
use crate::message::{Extent, Headers};

/// One result of [`scan`].
pub(crate) enum Found<'a> {
    /// A field of an intact message.
    Field {
        /// Its headers.
        headers: &'a Headers<'a>,
        /// Its bytes.
        extent: Extent,
        /// The message's number in the file, from 1.
        message: u32,
        /// The field's number in its message, from 1; 0 if it is the only one.
        part: u32,
    },
    /// A damaged message, with its offset.
    Damage(Error),
}
