//! The order of a limited area's bi-Fourier coefficients (template 5.53).
//!
//! A line holds one wavenumber `m` at rising `n`, with four numbers for each pair.

use super::{Line, Spectrum, Weigher};
use crate::message::Headers;
use crate::{Error, Result};

const PER_WAVE: usize = 4;
/// Keeps a point that lies exactly on an ellipse inside it.
const TOLERANCE: f64 = 1e-10;

#[derive(Clone, Copy)]
enum Shape {
    Rectangle,
    Ellipse,
    Diamond,
}

impl Shape {
    /// Code tables 3.25 and 5.25.
    fn parse(code: u8) -> Result<Self> {
        match code {
            77 => Ok(Self::Rectangle),
            88 => Ok(Self::Ellipse),
            99 => Ok(Self::Diamond),
            _ => Err(Error::damaged(format!("the bi-Fourier truncation has the unknown type {code}"))),
        }
    }

    /// How many wavenumbers, of `0..=along`, are kept at position `at` of `0..=across`.
    fn reach(self, along: usize, across: usize, at: usize) -> usize {
        match self {
            _ if at > across => 0,
            Self::Diamond if across == 0 => 0,
            Self::Diamond => along - at * along / across + 1,
            Self::Ellipse if at > 0 => {
                let half_chord = ((across * across - at * at) as f64).sqrt();
                (along as f64 / across as f64 * half_chord + TOLERANCE) as usize + 1
            }
            Self::Rectangle | Self::Ellipse => along + 1,
        }
    }
}

struct Truncation {
    shape: Shape,
    n: usize,
    m: usize,
}

pub(super) struct BiFourier {
    whole: Truncation,
    subset: Truncation,
    /// Whether the axes belong to the subset, whatever its shape.
    exact_axes: bool,
    laplacian: f64,
}

impl BiFourier {
    pub(super) fn parse(headers: &Headers<'_>) -> Result<Self> {
        let (grid, section) = (&headers.grid, &headers.representation);
        Ok(Self {
            whole: Truncation {
                shape: Shape::parse(grid.u8(24)?)?,
                n: super::wavenumber(grid.u32(16)?)?,
                m: super::wavenumber(grid.u32(20)?)?,
            },
            subset: Truncation {
                shape: Shape::parse(section.u8(21)?)?,
                n: section.u16(27)?.into(),
                m: section.u16(29)?.into(),
            },
            exact_axes: section.u8(22)? != 0,
            laplacian: section.signed(23, 4)? as f64 / 1e6,
        })
    }

    /// The wavenumbers of line `m` that the subset holds when it is measured along both axes.
    fn subset_reach(&self, m: usize) -> usize {
        let Truncation { shape, n: last_n, m: last_m } = self.subset;
        let mut reach = shape.reach(last_n, last_m, m);
        while reach > 0 && m >= shape.reach(last_m, last_n, reach - 1) {
            reach -= 1;
        }
        reach
    }
}

impl Spectrum for BiFourier {
    const SCALES_LONE_SUBSET: bool = false;

    fn lines(&self) -> Vec<Line> {
        let line = |m| {
            let all = self.whole.shape.reach(self.whole.n, self.whole.m, m);
            let exact = match (self.exact_axes, m) {
                (true, 0) => all,
                _ => self.subset_reach(m).max(self.exact_axes.into()).min(all),
            };
            Line { exact: exact * PER_WAVE, packed: (all - exact) * PER_WAVE }
        };
        (0..=self.whole.m).map(line).collect()
    }

    fn weigher(&self) -> Weigher<'_> {
        Box::new(|m, line, values| {
            let waves = values.chunks_exact_mut(PER_WAVE).enumerate().skip(line.exact / PER_WAVE);
            for (n, wave) in waves {
                let weight = ((n * n + m * m) as f64).powf(self.laplacian);
                for value in wave {
                    *value /= weight;
                }
            }
        })
    }
}
