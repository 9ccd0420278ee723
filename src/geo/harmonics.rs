//! Synthesis of spherical harmonics at any places.
//!
//! In ECMWF's normalisation each harmonic has a mean square of 1 and there is no Condon-Shortley phase.
//! Coefficients run by order and then by degree, and stand for negative orders too.

use rayon::prelude::*;

use super::{Points, Real, count_fields};
use crate::decode::simd::dispatch;
use crate::grid::Grid;
use crate::grid::geometry::{Geometry, Harmonics};
use crate::{Error, Result, parallel};

/// Latitudes or longitudes that are worked on together.
const LANES: usize = 8;
/// Near a pole, functions of high order start below the range of `f64`. They are carried times a power of this.
const SCALE: f64 = 1e150;
/// The degrees between looks at their size.
const STRIDE: usize = 32;

type Lanes = [f64; LANES];

/// The values at `targets` of each field of coefficients on a spectral `grid`.
pub fn synthesise<T: Real>(grid: &Grid, coefficients: &[T], targets: &Points, out: &mut [T]) -> Result<()> {
    let Geometry::Harmonics(sphere) = grid.geometry() else {
        return Err(Error::usage("the grid is not one of spherical harmonics"));
    };
    if count_fields(coefficients.len(), grid.points(), out.len(), targets.count())? == 0 || out.is_empty() {
        return Ok(());
    }
    out.fill(T::NAN);
    parallel::install(|| {
        let (sites, recurrence) = (sites(sphere, targets), recurrence(sphere));
        let rings: Vec<_> = sites.chunk_by(|a, b| a.latitude.abs() == b.latitude.abs()).collect();
        let fields = coefficients.par_chunks(grid.points()).zip(out.par_chunks_mut(targets.count()));
        fields.for_each(|(field, out)| {
            let field: Vec<[f64; 2]> =
                field.chunks_exact(2).map(|pair| [pair[0].into(), pair[1].into()]).collect();
            let series = Series { sphere, recurrence: &recurrence, coefficients: &field };
            let values: Vec<_> =
                rings.par_chunks(LANES).map(|rings| dispatch!(_simd => series.on_rings(rings))).collect();
            for (site, &value) in sites.iter().zip(values.iter().flatten()) {
                out[site.position] = T::from_f64(value);
            }
        });
        Ok(())
    })
}

/// A target on the model's own sphere.
struct Site {
    position: usize,
    latitude: f64,
    /// The sine and cosine of the longitude.
    bearing: (f64, f64),
}

/// The targets that are somewhere, with each latitude followed by its mirror image.
fn sites(sphere: &Harmonics, targets: &Points) -> Vec<Site> {
    let site = |position| {
        let (longitude, latitude) = sphere.projection.project(targets.place(position));
        let latitude = sphere.stretch.map_or(latitude, |stretch| stretch.model_latitude(latitude));
        (latitude + longitude).is_finite().then(|| Site {
            position,
            latitude,
            bearing: longitude.to_radians().sin_cos(),
        })
    };
    let mut sites: Vec<_> = (0..targets.count()).into_par_iter().filter_map(site).collect();
    sites.par_sort_by_key(|site| (site.latitude.abs().to_bits(), site.latitude < 0.0));
    sites
}

/// For each coefficient, the factors that give the next degree's function from this one and the one before.
fn recurrence(sphere: &Harmonics) -> Vec<[f64; 2]> {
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

struct Series<'a> {
    sphere: &'a Harmonics,
    recurrence: &'a [[f64; 2]],
    coefficients: &'a [[f64; 2]],
}

/// The real and imaginary sums over degrees of one order: of those that are even about the equator, and odd.
type Wave = [[Lanes; 2]; 2];

impl Series<'_> {
    /// The values at the sites of up to [`LANES`] rings.
    #[inline(always)]
    fn on_rings(&self, rings: &[&[Site]]) -> Vec<f64> {
        let latitudes =
            std::array::from_fn(|lane| rings[lane.min(rings.len() - 1)][0].latitude.abs().to_radians());
        let waves = self.waves(latitudes);
        let (mut values, mut fourier) = (Vec::new(), Vec::new());
        for (lane, ring) in rings.iter().enumerate() {
            for half in ring.chunk_by(|a, b| a.latitude == b.latitude) {
                let sign = if half[0].latitude < 0.0 { -1.0 } else { 1.0 };
                fourier.clear();
                fourier.extend(
                    waves
                        .iter()
                        .map(|[even, odd]| [0, 1].map(|part| even[part][lane] + sign * odd[part][lane])),
                );
                for sites in half.chunks(LANES) {
                    values.extend(&sum_orders(&fourier, sites)[..sites.len()]);
                }
            }
        }
        values
    }

    #[inline(always)]
    fn waves(&self, latitudes: Lanes) -> Vec<Wave> {
        let (sines, cosines) = (latitudes.map(f64::sin), latitudes.map(f64::cos));
        // Past the order at which waves are shorter than the truncation allows, functions soon vanish.
        let degree = self.sphere.k as f64;
        let orders = degree * cosines.into_iter().fold(0.0, f64::max) + (degree / 50.0).max(100.0);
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

/// A Fourier series at up to [`LANES`] longitudes, by Horner's rule.
#[inline(always)]
fn sum_orders(fourier: &[[f64; 2]], sites: &[Site]) -> Lanes {
    let bearing = |lane: usize| sites[lane.min(sites.len() - 1)].bearing;
    let (sin, cos): (Lanes, Lanes) =
        (std::array::from_fn(|lane| bearing(lane).0), std::array::from_fn(|lane| bearing(lane).1));
    let (mut real, mut imaginary) = ([0.0; LANES], [0.0; LANES]);
    for term in fourier.iter().rev() {
        for lane in 0..LANES {
            (real[lane], imaginary[lane]) = (
                real[lane] * cos[lane] + (term[0] - imaginary[lane] * sin[lane]),
                real[lane] * sin[lane] + (term[1] + imaginary[lane] * cos[lane]),
            );
        }
    }
    real.map(|sum| 2.0 * sum - fourier[0][0])
}
