//! A selection of output positions, planned as runs of stored points.

use std::ops::Range;
use std::sync::OnceLock;

use super::order::{Lines, mirror};
use super::{Pick, Picks, flat_positions};
use crate::grid::PointOrder;
use crate::{Error, Result};

/// Unwanted points are decoded, not skipped, if there are fewer than this in a row.
const MIN_GAP: usize = 64;

/// A selection from a grid, planned once for every field of one [`PointOrder`].
#[derive(Debug)]
pub struct Cutout {
    picks: Picks,
    order: PointOrder,
    /// The number of selected points.
    pub(super) length: usize,
    /// The stored points to decode: sorted and disjoint.
    pub(super) spans: Vec<Range<usize>>,
    picking: Picking,
    /// The same for packings that reverse odd lines themselves.
    twin: OnceLock<Result<Box<Self>>>,
}

/// Evenly spaced stored points that go to evenly spaced places in the result.
#[derive(Clone, Copy, Debug)]
struct Run {
    first: usize,
    count: usize,
    stride: usize,
    place: usize,
    step: isize,
}

impl Run {
    fn end(&self) -> usize {
        self.first + (self.count - 1) * self.stride + 1
    }

    fn place(&self, index: usize) -> usize {
        self.place.wrapping_add_signed(index as isize * self.step)
    }
}

/// How to copy the selected points from stored order to their places in the result.
#[derive(Debug, Default)]
struct Picking {
    /// Each ends before the next begins.
    runs: Vec<Run>,
    /// Places to copy from and to, in order, for points that are selected again.
    repeats: Vec<(usize, usize)>,
}

impl Picking {
    /// From stored points and their places.
    fn new(picks: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut picks: Vec<_> = picks.collect();
        picks.sort_unstable();
        let mut picking = Self::default();
        for (point, place) in picks {
            picking.push(point, place);
        }
        picking
    }

    fn push(&mut self, point: usize, place: usize) {
        if let Some(run) = self.runs.last_mut() {
            let last_place = run.place(run.count - 1);
            let (stride, step) = (point + 1 - run.end(), place as isize - last_place as isize);
            if stride == 0 {
                return self.repeats.push((last_place, place));
            }
            if stride <= MIN_GAP && (run.count == 1 || (stride, step) == (run.stride, run.step)) {
                *run = Run { count: run.count + 1, stride, step, ..*run };
                return;
            }
        }
        self.runs.push(Run { first: point, count: 1, stride: 1, place, step: 1 });
    }

    /// Plans one line in each direction and repeats that, so the work follows the sides of a box.
    fn outer(lines: &Lines, rows: &Pick, columns: &Pick) -> Self {
        let columns = &Pick::List(columns.indices().map(|column| lines.order.unrolled(column)).collect());
        let (across, across_step, along, along_step, length) = if lines.order.column_major {
            (columns, 1, rows, columns.count(), lines.order.rows)
        } else {
            (rows, columns.count(), columns, 1, lines.order.columns)
        };
        let places = || (0..along.count()).map(|index| index * along_step);
        let templates = [false, true].map(|reversed| {
            Self::new(along.indices().map(|index| mirror(index, length, reversed)).zip(places()))
        });
        let mut picked: Vec<_> =
            (0..).zip(across.indices()).map(|(n, index)| (lines.of_output(index), n * across_step)).collect();
        picked.sort_unstable_by_key(|(line, _)| line.stored.start);

        let mut picking = Self::default();
        for same in picked.chunk_by(|(a, _), (b, _)| a.stored == b.stored) {
            let (line, base) = &same[0];
            let template = &templates[usize::from(line.reversed)];
            let moved =
                |run: &Run| Run { first: line.stored.start + run.first, place: base + run.place, ..*run };
            picking.runs.extend(template.runs.iter().map(moved));
            picking.repeats.extend(template.repeats.iter().map(|(from, to)| (base + from, base + to)));
            for (_, again) in &same[1..] {
                picking.repeats.extend(places().map(|place| (base + place, again + place)));
            }
        }
        picking
    }
}

impl Cutout {
    /// The stored points to decode: sorted and disjoint.
    pub fn spans(&self) -> &[Range<usize>] {
        &self.spans
    }

    /// Plans picks of rows and columns, or of row-major positions. One that is off the grid is an error.
    pub fn of(picks: &Picks, order: &PointOrder) -> Result<Self> {
        let lines = Lines::new(order.clone())?;
        let shape = if picks.axes.len() == 2 { vec![order.rows, order.columns] } else { vec![lines.points] };
        if !picks.fits(&shape) {
            return Err(Error::usage(format!("the selection is off the grid, whose shape is {shape:?}")));
        }
        let length = picks.shape().iter().product();
        let picking = match picks.as_outer() {
            Some((rows, columns)) if !lines.is_ragged() => Picking::outer(&lines, rows, columns),
            _ => {
                let positions = flat_positions(&picks.axes, picks.paired, &shape);
                Picking::new(positions.map(|position| lines.stored(order.unrolled(position))).zip(0..))
            }
        };
        let mut spans: Vec<Range<usize>> = Vec::new();
        for run in &picking.runs {
            match spans.last_mut() {
                Some(span) if run.first - span.end < MIN_GAP => span.end = run.end(),
                _ => spans.push(run.first..run.end()),
            }
        }
        Ok(Self { picks: picks.clone(), order: lines.order, length, spans, picking, twin: OnceLock::new() })
    }

    /// This selection for a field in `order`, which may differ from the plan's in alternating only.
    pub(super) fn for_order(&self, order: &PointOrder) -> Result<&Self> {
        if *order == self.order {
            return Ok(self);
        }
        if *order != (PointOrder { alternating: order.alternating, ..self.order.clone() }) {
            return Err(Error::usage("the cutout was planned for another grid or scanning mode"));
        }
        let twin = self.twin.get_or_init(|| Self::of(&self.picks, order).map(Box::new));
        twin.as_deref().map_err(Error::clone)
    }

    /// Copies what is selected of `values`, the stored points from `first`, to its places in `out`.
    ///
    /// Calls come in rising order and share `cursor`, which starts at 0.
    pub(super) fn pick<T: Copy>(&self, cursor: &mut usize, first: usize, values: &[T], out: &mut [T]) {
        let end = first + values.len();
        while let Some(run) = self.picking.runs.get(*cursor).filter(|run| run.first < end) {
            if (run.stride, run.step) == (1, 1) {
                let (start, stop) = (first.max(run.first), end.min(run.end()));
                out[run.place(start - run.first)..][..stop - start]
                    .copy_from_slice(&values[start - first..stop - first]);
            } else {
                let before = |point: usize| point.saturating_sub(run.first).div_ceil(run.stride);
                for index in before(first)..before(end).min(run.count) {
                    out[run.place(index)] = values[run.first + index * run.stride - first];
                }
            }
            if run.end() > end {
                break;
            }
            *cursor += 1;
        }
    }

    /// Fills the places of points that are selected more than once, after all are picked.
    pub(super) fn repeat<T: Copy>(&self, out: &mut [T]) {
        for &(from, to) in &self.picking.repeats {
            out[to] = out[from];
        }
    }
}
