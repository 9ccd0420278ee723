//! The sink that fills the output: it scales a block, spreads it over the bitmap and puts it in place.

use std::ops::Range;

use super::bitmap::{Bitmap, OVERREAD};
use super::order::Lines;
use super::scale::{Scaler, mask_sentinels};
use super::simd::dispatch;
use super::sink::{BLOCK, Offsets, Packed, Scale, Sink};
use super::{Cutout, Sample};
use crate::{Error, Result};

/// Consecutive stored points that are wanted.
#[derive(Clone, Debug)]
pub(super) struct Span<'a> {
    pub(super) stored: Range<usize>,
    /// Their coded values: as many as the bitmap keeps.
    pub(super) coded: Range<usize>,
    pub(super) bitmap: Option<Bitmap<'a>>,
}

/// Where stored points go.
#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    /// Into the whole field, of which the output is the part from `origin` on.
    Whole { lines: &'a Lines, origin: usize },
    /// Into a selection.
    Part(&'a Cutout),
}

/// Writes values into a slice, given the number of the first.
type Fill<'a, T> = &'a mut dyn FnMut(usize, &mut [T]);

struct Placer<'a, T> {
    target: Target<'a>,
    out: &'a mut [T],
    /// A block on its way to scattered places.
    scratch: Vec<T>,
    cursor: usize,
}

impl<T: Sample> Placer<'_, T> {
    /// Has `fill` write `points` piece by piece, in rising order, and straight into place if it can.
    ///
    /// If it is `uniform`, it writes one value throughout.
    fn write(&mut self, mut points: Range<usize>, uniform: bool, fill: Fill<'_, T>) {
        while !points.is_empty() {
            let mut part = points.start..points.end.min(points.start + BLOCK);
            match self.target {
                Target::Part(cutout) => {
                    let values = at_least(&mut self.scratch, part.len());
                    fill(part.start, values);
                    cutout.pick(&mut self.cursor, part.start, values, self.out);
                }
                Target::Whole { lines, origin } => {
                    let line = lines.of_stored(part.start);
                    part.end = line.stored.end.min(if line.step == 1 { points.end } else { part.end });
                    let out = &mut self.out[line.position(&part) - origin..];
                    let values = match line.step {
                        1 => &mut out[..part.len()],
                        _ => at_least(&mut self.scratch, part.len()),
                    };
                    fill(part.start, values);
                    if line.reversed && !uniform {
                        dispatch!(simd => values.reverse());
                    }
                    if line.step != 1 {
                        let places = out.iter_mut().step_by(line.step);
                        places.zip(&self.scratch[..part.len()]).for_each(|(place, value)| *place = *value);
                    }
                }
            }
            points.start = part.end;
        }
    }
}

/// The first `length` elements of `scratch`, which grows to have them.
fn at_least<T: Sample>(scratch: &mut Vec<T>, length: usize) -> &mut [T] {
    if scratch.len() < length {
        scratch.resize(length, T::NAN);
    }
    &mut scratch[..length]
}

fn fill_with<T: Sample>(value: T, out: &mut [T]) {
    dispatch!(simd => out.fill(value));
}

pub(super) struct Writer<'a, T> {
    placer: Placer<'a, T>,
    scaler: Scaler,
    sentinels: &'a [f64],
    /// What is left of the span in hand.
    span: Option<Span<'a>>,
    later: std::slice::Iter<'a, Span<'a>>,
    /// A block on its way to the bitmap.
    dense: Vec<T>,
}

impl<'a, T: Sample> Writer<'a, T> {
    pub(super) fn new(
        spans: &'a [Span<'a>],
        target: Target<'a>,
        scale: Scale,
        sentinels: &'a [f64],
        out: &'a mut [T],
    ) -> Self {
        let placer = Placer { target, out, scratch: Vec::new(), cursor: 0 };
        let scaler = Scaler::new(scale);
        let mut writer =
            Self { placer, scaler, sentinels, span: None, later: spans.iter(), dense: Vec::new() };
        writer.next_span();
        writer
    }

    /// Fails unless every wanted value came.
    pub(super) fn finish(self) -> Result<()> {
        if let Some(span) = self.span {
            return Err(Error::damaged(format!("the data ends before value {}", span.coded.start)));
        }
        if let Target::Part(cutout) = self.placer.target {
            cutout.repeat(self.placer.out);
        }
        Ok(())
    }

    /// Takes up the next span that has values, and fills those before it that have none.
    fn next_span(&mut self) {
        self.span = None;
        for span in self.later.by_ref() {
            if !span.coded.is_empty() {
                self.span = Some(span.clone());
                return;
            }
            self.placer.write(span.stored.clone(), true, &mut |_, out| fill_with(T::NAN, out));
        }
    }

    /// Writes what is wanted of `count` coded values. `convert` counts from the first of them.
    fn take(&mut self, first: usize, count: usize, uniform: bool, convert: Fill<'_, T>) {
        let (end, sentinels) = (first.saturating_add(count), self.sentinels);
        let mut finished = |coded: usize, out: &mut [T]| {
            convert(coded - first, out);
            mask_sentinels(sentinels, out);
        };
        while let Some(span) = self.span.as_mut().filter(|span| (first..end).contains(&span.coded.start)) {
            let (coded, stored) = (span.coded.start, span.stored.start);
            let mut count = end.min(span.coded.end) - coded;
            if let Some(bitmap) = span.bitmap {
                count = count.min(BLOCK);
                let dense = at_least(&mut self.dense, count + OVERREAD);
                finished(coded, &mut dense[..count]);
                span.stored.start = bitmap.skip(span.stored.clone(), count);
                let mut used = 0;
                self.placer.write(stored..span.stored.start, false, &mut |point, out| {
                    used += bitmap.expand(point, &dense[used..], out);
                });
            } else {
                span.stored.start += count;
                self.placer.write(stored..stored + count, uniform, &mut |point, out| {
                    finished(coded + point - stored, out);
                });
            }
            span.coded.start += count;
            if span.coded.is_empty() {
                self.next_span();
            }
        }
    }
}

impl<T: Sample> Sink for Writer<'_, T> {
    fn integers(&mut self, first: usize, values: &[u32]) {
        let scaler = self.scaler;
        self.take(first, values.len(), false, &mut |at, out| scaler.unsigned(&values[at..], out));
    }

    fn signed(&mut self, first: usize, values: &[i32]) {
        let scaler = self.scaler;
        self.take(first, values.len(), false, &mut |at, out| scaler.signed::<T, false>(&values[at..], out));
    }

    fn reals(&mut self, first: usize, values: &[f64]) {
        self.take(first, values.len(), false, &mut |at, out| {
            dispatch!(simd => for (out, &value) in out.iter_mut().zip(&values[at..]) {
                *out = T::from_f64(value);
            });
        });
    }

    fn run(&mut self, first: usize, count: usize, value: f64) {
        let mut value = [T::from_f64(value)];
        let sentinels = std::mem::take(&mut self.sentinels);
        mask_sentinels(sentinels, &mut value);
        self.take(first, count, true, &mut |_, out| fill_with(value[0], out));
        self.sentinels = sentinels;
    }

    fn signed_or_missing(&mut self, first: usize, values: &[i32]) {
        let scaler = self.scaler;
        self.take(first, values.len(), false, &mut |at, out| scaler.signed::<T, true>(&values[at..], out));
    }

    fn offsets(&mut self, first: usize, offsets: Offsets<'_>) {
        let (scaler, values) = (self.scaler, offsets.values);
        self.take(first, values.len(), false, &mut |at, out| {
            scaler.offsets(Offsets { values: &values[at..], ..offsets }, out);
        });
    }

    fn packed(&mut self, first: usize, count: usize, values: Packed<'_>) {
        let scaler = self.scaler;
        self.take(first, count, false, &mut |at, out| scaler.packed(values.skip(at), out));
    }
}
