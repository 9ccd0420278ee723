//! The coordinates along one side of a grid.

use std::f64::consts::PI;
use std::sync::Arc;

/// Roots this near a pole are refined; further away the series is good to 1e-10 radians.
const REFINED_ROOTS: usize = 48;

/// Coordinates in degrees or metres, in the file's direction.
#[derive(Clone, Debug, PartialEq)]
pub enum Axis {
    /// `(first + index * step) / divisor`: whole numbers where they can be, so that 40.1 is exactly 40.1.
    Regular {
        first: f64,
        step: f64,
        divisor: f64,
        len: usize,
    },
    /// Some of the `2 * n` Gaussian latitudes, which count from the north.
    Gaussian {
        n: usize,
        first: usize,
        northward: bool,
        len: usize,
    },
    Listed(Arc<[f64]>),
}

impl Axis {
    pub fn stepping(first: f64, step: f64, len: usize) -> Self {
        Self::Regular { first, step, divisor: 1.0, len }
    }

    /// Even steps from `first` to `last`, which are in units of `1 / divisor`.
    pub(crate) fn between(first: f64, last: f64, divisor: f64, len: usize) -> Self {
        let steps = len.saturating_sub(1).max(1) as f64;
        Self::Regular { first: first * steps, step: last - first, divisor: divisor * steps, len }
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Regular { len, .. } | Self::Gaussian { len, .. } => *len,
            Self::Listed(values) => values.len(),
        }
    }

    /// One coordinate. Use [`Self::resolved`] first to take many.
    pub fn at(&self, index: usize) -> f64 {
        match *self {
            Self::Regular { first, step, divisor, .. } => (first + index as f64 * step) / divisor,
            Self::Gaussian { n, first, northward, .. } => {
                gaussian_latitude(n, if northward { first - index } else { first + index })
            }
            Self::Listed(ref values) => values[index],
        }
    }

    pub fn values(&self) -> impl Iterator<Item = f64> {
        (0..self.len()).map(|index| self.at(index))
    }

    /// The same axis, in a form whose coordinates are quick to take.
    pub(crate) fn resolved(&self) -> Self {
        if matches!(self, Self::Gaussian { .. }) {
            Self::Listed(self.values().collect())
        } else {
            self.clone()
        }
    }

    /// The mean signed step; 0 for a single point.
    pub fn step(&self) -> f64 {
        match *self {
            Self::Regular { step, divisor, .. } => step / divisor,
            Self::Gaussian { n, northward, .. } => gaussian_spacing(n) * if northward { 1.0 } else { -1.0 },
            Self::Listed(ref values) => match **values {
                [first, .., last] => (last - first) / (values.len() - 1) as f64,
                _ => 0.0,
            },
        }
    }

    /// The axis moved by half a step, without its last point if `shorten`.
    pub(crate) fn staggered(&self, shorten: bool) -> Self {
        let len = self.len() - usize::from(shorten);
        match *self {
            Self::Regular { first, step, divisor, .. } => {
                Self::Regular { first: first + step / 2.0, step, divisor, len }
            }
            _ => Self::Listed(self.values().take(len).map(|value| value + self.step() / 2.0).collect()),
        }
    }
}

/// The degrees between Gaussian latitudes, which is even to a hundredth.
pub(crate) fn gaussian_spacing(n: usize) -> f64 {
    180.0 / (2.0 * n as f64 + 0.5)
}

/// The fractional row, counted from the north, of a latitude among the `2 * n` Gaussian ones.
pub(crate) fn gaussian_row(n: usize, latitude: f64) -> f64 {
    (90.0 - latitude) / gaussian_spacing(n) - 0.75
}

/// A root of the Legendre polynomial of degree `2 * n`, by Tricomi's series and Newton's method.
fn gaussian_latitude(n: usize, row: usize) -> f64 {
    if row >= n {
        return -gaussian_latitude(n, 2 * n - 1 - row);
    }
    let degree = 2.0 * n as f64;
    let even = (row as f64 + 0.75) * PI / (degree + 0.5);
    let shrink = (degree - 1.0) / (8.0 * degree.powi(3))
        + (39.0 - 28.0 / even.sin().powi(2)) / (384.0 * degree.powi(4));
    let mut root = (1.0 - shrink) * even.cos();
    if row < REFINED_ROOTS {
        for _ in 0..3 {
            let (below, value) = legendre_pair(2 * n, root);
            root -= value * (1.0 - root * root) / (degree * (below - root * value));
        }
    }
    root.asin().to_degrees()
}

/// The Legendre polynomials of `degree - 1` and `degree`.
fn legendre_pair(degree: usize, x: f64) -> (f64, f64) {
    (1..degree).fold((1.0, x), |(below, value), k| {
        let ratio = k as f64 / (k + 1) as f64;
        (value, x * value + ratio * (x * value - below))
    })
}
