//! Intervals and rectangles on the reference grid and its reductions (Annex B).

use std::ops::Range;

/// A half-open interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Span {
    pub(super) start: usize,
    pub(super) end: usize,
}

impl Span {
    pub(super) fn new(start: usize, end: usize) -> Self {
        Self { start, end: end.max(start) }
    }

    pub(super) fn len(self) -> usize {
        self.end - self.start
    }

    pub(super) fn range(self) -> Range<usize> {
        self.start..self.end
    }

    pub(super) fn within(self, bounds: Self) -> Self {
        Self::new(self.start.max(bounds.start), self.end.min(bounds.end))
    }

    pub(super) fn subsampled(self, factor: usize) -> Self {
        Self::new(self.start.div_ceil(factor), self.end.div_ceil(factor))
    }

    /// The part that goes to the low-pass (even positions) or high-pass (odd positions) subband.
    pub(super) fn half(self, high: bool) -> Self {
        let round = usize::from(!high);
        Self::new((self.start + round) >> 1, (self.end + round) >> 1)
    }

    /// The cells that it meets, in a partition by `2^log2`.
    pub(super) fn cells(self, log2: u8) -> Self {
        if self.len() == 0 {
            return Self::default();
        }
        Self::new(self.start >> log2, ((self.end - 1) >> log2) + 1)
    }

    /// One cell of a partition by `2^log2`.
    pub(super) fn cell(index: usize, log2: u8) -> Self {
        Self::new(index << log2, (index + 1) << log2)
    }

    /// Consecutive pieces of at most `size`.
    pub(super) fn pieces(self, size: usize) -> impl Iterator<Item = Self> {
        self.range().step_by(size).map(move |start| Self::new(start, self.end.min(start + size)))
    }
}

/// The base-2 logarithms of a width and a height.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Log2Size {
    pub(super) x: u8,
    pub(super) y: u8,
}

/// Which filters made a subband: the horizontal one, then the vertical one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Orientation {
    LowLow,
    HighLow,
    LowHigh,
    HighHigh,
}

impl Orientation {
    /// Whether the filter is the high-pass one, across and down.
    pub(super) fn high(self) -> (bool, bool) {
        (matches!(self, Self::HighLow | Self::HighHigh), matches!(self, Self::LowHigh | Self::HighHigh))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Rect {
    pub(super) x: Span,
    pub(super) y: Span,
}

impl Rect {
    pub(super) fn area(self) -> usize {
        self.x.len() * self.y.len()
    }

    pub(super) fn within(self, bounds: Self) -> Self {
        Self { x: self.x.within(bounds.x), y: self.y.within(bounds.y) }
    }

    /// With its positions counted from the corner of `outer`.
    pub(super) fn relative_to(self, outer: Self) -> Self {
        let shift = |span: Span, outer: Span| Span::new(span.start - outer.start, span.end - outer.start);
        Self { x: shift(self.x, outer.x), y: shift(self.y, outer.y) }
    }

    /// With `margin` more on each side, as far as `bounds` allow.
    pub(super) fn grown(self, margin: usize, bounds: Self) -> Self {
        let grow = |span: Span| Span::new(span.start.saturating_sub(margin), span.end + margin);
        Self { x: grow(self.x), y: grow(self.y) }.within(bounds)
    }

    /// The smallest rectangle that holds both.
    pub(super) fn hull(self, other: Self) -> Self {
        let hull = |a: Span, b: Span| Span::new(a.start.min(b.start), a.end.max(b.end));
        Self { x: hull(self.x, other.x), y: hull(self.y, other.y) }
    }

    /// The part that goes to one subband of the next decomposition.
    pub(super) fn subband(self, orientation: Orientation) -> Self {
        let (across, down) = orientation.high();
        Self { x: self.x.half(across), y: self.y.half(down) }
    }

    pub(super) fn cells(self, size: Log2Size) -> Self {
        Self { x: self.x.cells(size.x), y: self.y.cells(size.y) }
    }

    pub(super) fn cell((x, y): (usize, usize), size: Log2Size) -> Self {
        Self { x: Span::cell(x, size.x), y: Span::cell(y, size.y) }
    }

    /// Every position, row by row.
    pub(super) fn points(self) -> impl Iterator<Item = (usize, usize)> {
        self.y.range().flat_map(move |y| self.x.range().map(move |x| (x, y)))
    }

    /// Where a position comes in [`Self::points`].
    pub(super) fn index(self, (x, y): (usize, usize)) -> usize {
        (y - self.y.start) * self.x.len() + x - self.x.start
    }
}
