//! Sums of associated Legendre functions, by the recurrence in degree.

use super::{Fourier, LANES, Lanes};
use crate::decode::simd::dispatch;
use crate::grid::geometry::Harmonics;

/// Near a pole, functions of high order start below the range of `f64`. They are carried times a power of this.
const SCALE: f64 = 1e150;
/// The degrees between looks at their size.
const STRIDE: usize = 32;

/// For each coefficient, the factors that give the next degree's function from this one and the one before.
pub(super) fn recurrence(sphere: &Harmonics) -> Vec<[f64; 2]> {
    let of_order = |order: usize| {
        let epsilon = move |degree: usize| {
            let (n, m) = (degree as f64, order as f64);
            ((n * n - m * m) / (4.0 * n * n - 1.0)).sqrt()
        };
        (order..order + sphere.degrees(order))
            .map(move |n| [epsilon(n + 1).recip(), epsilon(n) / epsilon(n + 1)])
    };
    (0..=sphere.m).flat_map(of_order).collect()
}

/// One field.
pub(super) struct Series<'a> {
    pub sphere: &'a Harmonics,
    pub recurrence: &'a [[f64; 2]],
    pub coefficients: &'a [[f64; 2]],
}

/// The real and imaginary sums over degrees of one order: of those that are even about the equator, and odd.
type Wave = [[Lanes; 2]; 2];

impl Series<'_> {
    /// The Fourier series at each of these degrees north, and at as many south.
    pub(super) fn fourier(&self, latitudes: Lanes) -> [[Fourier; 2]; LANES] {
        let waves = dispatch!(_simd => self.waves(latitudes.map(f64::to_radians)));
        let of = |lane: usize, sign: f64| {
            waves
                .iter()
                .map(|[even, odd]| [0, 1].map(|part| even[part][lane] + sign * odd[part][lane]))
                .collect()
        };
        std::array::from_fn(|lane| [of(lane, 1.0), of(lane, -1.0)])
    }

    #[inline(always)]
    fn waves(&self, latitudes: Lanes) -> Vec<Wave> {
        let (sines, cosines) = (latitudes.map(f64::sin), latitudes.map(f64::cos));
        // Towards the poles, functions whose order is well above degree * cos(latitude) are zero, and are skipped.
        let degree = self.sphere.k as f64;
        let orders =
            degree * cosines.map(f64::abs).into_iter().fold(0.0, f64::max) + (degree / 50.0).max(100.0);
        let (mut sectoral, mut powers, mut start) = ([1.0; LANES], [0_u32; LANES], 0);
        let mut waves = Vec::new();
        for order in 0..=self.sphere.m.min(orders as usize) {
            let span = start..start + self.sphere.degrees(order);
            start = span.end;
            waves.push(sum_degrees(
                &self.recurrence[span.clone()],
                &self.coefficients[span],
                sines,
                sectoral,
                powers,
            ));
            let growth = ((2 * order + 3) as f64 / (2 * order + 2) as f64).sqrt();
            for lane in 0..LANES {
                sectoral[lane] *= growth * cosines[lane];
                if sectoral[lane].abs() < SCALE.sqrt().recip() {
                    sectoral[lane] *= SCALE;
                    powers[lane] += 1;
                }
            }
        }
        waves
    }
}

/// Runs the recurrence up from `value`, the function whose degree is its order, times `SCALE` to `powers`.
#[inline(always)]
fn sum_degrees(
    recurrence: &[[f64; 2]],
    coefficients: &[[f64; 2]],
    sines: Lanes,
    mut value: Lanes,
    mut powers: [u32; LANES],
) -> Wave {
    let (mut before, mut even, mut odd) = ([0.0; LANES], [[0.0; LANES]; 2], [[0.0; LANES]; 2]);
    for (recurrence, coefficients) in recurrence.chunks(STRIDE).zip(coefficients.chunks(STRIDE)) {
        let ((factors, last_factors), (terms, last_term)) =
            (recurrence.as_chunks::<2>(), coefficients.as_chunks::<2>());
        for (factors, terms) in factors.iter().zip(terms) {
            before = step(&mut even, terms[0], factors[0], &sines, &value, &before);
            value = step(&mut odd, terms[1], factors[1], &sines, &before, &value);
        }
        if let ([factors], [term]) = (last_factors, last_term) {
            step(&mut even, *term, *factors, &sines, &value, &before);
        }
        if powers != [0; LANES] {
            let mut shrink = [1.0; LANES];
            for lane in 0..LANES {
                if powers[lane] > 0 && value[lane].abs() > SCALE.sqrt() {
                    powers[lane] -= 1;
                    shrink[lane] = SCALE.recip();
                }
            }
            (value, before) = (times(value, shrink), times(before, shrink));
            (even, odd) = (even.map(|sums| times(sums, shrink)), odd.map(|sums| times(sums, shrink)));
        }
    }
    let unscaled = powers.map(|power| f64::from(power == 0));
    [even, odd].map(|parts| parts.map(|sums| times(sums, unscaled)))
}

/// Adds one degree's term to `sums`, and gives the function of the next degree.
#[inline(always)]
fn step(
    sums: &mut [Lanes; 2],
    term: [f64; 2],
    factors: [f64; 2],
    sines: &Lanes,
    value: &Lanes,
    before: &Lanes,
) -> Lanes {
    let mut next = [0.0; LANES];
    for lane in 0..LANES {
        sums[0][lane] += term[0] * value[lane];
        sums[1][lane] += term[1] * value[lane];
        next[lane] = factors[0] * sines[lane] * value[lane] - factors[1] * before[lane];
    }
    next
}

#[inline(always)]
fn times(mut values: Lanes, factors: Lanes) -> Lanes {
    for lane in 0..LANES {
        values[lane] *= factors[lane];
    }
    values
}
