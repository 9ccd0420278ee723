//! The centres of `HEALPix` pixels, after Górski and others (2005).

use super::axis::Axis;
use super::earth::{CIRCLE, Place, wrap_from};
use super::projection::Projection;
use super::rows::{Row, Rows};

/// The ring of each base pixel's southern corner, in sides from the north pole.
const BASE_RING: [i64; 12] = [2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4];
/// The longitude of each base pixel's centre, in eighths of a circle.
const BASE_LONGITUDE: [i64; 12] = [1, 3, 5, 7, 0, 2, 4, 6, 1, 3, 5, 7];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Healpix {
    /// Pixels along a side of a base pixel; a power of two if `nested`.
    pub side: usize,
    pub nested: bool,
    /// Degrees east of the usual position.
    pub turn: f64,
}

impl Healpix {
    pub(crate) fn points(&self) -> usize {
        12 * self.side * self.side
    }

    /// The pixels in ring order.
    pub fn rings(&self) -> Rows {
        let rings = 1..4 * self.side;
        let latitudes = Axis::Listed(rings.clone().map(|ring| self.latitude(ring)).collect());
        Rows::new(Projection::Geographic, latitudes, rings.map(|ring| self.ring(ring)))
    }

    pub(crate) fn place(&self, position: usize) -> Place {
        let (ring, index) = if self.nested { self.unnest(position) } else { self.split(position) };
        Place::new(self.latitude(ring), wrap_from(self.ring(ring).at(index), 0.0))
    }

    /// The position in the field of a pixel that [`Self::rings`] numbers.
    pub fn position(&self, in_ring_order: usize) -> usize {
        if self.nested { self.nest(self.split(in_ring_order)) } else { in_ring_order }
    }

    /// A quarter of the pixels in a ring. Rings count from 1 in the north.
    fn quarter(&self, ring: usize) -> usize {
        ring.min(self.side).min(4 * self.side - ring)
    }

    /// Whether the ring's first pixel is half a step east of the meridian.
    fn is_shifted(&self, ring: usize) -> bool {
        self.quarter(ring) < self.side || (ring - self.side).is_multiple_of(2)
    }

    fn ring(&self, ring: usize) -> Row {
        let len = 4 * self.quarter(ring);
        let step = CIRCLE / len as f64;
        Row::new(len, self.turn + if self.is_shifted(ring) { step / 2.0 } else { 0.0 }, step)
    }

    fn latitude(&self, ring: usize) -> f64 {
        let (side, quarter) = (self.side as f64, self.quarter(ring) as f64);
        let from_equator = 2.0 * side - ring as f64;
        if quarter < side {
            (90.0 - 2.0 * (quarter / (side * 6_f64.sqrt())).asin().to_degrees()).copysign(from_equator)
        } else {
            (from_equator / (1.5 * side)).asin().to_degrees()
        }
    }

    /// The ring and the index within it, of a position in ring order.
    fn split(&self, position: usize) -> (usize, usize) {
        let (cap, from_end) = (2 * self.side * (self.side - 1), self.points() - 1 - position);
        let in_cap = |position: usize| {
            let ring = (1 + 2 * position).isqrt().div_ceil(2);
            (ring, position - 2 * ring * (ring - 1))
        };
        if position < cap {
            in_cap(position)
        } else if from_end < cap {
            let (ring, index) = in_cap(from_end);
            (4 * self.side - ring, 4 * ring - 1 - index)
        } else {
            (self.side + (position - cap) / (4 * self.side), (position - cap) % (4 * self.side))
        }
    }

    /// As [`Self::split`], of a nested position.
    fn unnest(&self, position: usize) -> (usize, usize) {
        let (base, within) = (position / (self.side * self.side), position % (self.side * self.side));
        let (x, y) = (even_bits(within), even_bits(within >> 1));
        let ring = (BASE_RING[base] * self.side as i64 - x - y - 1) as usize;
        let quarter = self.quarter(ring) as i64;
        let half_steps = BASE_LONGITUDE[base] * quarter + x - y - i64::from(self.is_shifted(ring));
        (ring, (half_steps / 2).rem_euclid(4 * quarter) as usize)
    }

    /// The inverse of [`Self::unnest`]: the one base pixel that holds the point gives its x and y.
    fn nest(&self, (ring, index): (usize, usize)) -> usize {
        let (side, quarter) = (self.side as i64, self.quarter(ring) as i64);
        let half_steps = 2 * index as i64 + i64::from(self.is_shifted(ring));
        let within = |base: usize| {
            let sum = BASE_RING[base] * side - ring as i64 - 1;
            let difference =
                (half_steps - (BASE_LONGITUDE[base] - 4) * quarter).rem_euclid(8 * quarter) - 4 * quarter;
            let (x, y) = ((sum + difference) >> 1, (sum - difference) >> 1);
            ((0..side).contains(&x) && (0..side).contains(&y))
                .then(|| base * self.side * self.side + (spread_bits(x) | spread_bits(y) << 1))
        };
        (0..BASE_RING.len()).find_map(within).unwrap_or(0)
    }
}

/// Runs of 1, 2, 4, 8 and 16 set bits.
const RUNS: [usize; 5] = [0x5555_5555, 0x3333_3333, 0x0f0f_0f0f, 0x00ff_00ff, 0x0000_ffff];

fn even_bits(bits: usize) -> i64 {
    (0..4).fold(bits & RUNS[0], |bits, level| (bits | bits >> (1 << level)) & RUNS[level + 1]) as i64
}

fn spread_bits(number: i64) -> usize {
    (0..4).rev().fold(number as usize, |bits, level| (bits | bits << (1 << level)) & RUNS[level])
}
