//! Values at other places than a grid's own: stations, boxes and other grids.
//!
//! [`Points`] says where a field's values are, even after slicing. [`plan`] finds a [`Stencil`] among them
//! for each of some other points, and [`interpolate`] applies those to any number of fields.

mod bounds;
mod harmonics;
mod interpolate;
mod lattice;
mod locate;
mod points;
mod ruler;
#[cfg(test)]
#[path = "../../codec/src/grid/samples.rs"]
mod samples;
mod scatter;
mod stencil;
#[cfg(test)]
mod tests;
mod winds;

pub use bounds::{Bounds, Window};
pub use harmonics::synthesise;
pub use interpolate::{Real, interpolate, pick};
pub use locate::{Method, plan};
pub use points::Points;
pub use stencil::{ABSENT, Stencil};
pub use winds::{turn, turns};

use rayon::prelude::*;

use crate::{Result, parallel};

/// Points that are worth a thread's while.
const BATCH: usize = 1 << 12;

/// Fills each slot of `out` from its position, on the pool if there are many.
fn fill<T: Send>(out: &mut [T], value: impl Fn(usize) -> T + Sync) -> Result<()> {
    for_batches(out, out.len(), |_, first, batch| {
        for (position, slot) in (first..).zip(batch) {
            *slot = value(position);
        }
    })
}

/// Calls `work` with pieces of the fields in `out`: the field's number, the piece's start in it, and the piece.
fn for_batches<T: Send>(
    out: &mut [T],
    points: usize,
    work: impl Fn(usize, usize, &mut [T]) + Sync,
) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    if out.len() <= BATCH {
        out.chunks_mut(points).enumerate().for_each(|(field, values)| work(field, 0, values));
        return Ok(());
    }
    parallel::install(|| {
        out.par_chunks_mut(points).enumerate().for_each(|(field, values)| {
            values.par_chunks_mut(BATCH).enumerate().for_each(|(n, batch)| work(field, n * BATCH, batch));
        });
        Ok(())
    })
}

/// The number of fields in `values` and in `out`, given the points that one has in each.
fn count_fields(values: usize, points: usize, out: usize, targets: usize) -> Result<usize> {
    let fields = values.checked_div(points).or(out.checked_div(targets)).unwrap_or(0);
    if fields * points != values || fields.checked_mul(targets) != Some(out) {
        return Err(crate::Error::usage(format!(
            "{values} values and {out} results are not whole fields of {points} and {targets} points"
        )));
    }
    Ok(fields)
}
