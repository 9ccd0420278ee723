//! Selections from an array.

use crate::{Error, Result};

/// The indices wanted along one dimension.
///
/// ```
/// use gribzarr_codec::decode::Pick;
///
/// let every_third = Pick::Stride { start: 1, step: 3, count: 2 };
/// assert!(every_third.indices().eq(Pick::from(vec![1, 4]).indices()));
/// assert_eq!(Pick::from(5), Pick::from(5..6));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pick {
    /// `count` indices from `start`, `step` apart.
    Stride {
        /// The first.
        start: usize,
        /// The distance between two.
        step: usize,
        /// How many.
        count: usize,
    },
    /// These, in any order and with any repeats.
    List(Vec<usize>),
}

impl From<usize> for Pick {
    fn from(index: usize) -> Self {
        Self::Stride { start: index, step: 1, count: 1 }
    }
}

impl From<std::ops::Range<usize>> for Pick {
    fn from(range: std::ops::Range<usize>) -> Self {
        Self::range(range)
    }
}

impl From<Vec<usize>> for Pick {
    fn from(indices: Vec<usize>) -> Self {
        Self::List(indices)
    }
}

impl Pick {
    /// A run of indices.
    pub fn range(range: std::ops::Range<usize>) -> Self {
        Self::Stride { start: range.start, step: 1, count: range.len() }
    }

    /// How many indices it has.
    pub fn count(&self) -> usize {
        match self {
            Self::Stride { count, .. } => *count,
            Self::List(indices) => indices.len(),
        }
    }

    /// Its index at a position below [`Self::count`].
    pub fn at(&self, position: usize) -> usize {
        match self {
            Self::Stride { start, step, .. } => start + position * step,
            Self::List(indices) => indices[position],
        }
    }

    /// Its indices.
    pub fn indices(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        (0..self.count()).map(|position| self.at(position))
    }

    /// Whether it is every index of a dimension of this length, in order.
    pub fn is_all(&self, length: usize) -> bool {
        self.count() == length && (*self == Self::range(0..length) || self.indices().eq(0..length))
    }

    fn fits(&self, length: usize) -> bool {
        match self {
            Self::Stride { count: 0, .. } => true,
            Self::Stride { start, step, count } => {
                step.saturating_mul(count - 1).saturating_add(*start) < length
            }
            Self::List(indices) => indices.iter().all(|&index| index < length),
        }
    }
}

/// A selection: every combination of one index from each dimension's pick, in row-major order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Picks {
    /// One for each dimension.
    pub axes: Vec<Pick>,
    /// Whether the last two are of one length and taken in pairs, as a list of points.
    pub paired: bool,
}

impl Picks {
    /// All of an array of this shape.
    pub fn all(shape: &[usize]) -> Self {
        Self { axes: shape.iter().map(|&length| Pick::range(0..length)).collect(), paired: false }
    }

    /// These elements of an array of one dimension, or of a grid whose points are counted row by row.
    pub fn points(positions: Vec<usize>) -> Self {
        Self { axes: vec![Pick::List(positions)], paired: false }
    }

    /// The shape of the result.
    pub fn shape(&self) -> Vec<usize> {
        self.axes[..self.axes.len().saturating_sub(usize::from(self.paired))]
            .iter()
            .map(Pick::count)
            .collect()
    }

    /// Whether it is all of an array of this shape, in order.
    pub fn is_all(&self, shape: &[usize]) -> bool {
        !self.paired && self.axes.iter().zip(shape).all(|(pick, &length)| pick.is_all(length))
    }

    /// The rows and the columns, if it takes each of some rows at each of some columns.
    pub fn as_outer(&self) -> Option<(&Pick, &Pick)> {
        match &self.axes[..] {
            [rows, columns] if !self.paired => Some((rows, columns)),
            _ => None,
        }
    }

    /// Whether it selects only elements that an array of this shape has.
    pub fn fits(&self, shape: &[usize]) -> bool {
        self.axes.len() == shape.len()
            && self.axes.iter().zip(shape).all(|(pick, &length)| pick.fits(length))
            && (!self.paired || matches!(&self.axes[..], [.., a, b] if a.count() == b.count()))
    }

    /// Checks the selection against an array's shape and a buffer's number of elements.
    pub fn check(&self, shape: &[usize], elements: usize) -> Result<()> {
        if !self.fits(shape) {
            return Err(Error::usage(format!("the selection does not fit an array of shape {shape:?}")));
        }
        if self.shape().into_iter().try_fold(1, usize::checked_mul) != Some(elements) {
            return Err(Error::usage(format!(
                "a buffer of {elements} elements does not fit a result of shape {:?}",
                self.shape()
            )));
        }
        Ok(())
    }
}

/// The row-major position in an array of `shape` of each element that `axes` pick.
pub fn flat_positions<'a>(
    axes: &'a [Pick],
    paired: bool,
    shape: &'a [usize],
) -> Box<dyn Iterator<Item = usize> + 'a> {
    match (axes, shape) {
        ([before @ .., rows, columns], [outer @ .., height, width]) if paired => {
            let points = move |flat| {
                rows.indices()
                    .zip(columns.indices())
                    .map(move |(row, column)| (flat * height + row) * width + column)
            };
            Box::new(flat_positions(before, false, outer).flat_map(points))
        }
        ([before @ .., last], [outer @ .., length]) => Box::new(
            flat_positions(before, false, outer)
                .flat_map(move |flat| last.indices().map(move |index| flat * length + index)),
        ),
        _ => Box::new(std::iter::once(0)),
    }
}
