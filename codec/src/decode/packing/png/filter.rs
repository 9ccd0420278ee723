//! PNG's five row filters, undone in place over the row above.

use fearless_simd::{prelude::*, u8x16};

use super::paeth;
use crate::{Error, Result};

pub(super) const LANES: usize = 16;
/// The bytes that are tested at once for repeating the pixel to their left.
const QUIET: usize = 8 * LANES;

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
pub(super) struct Edge<const N: usize> {
    pub(super) left: [u8; N],
    /// The pixel above `left`.
    pub(super) corner: [u8; N],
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
        let edge = self.edge;
        self.edge.corner = pixel(&row[row.len() - N..]);
        match self.predictor {
            Predictor::None => row.copy_from_slice(residuals),
            Predictor::Left => add_left(simd, residuals, row, edge.left),
            Predictor::Above => {
                for (byte, residual) in row.iter_mut().zip(residuals) {
                    *byte = byte.wrapping_add(*residual);
                }
            }
            Predictor::Average => add_average(residuals, row, edge.left),
            Predictor::Paeth => paeth::undo(simd, residuals, row, edge),
        }
        self.edge.left = pixel(&row[row.len() - N..]);
    }
}

#[inline(always)]
pub(super) fn pixel<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|channel| bytes[channel])
}

#[inline(always)]
pub(super) fn padded<const LENGTH: usize>(bytes: &[u8]) -> [u8; LENGTH] {
    let mut all = [0; LENGTH];
    all[..bytes.len()].copy_from_slice(bytes);
    all
}

#[inline(always)]
pub(super) fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |any, byte| any | byte) == 0
}

#[inline(always)]
fn lanes<S: Simd>(simd: S, of: impl Fn(usize) -> usize) -> u8x16<S> {
    u8x16::from_slice(simd, &std::array::from_fn::<_, LANES, _>(|lane| of(lane) as u8))
}

/// Each byte `step` lanes later, after zeros.
#[inline(always)]
pub(super) fn shifted<S: Simd>(bytes: u8x16<S>, step: usize) -> u8x16<S> {
    bytes.swizzle_dyn_precise(lanes(bytes.simd, |lane| lane.wrapping_sub(step)))
}

/// A running sum over bytes that are `N` apart.
#[inline(always)]
fn add_left<S: Simd, const N: usize>(simd: S, residuals: &[u8], row: &mut [u8], left: [u8; N]) {
    let last_pixel = lanes(simd, |lane| LANES - N + lane % N);
    let mut tail = [0; LANES];
    tail[LANES - N..].copy_from_slice(&left);
    let mut before = u8x16::from_slice(simd, &tail);
    for (residuals, row) in residuals.chunks(QUIET).zip(row.chunks_mut(QUIET)) {
        if residuals.len() == QUIET && is_zero(&residuals[..QUIET]) {
            for bytes in row[..QUIET].as_chunks_mut::<LANES>().0 {
                before = before.swizzle_dyn(last_pixel);
                before.store_slice(bytes);
            }
            continue;
        }
        let (residuals, last_residuals) = residuals.as_chunks::<LANES>();
        let (row, last_bytes) = row.as_chunks_mut::<LANES>();
        for (residuals, bytes) in residuals.iter().zip(row) {
            before = sums::<S, N>(simd, residuals) + before.swizzle_dyn(last_pixel);
            before.store_slice(bytes);
        }
        if !last_bytes.is_empty() {
            before = sums::<S, N>(simd, &padded(last_residuals)) + before.swizzle_dyn(last_pixel);
            last_bytes.copy_from_slice(&before.as_slice()[..last_bytes.len()]);
        }
    }
}

/// Running sums within one vector, over bytes that are `N` apart.
#[inline(always)]
fn sums<S: Simd, const N: usize>(simd: S, bytes: &[u8; LANES]) -> u8x16<S> {
    let mut sums = u8x16::from_slice(simd, bytes);
    for step in [N, 2 * N, 4 * N, 8 * N] {
        if step < LANES {
            sums += shifted(sums, step);
        }
    }
    sums
}

#[inline(always)]
fn add_average<const N: usize>(residuals: &[u8], row: &mut [u8], mut left: [u8; N]) {
    for (residuals, above) in residuals.as_chunks::<N>().0.iter().zip(row.as_chunks_mut::<N>().0) {
        for channel in 0..N {
            left[channel] = left[channel].midpoint(above[channel]).wrapping_add(residuals[channel]);
            above[channel] = left[channel];
        }
    }
}
