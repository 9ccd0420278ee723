//! The order of spherical harmonics (templates 5.51 and 5.50000, and GRIB1's complex packing).
//!
//! A line holds one order `m` at rising degree `n`, with a real and an imaginary part for each pair.

use super::{Line, Spectrum, Weigher};
use crate::Result;
use crate::message::{Headers, Octets};

const PER_WAVE: usize = 2;

/// The pentagonal resolution parameters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Truncation {
    pub(super) j: usize,
    pub(super) k: usize,
    pub(super) m: usize,
}

impl Truncation {
    /// The field's own, from its grid.
    pub(super) fn of(headers: &Headers<'_>) -> Result<Self> {
        if headers.edition == 1 {
            Self::parse(&headers.grid, 7, 2)
        } else {
            Self::parse(&headers.grid, 15, 4)
        }
    }

    /// Three numbers of `size` octets each.
    pub(super) fn parse(section: &Octets<'_>, octet: usize, size: usize) -> Result<Self> {
        let number = |place| super::wavenumber(section.unsigned(octet + place * size, size)? as u32);
        Ok(Self { j: number(0)?, k: number(1)?, m: number(2)? })
    }

    /// The number of degrees of order `m`.
    fn degrees(self, m: usize) -> usize {
        if m > self.m { 0 } else { ((self.j + m).min(self.k) + 1).saturating_sub(m) }
    }
}

pub(super) struct Harmonics {
    pub(super) whole: Truncation,
    pub(super) subset: Truncation,
    pub(super) laplacian: f64,
    /// ECMWF's GRIB1 writers weigh the last exact wave of each line as if it were packed.
    pub(super) weighs_subset_edge: bool,
}

impl Spectrum for Harmonics {
    const SCALES_LONE_SUBSET: bool = true;

    fn lines(&self) -> Vec<Line> {
        let line = |m| {
            let all = self.whole.degrees(m);
            let exact = self.subset.degrees(m).min(all);
            Line { exact: exact * PER_WAVE, packed: (all - exact) * PER_WAVE }
        };
        (0..=self.whole.m).map(line).collect()
    }

    fn weigher(&self) -> Weigher<'_> {
        let weight =
            |n: usize| if n == 0 { 0.0 } else { ((n * (n + 1)) as f64).powf(self.laplacian).recip() };
        let weights: Vec<f64> = (0..=self.whole.k).map(weight).collect();
        Box::new(move |m, line, values| {
            let exact = line.exact / PER_WAVE;
            let first = exact.saturating_sub(self.weighs_subset_edge.into());
            let waves = values.as_chunks_mut::<PER_WAVE>().0;
            for (wave, weight) in waves[first..].iter_mut().zip(weights.iter().skip(m + first)) {
                *wave = wave.map(|part| part * weight);
            }
            if m == 0 {
                // Zonal harmonics are real; what was packed for their imaginary parts is rounding error.
                for wave in &mut waves[exact..] {
                    wave[1] = 0.0;
                }
            }
        })
    }
}
