//! From fields on some points to values at others: the weights, and the part of each field that they need.

use std::ops::Range;

use super::interpolate::{Real, interpolate, pick};
use super::locate::{Method, stencils};
use super::points::{Kind, Points};
use super::stencil::ABSENT;
use crate::grid::geometry::{Geometry, Harmonics};
use crate::{Error, Result};

/// Points are read one by one if the box round them holds this many times more.
const SPARSE: usize = 16;

/// Turns any number of fields on one set of points into values at another.
#[derive(Clone, Debug)]
pub(crate) struct Sampler {
    /// The shape of the fields that it takes.
    pub shape: Vec<usize>,
    /// How it finds each value.
    pub weights: Weights,
}

/// How each target's value is found.
#[derive(Clone, Debug)]
pub(crate) enum Weights {
    /// The corners and fractions of each target's stencil, one stencil after another. With no fractions, each
    /// target has just one corner: its nearest point.
    Stencils {
        /// Row-major positions in the field.
        corners: Vec<u32>,
        /// How far along the first pair of corners, along the second, and between the pairs.
        fractions: Vec<[f32; 3]>,
    },
    /// The sum of spherical harmonics at the targets.
    Synthesis(Harmonics, Box<Points>),
}

/// The part of each field that is read.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Footprint {
    /// A range along each dimension.
    Box(Vec<Range<usize>>),
    /// Row-major positions, rising.
    Points(Vec<u32>),
}

impl Sampler {
    /// Plans for fields of `shape`, whose values are at `source`.
    pub(crate) fn new(source: &Points, shape: &[usize], targets: &Points, method: Method) -> Result<Self> {
        let weights = if let Kind::Whole(Geometry::Harmonics(sphere), _) = &source.0 {
            Weights::Synthesis(sphere.clone(), Box::new(targets.clone()))
        } else {
            let stencils = stencils(source, targets, method)?;
            let (corners, fractions) = match method {
                Method::Nearest => (stencils.iter().map(|stencil| stencil.corners[0]).collect(), Vec::new()),
                Method::Bilinear => (
                    stencils.iter().flat_map(|stencil| stencil.corners).collect(),
                    stencils.iter().map(|stencil| stencil.fractions).collect(),
                ),
            };
            Weights::Stencils { corners, fractions }
        };
        Ok(Self { shape: shape.to_vec(), weights })
    }

    /// Fills `out` from whole fields. `circle` is a full turn, if the values are angles.
    pub(crate) fn apply<T: Real>(&self, values: &[T], circle: Option<f64>, out: &mut [T]) -> Result<()> {
        let points = self.shape.iter().product();
        match &self.weights {
            Weights::Stencils { corners, fractions } if fractions.is_empty() => {
                pick(values, points, corners, out)
            }
            Weights::Stencils { corners, fractions } => {
                interpolate(values, points, (corners.as_chunks().0, fractions), circle, out)
            }
            Weights::Synthesis(sphere, targets) => super::harmonics::synthesise(sphere, values, targets, out),
        }
    }

    /// The sampler for the targets at these positions.
    pub(crate) fn take(&self, targets: &[usize]) -> Result<Self> {
        fn taken<T>(targets: &[usize], item: impl Fn(usize) -> Option<T>) -> Result<Vec<T>> {
            let items: Option<_> = targets.iter().map(|&target| item(target)).collect();
            items.ok_or_else(|| Error::usage("a position is past the last of the targets"))
        }
        let weights = match &self.weights {
            Weights::Stencils { corners, fractions } if fractions.is_empty() => Weights::Stencils {
                corners: taken(targets, |at| corners.get(at).copied())?,
                fractions: Vec::new(),
            },
            Weights::Stencils { corners, fractions } => Weights::Stencils {
                corners: taken(targets, |at| corners.as_chunks::<4>().0.get(at).copied())?.into_flattened(),
                fractions: taken(targets, |at| fractions.get(at).copied())?,
            },
            Weights::Synthesis(sphere, all) => Weights::Synthesis(
                sphere.clone(),
                Points::listed(None, taken(targets, |at| all.get(at))?)?.into(),
            ),
        };
        Ok(Self { shape: self.shape.clone(), weights })
    }

    /// What to read of each field, and the sampler for fields that are cut to that, unless it is all of them.
    ///
    /// That is the least box that holds the corners. If the reader `can_scatter`, and the box would be nearly
    /// empty, it is the corners themselves.
    pub(crate) fn narrowed(&self, can_scatter: bool) -> (Footprint, Option<Self>) {
        let Weights::Stencils { corners, fractions } = &self.weights else {
            return (Footprint::Box(self.shape.iter().map(|&length| 0..length).collect()), None);
        };
        let present = || corners.iter().copied().filter(|&corner| corner != ABSENT);
        let renumbered = |shape, position: &dyn Fn(u32) -> usize| {
            let moved = |&corner: &u32| if corner == ABSENT { ABSENT } else { position(corner) as u32 };
            let corners = corners.iter().map(moved).collect();
            Some(Self { shape, weights: Weights::Stencils { corners, fractions: fractions.clone() } })
        };
        let sides: Vec<_> =
            (0..self.shape.len()).map(|axis| hull(indices(present(), &self.shape, axis))).collect();
        let shape: Vec<_> = sides.iter().map(Range::len).collect();
        if can_scatter && SPARSE * present().count() < shape.iter().product() {
            let mut needed: Vec<_> = present().collect();
            needed.sort_unstable();
            needed.dedup();
            let sampler = renumbered(vec![needed.len()], &|corner| needed.partition_point(|&at| at < corner));
            return (Footprint::Points(needed), sampler);
        }
        let within = |corner: u32| {
            let (mut rest, mut position, mut stride) = (corner as usize, 0, 1);
            for (side, length) in sides.iter().zip(&self.shape).rev() {
                position += (rest % length - side.start) * stride;
                rest /= length;
                stride *= side.len();
            }
            position
        };
        let sampler = if shape == self.shape { None } else { renumbered(shape, &within) };
        (Footprint::Box(sides), sampler)
    }
}

/// The index along one dimension of each row-major position in an array of `shape`.
pub(crate) fn indices(
    positions: impl Iterator<Item = u32>,
    shape: &[usize],
    axis: usize,
) -> impl Iterator<Item = usize> {
    let stride = shape[axis + 1..].iter().product::<usize>().max(1);
    let length = shape[axis].max(1);
    positions.map(move |position| position as usize / stride % length)
}

/// The row-major positions, in an array of `shape`, of every combination of these indices.
pub(crate) fn positions(sides: &[Vec<usize>], shape: &[usize]) -> Vec<usize> {
    sides.iter().zip(shape).fold(vec![0], |starts, (side, length)| {
        starts.iter().flat_map(|start| side.iter().map(move |index| start * length + index)).collect()
    })
}

/// The least range that holds the indices.
pub(super) fn hull(indices: impl Iterator<Item = usize>) -> Range<usize> {
    indices
        .map(|index| index..index + 1)
        .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
        .unwrap_or(0..0)
}
