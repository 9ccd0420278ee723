//! Values at other places than a grid's own: stations, boxes and other grids.
//!
//! [`Points`] says where a field's values are, even after slicing, and a [`Frame`] finds that from a
//! dataset's coordinates. A [`Sampler`] is planned once from those
//! to some others. It says what to read of each field, and turns any number of fields into values there, in
//! the way that suits the variable's [`Scale`]. [`Bounds`] finds what covers a box.

mod bounds;
mod frame;
mod harmonics;
mod interpolate;
mod lattice;
mod locate;
mod points;
mod ruler;
mod sampler;
#[cfg(test)]
#[path = "../../codec/src/grid/samples.rs"]
mod samples;
mod scale;
mod scatter;
mod stencil;
#[cfg(test)]
mod tests;
mod winds;

pub(crate) use bounds::Bounds;
pub(crate) use frame::{Described, Frame, FrameNames, Labelled, Placing, grid_of};
pub(crate) use interpolate::Real;
pub(crate) use locate::Method;
pub(crate) use points::Points;
pub(crate) use sampler::{Footprint, Sampler, Weights, indices, positions};
pub(crate) use scale::Scale;
pub(crate) use winds::{Component, UNKNOWN_GRID, followed_grid, pair_components, turn, turns};

use rayon::prelude::*;

use crate::{Result, parallel};

/// Points that are worth a thread's while.
const BATCH: usize = 1 << 12;
/// The batches that each thread takes between two checks for Ctrl-C, for work that finds each point's place.
const SLOW_ROUND: usize = 16;
/// The same for work that only blends values.
const QUICK_ROUND: usize = 1 << 10;

/// Fills each slot of `out` from its position, on the pool if there are many.
fn fill<T: Send>(out: &mut [T], value: impl Fn(usize) -> T + Sync) -> Result<()> {
    in_rounds(out, SLOW_ROUND, |first, batch| {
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
    in_rounds(out, QUICK_ROUND, |mut position, mut batch| {
        while !batch.is_empty() {
            let (piece, rest) = batch.split_at_mut(batch.len().min(points - position % points));
            work(position / points, position % points, piece);
            position += piece.len();
            batch = rest;
        }
    })
}

/// Calls `work` with each batch of `out` and its start. Between rounds of batches the caller may stop it.
fn in_rounds<T: Send>(out: &mut [T], round: usize, work: impl Fn(usize, &mut [T]) + Sync) -> Result<()> {
    if out.len() <= BATCH {
        work(0, out);
        return Ok(());
    }
    let length = BATCH * round * parallel::threads()?;
    (0..).step_by(length).zip(out.chunks_mut(length)).try_for_each(|(start, part)| {
        parallel::check_stop()?;
        parallel::install(|| {
            part.par_chunks_mut(BATCH).enumerate().for_each(|(n, batch)| work(start + n * BATCH, batch));
            Ok(())
        })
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
