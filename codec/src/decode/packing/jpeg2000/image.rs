//! Decodes the wanted parts of an image, in pieces that bound the memory used.

use std::cell::Cell;
use std::ops::Range;

use super::blocks::Store;
use super::geometry::{Rect, Span};
use super::structure::Structure;
use super::synthesis::{Buffers, Synthesis, mark_blocks};
use crate::Result;

/// The samples whose code-blocks are decoded and kept together. Those on a seam are decoded twice.
const STRIP_SAMPLES: usize = 1 << 23;
/// The samples that are rebuilt together, within the cache.
const SLAB_SAMPLES: usize = 1 << 15;
/// Fewer rows than this would be mostly margin.
const MIN_ROWS: usize = 16;
/// Wanted samples this close share nearly all their code-blocks, and are taken as one run.
const MAX_GAP: usize = 32;
/// The fewest samples that are worth waking other threads for.
const MIN_SPLIT_SAMPLES: usize = 1 << 16;
/// The most memory that a thread keeps for its next image.
const MAX_KEPT_BYTES: usize = 16 << 20;

thread_local! {
    static SCRATCH: Cell<Scratch> = Cell::default();
}

#[derive(Default)]
struct Scratch {
    store: Store,
    buffers: Buffers,
    samples: Vec<u32>,
}

/// Gives `emit` runs of samples, each with its row-major position, in rising order.
///
/// The runs cover all that is `wanted`; the other samples in them may be wrong.
pub(super) fn decode(
    structure: &Structure<'_>,
    wanted: &[Range<usize>],
    split: bool,
    emit: &mut dyn FnMut(usize, &[u32]),
) -> Result<()> {
    let mut scratch = SCRATCH.take();
    let Scratch { store, buffers, samples } = &mut scratch;
    let rectangles = rectangles(structure.image, wanted);
    for strip in pieces(structure.image, STRIP_SAMPLES) {
        let parts = overlapping(&rectangles, strip);
        let Some(hull) = parts.clone().reduce(Rect::hull) else { continue };
        let tiles: Vec<_> = structure.tiles.iter().filter(|tile| tile.area.within(hull).area() > 0).collect();
        let mut needed = vec![false; structure.blocks.len()];
        for tile in &tiles {
            overlapping(&rectangles, tile.area.within(strip))
                .for_each(|part| mark_blocks(tile, part, &mut needed));
        }
        let split = split && hull.area() >= MIN_SPLIT_SAMPLES;
        store.decode((&structure.blocks, &structure.chunks), &needed, split)?;

        for slab in pieces(hull, SLAB_SAMPLES) {
            let Some(slab) = overlapping(&rectangles, slab).reduce(Rect::hull) else { continue };
            samples.resize(samples.len().max(slab.area()), 0);
            for tile in &tiles {
                Synthesis { structure, tile, store }.write(buffers, slab, samples);
            }
            let run = if slab.x == structure.image.x { slab.area() } else { slab.x.len() };
            for (y, run) in slab.y.range().zip(samples[..slab.area()].chunks(run)) {
                emit(structure.image.index((slab.x.start, y)), run);
            }
        }
    }
    if store.capacity() + buffers.capacity() + size_of_val(&samples[..]) <= MAX_KEPT_BYTES {
        SCRATCH.set(scratch);
    }
    Ok(())
}

/// Cuts `area` into pieces of about `samples` that follow each other in row-major order.
fn pieces(area: Rect, samples: usize) -> impl Iterator<Item = Rect> {
    let columns = if area.y.len() == 1 { samples } else { area.x.len() };
    let rows = (samples / area.x.len()).max(MIN_ROWS);
    area.y.pieces(rows).flat_map(move |y| area.x.pieces(columns).map(move |x| Rect { x, y }))
}

/// The parts within `bounds` of rectangles whose tops and bottoms both rise.
fn overlapping(rectangles: &[Rect], bounds: Rect) -> impl Iterator<Item = Rect> + Clone {
    let first = rectangles.partition_point(|rectangle| rectangle.y.end <= bounds.y.start);
    let candidates = rectangles[first..].iter().take_while(move |rectangle| rectangle.y.start < bounds.y.end);
    candidates.map(move |rectangle| rectangle.within(bounds)).filter(|part| part.area() > 0)
}

/// Rectangles that cover the wanted samples, from the top down.
fn rectangles(image: Rect, wanted: &[Range<usize>]) -> Vec<Rect> {
    let width = image.x.len();
    let mut rectangles: Vec<Rect> = Vec::new();
    for runs in wanted.chunk_by(|a, b| b.start - a.end <= MAX_GAP) {
        let (mut start, end) = (runs[0].start, runs[runs.len() - 1].end.min(image.area()));
        while start < end {
            let (x, y) = (start % width, start / width);
            let columns = (end - start).min(width - x);
            let rows = if columns == width { (end - start) / width } else { 1 };
            let (x, y) = (image.x.start + x, image.y.start + y);
            match rectangles.last_mut() {
                Some(last) if last.x == Span::new(x, x + columns) && last.y.end == y => last.y.end += rows,
                _ => rectangles.push(Rect { x: Span::new(x, x + columns), y: Span::new(y, y + rows) }),
            }
            start += columns * rows;
        }
    }
    rectangles
}
