//! PNG's five row filters, undone in place over the row above.

use std::hint::select_unpredictable;

use fearless_simd::{prelude::*, u8x16};

use crate::{Error, Result};

/// Pixels that are tested at once for repeating the row above, as most of a radar image does.
const BLOCK: usize = 16;

/// What a row's bytes are differences from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Predictor {
    None,
    Left,
    Above,
    Average,
    Paeth,
}

/// The pixels before a stretch of a row, of `N` bytes each.
#[derive(Clone, Copy)]
struct Edge<const N: usize> {
    left: [u8; N],
    /// The pixel above `left`.
    corner: [u8; N],
}

/// Undoes one row's filter, a stretch at a time.
pub(super) struct Filter<const N: usize> {
    predictor: Predictor,
    edge: Edge<N>,
}

impl<const N: usize> Filter<N> {
    pub(super) fn new(code: u8) -> Result<Self> {
        let predictor = match code {
            0 => Predictor::None,
            1 => Predictor::Left,
            2 => Predictor::Above,
            3 => Predictor::Average,
            4 => Predictor::Paeth,
            _ => return Err(Error::damaged(format!("a row of the PNG image has the unknown filter {code}"))),
        };
        Ok(Self { predictor, edge: Edge { left: [0; N], corner: [0; N] } })
    }

    /// Turns `row` from the stretch above into this one. Both hold whole pixels of `N` bytes.
    #[inline(always)]
    pub(super) fn undo<S: Simd>(&mut self, simd: S, residuals: &[u8], row: &mut [u8]) {
        let mut edge = self.edge;
        self.edge.corner = pixel(&row[row.len() - N..]);
        match self.predictor {
            Predictor::None => row.copy_from_slice(residuals),
            Predictor::Left => add_left(simd, residuals, row, edge.left),
            Predictor::Above => {
                for (byte, residual) in row.iter_mut().zip(residuals) {
                    *byte = byte.wrapping_add(*residual);
                }
            }
            Predictor::Average => add_predicted(residuals, row, &mut edge, average),
            Predictor::Paeth => add_paeth(residuals, row, edge),
        }
        self.edge.left = pixel(&row[row.len() - N..]);
    }
}

#[inline(always)]
fn pixel<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|channel| bytes[channel])
}

/// A running sum over bytes that are `N` apart.
#[inline(always)]
fn add_left<S: Simd, const N: usize>(simd: S, residuals: &[u8], row: &mut [u8], left: [u8; N]) {
    const LANES: usize = 16;
    let lanes = |source: fn(usize, usize) -> usize, step| {
        u8x16::from_slice(simd, &std::array::from_fn::<_, LANES, _>(|lane| source(lane, step) as u8))
    };
    let last_pixel = lanes(|lane, _| LANES - N + lane % N, 0);
    let mut tail = [0; LANES];
    tail[LANES - N..].copy_from_slice(&left);
    let mut before = u8x16::from_slice(simd, &tail);
    let (residuals, last_residuals) = residuals.as_chunks::<LANES>();
    let (row, last_bytes) = row.as_chunks_mut::<LANES>();
    tail[..last_residuals.len()].copy_from_slice(last_residuals);
    let last_residuals = tail;
    for (residuals, bytes) in residuals.iter().zip(row).chain([(&last_residuals, &mut tail)]) {
        let mut sums = u8x16::from_slice(simd, residuals);
        for step in [N, 2 * N, 4 * N, 8 * N] {
            if step < LANES {
                sums += sums.swizzle_dyn_precise(lanes(usize::wrapping_sub, step));
            }
        }
        before = sums + before.swizzle_dyn(last_pixel);
        before.store_slice(bytes);
    }
    last_bytes.copy_from_slice(&tail[..last_bytes.len()]);
}

/// Where the residuals are zero and `left` equals `corner`, Paeth's predictor repeats the row above.
#[inline(always)]
fn add_paeth<const N: usize>(residuals: &[u8], row: &mut [u8], mut edge: Edge<N>) {
    let (mut residuals, mut row) = (residuals.chunks_exact(BLOCK * N), row.chunks_exact_mut(BLOCK * N));
    for (residuals, block) in (&mut residuals).zip(&mut row) {
        if edge.left == edge.corner && residuals.iter().fold(0, |any, residual| any | residual) == 0 {
            edge.left = pixel(&block[(BLOCK - 1) * N..]);
            edge.corner = edge.left;
        } else {
            add_predicted(residuals, block, &mut edge, paeth);
        }
    }
    add_predicted(residuals.remainder(), row.into_remainder(), &mut edge, paeth);
}

/// Adds `predict(left, above, corner)` to each byte.
#[inline(always)]
fn add_predicted<const N: usize>(
    residuals: &[u8],
    row: &mut [u8],
    edge: &mut Edge<N>,
    predict: impl Fn(u8, u8, u8) -> u8,
) {
    for (residuals, above) in residuals.as_chunks::<N>().0.iter().zip(row.as_chunks_mut::<N>().0) {
        for channel in 0..N {
            let predicted = predict(edge.left[channel], above[channel], edge.corner[channel]);
            edge.corner[channel] = above[channel];
            edge.left[channel] = predicted.wrapping_add(residuals[channel]);
            above[channel] = edge.left[channel];
        }
    }
}

#[inline(always)]
fn average(left: u8, above: u8, _corner: u8) -> u8 {
    left.midpoint(above)
}

/// The neighbour nearest to `left + above - corner`, found with two comparisons.
#[inline(always)]
fn paeth(left: u8, above: u8, corner: u8) -> u8 {
    let threshold = 3 * i32::from(corner) - i32::from(above) - i32::from(left);
    let (low, high) = (left.min(above), left.max(above));
    let nearest = select_unpredictable(i32::from(high) <= threshold, low, corner);
    select_unpredictable(threshold <= i32::from(low), high, nearest)
}
