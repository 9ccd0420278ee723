//! Rebuilds any rectangle of a tile from the code-blocks that it depends on.

use fearless_simd::Simd;

use super::blocks::Store;
use super::geometry::{Orientation, Rect};
use super::structure::{Band, Resolution, Structure, Tile};
use super::wavelet::{Coefficient, synthesize_columns, synthesize_row};
use crate::decode::simd::{LANES, dispatch};

/// Up to this precision, every sum in the 5/3 transform fits in 32 bits.
const MAX_NARROW_PRECISION: u8 = 26;

/// Memory for any type of coefficient.
#[derive(Default)]
struct Buffer(Vec<u64>);

impl Buffer {
    /// Its first `count` elements, which keep their values unless it has to grow.
    fn get<T: Coefficient>(&mut self, count: usize) -> &mut [T] {
        let words = (count * size_of::<T>()).div_ceil(size_of::<u64>());
        if self.0.len() < words {
            self.0.resize(words, 0);
        }
        &mut bytemuck::cast_slice_mut(&mut self.0)[..count]
    }
}

/// The working memory of [`Synthesis::write`].
#[derive(Default)]
pub(super) struct Buffers {
    lower: Buffer,
    current: Buffer,
    halves: Buffer,
}

impl Buffers {
    /// The bytes that they hold on to.
    pub(super) fn capacity(&self) -> usize {
        (self.lower.0.capacity() + self.current.0.capacity() + self.halves.0.capacity()) * size_of::<u64>()
    }
}

/// Each resolution from the highest down, with the part of it that `area` of the tile depends on.
fn windows(tile: &Tile, mut area: Rect) -> impl Iterator<Item = (&Resolution, Rect)> {
    let margin = if tile.reversible { i32::STEPS } else { f32::STEPS };
    tile.resolutions.iter().enumerate().rev().map(move |(number, resolution)| {
        let window = if number == 0 { area } else { area.grown(margin, resolution.area) };
        area = window.subband(Orientation::LowLow);
        (resolution, window)
    })
}

/// Marks the code-blocks that `area` of the tile depends on.
pub(super) fn mark_blocks(tile: &Tile, area: Rect, needed: &mut [bool]) {
    for (resolution, window) in windows(tile, area) {
        for band in &resolution.bands {
            let part = if band.orientation == Orientation::LowLow {
                window
            } else {
                window.subband(band.orientation)
            };
            let cells = part.cells(band.block_size);
            for y in cells.y.range().filter(|_| cells.x.len() > 0) {
                needed[band.block((cells.x.start, y))..][..cells.x.len()].fill(true);
            }
        }
    }
}

/// A tile and its decoded code-blocks.
#[derive(Clone, Copy)]
pub(super) struct Synthesis<'a> {
    pub(super) structure: &'a Structure<'a>,
    pub(super) tile: &'a Tile,
    pub(super) store: &'a Store,
}

impl Synthesis<'_> {
    /// Writes the tile's share of the samples of `slab`, which `out` holds row by row.
    pub(super) fn write(self, buffers: &mut Buffers, slab: Rect, out: &mut [u32]) {
        if slab.within(self.tile.area).area() == 0 {
            return;
        }
        if !self.tile.reversible {
            dispatch!(simd => self.write_as::<_, f32>(simd, buffers, slab, out));
        } else if self.structure.precision <= MAX_NARROW_PRECISION {
            dispatch!(simd => self.write_as::<_, i32>(simd, buffers, slab, out));
        } else {
            dispatch!(simd => self.write_as::<_, i64>(simd, buffers, slab, out));
        }
    }

    #[inline(always)]
    fn write_as<S: Simd, T: Coefficient>(self, simd: S, buffers: &mut Buffers, slab: Rect, out: &mut [u32]) {
        let area = slab.within(self.tile.area);
        let windows: Vec<_> = windows(self.tile, area).collect();
        let mut held = Rect::default();
        for &(resolution, window) in windows.iter().rev().filter(|(_, window)| window.area() > 0) {
            std::mem::swap(&mut buffers.lower, &mut buffers.current);
            self.rebuild::<S, T>(simd, buffers, held, &resolution.bands, window);
            held = window;
        }

        // The inverse DC level shift (G.1.2).
        let half_range = 1_u32 << (self.structure.precision - 1);
        let (limit, offset) = ((half_range - 1) as i32, if self.structure.signed { 0 } else { half_range });
        let values = buffers.current.get::<T>(held.area());
        for y in area.y.range() {
            let row = &mut out[slab.index((area.x.start, y))..][..area.x.len()];
            for (sample, value) in row.iter_mut().zip(&values[held.index((area.x.start, y))..]) {
                *sample = (value.rounded(limit) as u32).wrapping_add(offset);
            }
        }
    }

    /// Makes `window` of one resolution from its subbands and the part `held` of the one below.
    #[inline(always)]
    fn rebuild<S: Simd, T: Coefficient>(
        self,
        simd: S,
        buffers: &mut Buffers,
        held: Rect,
        bands: &[Band],
        window: Rect,
    ) {
        let (lower, out) =
            (buffers.lower.get::<T>(held.area()), buffers.current.get::<T>(window.area() + LANES));
        let [high_low, low_high, high_high] = bands else {
            // Row by row, since each spoils the start of the next.
            for y in window.y.pieces(1) {
                let out = &mut out[window.index((window.x.start, y.start))..];
                self.read(simd, &bands[0], Rect { y, ..window }, out, window.x.len());
            }
            return;
        };

        // Each row of `halves` has its low-pass and its high-pass part, with spare elements around each.
        let (low_x, high_x) = (window.x.half(false), window.x.half(true));
        let (middle, stride) = (low_x.len() + 2 + LANES, window.x.len() + 2 * (2 + LANES));
        let halves = buffers.halves.get::<T>(stride * window.y.len());
        for band in [high_low, low_high, high_high] {
            let (part, (across, down)) = (window.subband(band.orientation), band.orientation.high());
            if part.area() > 0 {
                let row = 2 * part.y.start + usize::from(down) - window.y.start;
                let start = row * stride + if across { middle + 1 } else { 1 };
                self.read(simd, band, part, &mut halves[start..], 2 * stride);
            }
        }
        let out = &mut out[..window.area()];
        let rows = halves.chunks_exact_mut(stride).zip(out.chunks_exact_mut(window.x.len()));
        for (y, (halves, row)) in window.y.range().zip(rows) {
            let (low, high) = halves.split_at_mut(middle);
            if y % 2 == 0 && low_x.len() > 0 {
                low[1..=low_x.len()]
                    .copy_from_slice(&lower[held.index((low_x.start, y / 2))..][..low_x.len()]);
            }
            synthesize_row(
                &mut low[..low_x.len() + 2],
                &mut high[..high_x.len() + 2],
                window.x.start % 2 == 1,
                row,
            );
        }
        synthesize_columns(out, window.x.len(), window.y.start % 2 == 1);
    }

    /// Reads `part` of a subband into rows `stride` apart, and spoils up to [`LANES`] elements after each.
    #[inline(always)]
    fn read<S: Simd, T: Coefficient>(self, simd: S, band: &Band, part: Rect, out: &mut [T], stride: usize) {
        let cells = part.cells(band.block_size);
        for y in cells.y.range() {
            for x in cells.x.range() {
                let (index, area) =
                    (band.block((x, y)), Rect::cell((x, y), band.block_size).within(band.area));
                let share = area.within(part);
                let start = (share.y.start - part.y.start) * stride + share.x.start - part.x.start;
                self.store.read(
                    simd,
                    (index, &self.structure.blocks[index]),
                    share.relative_to(area),
                    (band.step, self.tile.region_shift),
                    (&mut out[start..], stride),
                );
            }
        }
    }
}
