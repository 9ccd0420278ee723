//! Synthesis of spherical harmonics at any places.
//!
//! In ECMWF's normalisation each harmonic has a mean square of 1 and there is no Condon-Shortley phase.
//! Coefficients run by order and then by degree, and stand for negative orders too. The sum over degrees,
//! in `legendre`, gives a Fourier series for each latitude.

mod legendre;

use std::array::from_fn;

use rayon::prelude::*;

use super::{Points, Real, count_fields};
use crate::decode::simd::dispatch;
use crate::grid::geometry::Harmonics;
use crate::{Result, parallel};
use legendre::{Series, recurrence};

/// Latitudes or longitudes that are worked on together.
const LANES: usize = 8;
/// Where nearly every target has a latitude of its own, Fourier series are found at this many evenly spaced
/// ones in each band, eight to the shortest wave.
const NODES: usize = 64;
/// Those between come from a polynomial through this many, which is good to 1e-7 of the shortest wave.
const SUPPORT: usize = 16;
/// The steps in a band.
const CELLS: usize = NODES - SUPPORT + 1;
/// About how many coefficients a thread sums between two checks for Ctrl-C.
const ROUND: usize = 1 << 23;

type Lanes = [f64; LANES];
/// The real and imaginary parts of each order.
type Fourier = Vec<[f64; 2]>;

/// The values at `targets` of each field of coefficients on a `sphere`.
pub(super) fn synthesise<T: Real>(
    sphere: &Harmonics,
    coefficients: &[T],
    targets: &Points,
    out: &mut [T],
) -> Result<()> {
    let length = sphere.values() as usize;
    if count_fields(coefficients.len(), length, out.len(), targets.count())? == 0 || out.is_empty() {
        return Ok(());
    }
    out.fill(T::NAN);
    let step = 45.0 / sphere.k.max(1) as f64;
    let (sites, recurrence) = parallel::install(|| Ok((sites(sphere, targets), recurrence(sphere))))?;
    let bands = sites.chunk_by(|a, b| a.cell(step) / CELLS == b.cell(step) / CELLS);
    let (crowded, sparse): (Vec<_>, Vec<_>) = bands.partition(|band| rings(band).count() > 4 * NODES);
    let rings: Vec<_> = sparse.into_iter().flat_map(rings).collect();
    let rings: Vec<_> = rings.chunks(LANES).collect();
    let task = |series: &Series<'_>, number: usize| match rings.get(number) {
        Some(rings) => on_rings(series, rings),
        None => in_band(series, crowded[number - rings.len()], step),
    };
    // A round has enough tasks, of one field or several, to keep the pool busy. Ctrl-C is heard between rounds.
    let (tasks, round) = (rings.len() + crowded.len(), parallel::threads()? * (ROUND / length).max(4));
    let together = round.div_ceil(tasks.max(1)).min(coefficients.len() / length).max(1);
    for (fields, out) in
        coefficients.chunks(together * length).zip(out.chunks_mut(together * targets.count()))
    {
        let pairs: Vec<_> = fields.chunks_exact(2).map(|pair| [pair[0].into(), pair[1].into()]).collect();
        for first in (0..tasks).step_by(round) {
            parallel::check_stop()?;
            let fields = pairs.par_chunks(length / 2).zip(out.par_chunks_mut(targets.count()));
            parallel::install(|| {
                fields.for_each(|(coefficients, out)| {
                    let series = Series { sphere, recurrence: &recurrence, coefficients };
                    let numbers = (first..tasks.min(first + round)).into_par_iter();
                    let values: Vec<_> = numbers.map(|number| task(&series, number)).collect();
                    for (position, value) in values.into_iter().flatten() {
                        out[position] = T::from_f64(value * sphere.normalisation);
                    }
                });
                Ok(())
            })?;
        }
    }
    Ok(())
}

/// A target on the model's own sphere.
struct Site {
    position: usize,
    /// Degrees from the equator.
    latitude: f64,
    is_southern: bool,
    /// The sine and cosine of the longitude.
    bearing: (f64, f64),
}

impl Site {
    fn cell(&self, step: f64) -> usize {
        (self.latitude / step) as usize
    }
}

/// The targets that are somewhere, from the equator outward.
fn sites(sphere: &Harmonics, targets: &Points) -> Vec<Site> {
    let site = |position| {
        let (longitude, latitude) = sphere.projection.project(targets.place(position));
        let latitude = sphere.stretch.map_or(latitude, |stretch| stretch.model_latitude(latitude));
        let bearing = longitude.to_radians().sin_cos();
        (latitude + longitude).is_finite().then_some(Site {
            position,
            latitude: latitude.abs(),
            is_southern: latitude < 0.0,
            bearing,
        })
    };
    let mut sites: Vec<_> = (0..targets.count()).into_par_iter().filter_map(site).collect();
    sites.par_sort_by_key(|site| (site.latitude.to_bits(), site.is_southern));
    sites
}

/// The sites of each latitude and its mirror image.
fn rings(sites: &[Site]) -> impl Iterator<Item = &[Site]> {
    sites.chunk_by(|a, b| a.latitude == b.latitude)
}

/// The positions and values of the sites of up to [`LANES`] rings.
fn on_rings(series: &Series<'_>, rings: &[&[Site]]) -> Vec<(usize, f64)> {
    let found = series.fourier(from_fn(|lane| rings[lane.min(rings.len() - 1)][0].latitude));
    let mut values = Vec::new();
    for (ring, hemispheres) in rings.iter().zip(&found) {
        for sites in ring.chunk_by(|a, b| a.is_southern == b.is_southern).flat_map(|half| half.chunks(LANES))
        {
            let fourier = &hemispheres[usize::from(sites[0].is_southern)];
            let lanes = from_fn(|lane| &sites[lane.min(sites.len() - 1)]);
            let sums = dispatch!(_simd => sum_orders(lanes, fourier.len(), #[inline(always)] |order| {
                [[fourier[order][0]; LANES], [fourier[order][1]; LANES]]
            }));
            values.extend(sites.iter().map(|site| site.position).zip(sums));
        }
    }
    values
}

/// The same for the sites of one band, by way of its nodes.
fn in_band(series: &Series<'_>, band: &[Site], step: f64) -> Vec<(usize, f64)> {
    let first = (band[0].cell(step) / CELLS * CELLS) as f64 - (SUPPORT / 2 - 1) as f64;
    let group = |group: usize| series.fourier(from_fn(|lane| (first + (group * LANES + lane) as f64) * step));
    let mut nodes: Vec<_> = (0..NODES / LANES).into_par_iter().flat_map_iter(group).collect();
    let orders = nodes.iter().map(|[north, _]| north.len()).max().unwrap_or(0);
    nodes.iter_mut().flatten().for_each(|fourier| fourier.resize(orders, [0.0; 2]));

    let cells: Vec<_> = band.chunk_by(|a, b| a.cell(step) == b.cell(step)).collect();
    let halves = cells.into_par_iter().flat_map(|cell| [false, true].map(|is_southern| (cell, is_southern)));
    let in_half = |(cell, is_southern): (&[Site], bool)| {
        let (number, side) = (cell[0].cell(step), usize::from(is_southern));
        let sites: Vec<_> = cell.iter().filter(|site| site.is_southern == is_southern).collect();
        let support = &nodes[number % CELLS..][..SUPPORT];
        let terms: Vec<[_; SUPPORT]> =
            (0..orders).map(|order| from_fn(|node| support[node][side][order])).collect();
        let mut values = Vec::with_capacity(sites.len());
        for sites in sites.chunks(LANES) {
            let lanes = from_fn(|lane| sites[lane.min(sites.len() - 1)]);
            let weights =
                lagrange(lanes.map(|site| site.latitude / step - number as f64 + (SUPPORT / 2 - 1) as f64));
            let sums = dispatch!(_simd => sum_orders(lanes, orders, #[inline(always)] |order| blend(&terms[order], &weights)));
            values.extend(sites.iter().map(|site| site.position).zip(sums));
        }
        values
    };
    halves.flat_map_iter(in_half).collect()
}

/// The weight of each node at these fractional nodes.
fn lagrange(places: Lanes) -> [Lanes; SUPPORT] {
    from_fn(|node| {
        let others = || (0..SUPPORT).filter(move |&other| other != node).map(|other| other as f64);
        let scale = others().map(|other| node as f64 - other).product::<f64>().recip();
        others().fold([scale; LANES], |weights, other| from_fn(|lane| weights[lane] * (places[lane] - other)))
    })
}

#[inline(always)]
fn blend(terms: &[[f64; 2]; SUPPORT], weights: &[Lanes; SUPPORT]) -> [Lanes; 2] {
    let (mut real, mut imaginary) = ([0.0; LANES], [0.0; LANES]);
    for (term, weights) in terms.iter().zip(weights) {
        for lane in 0..LANES {
            real[lane] += term[0] * weights[lane];
            imaginary[lane] += term[1] * weights[lane];
        }
    }
    [real, imaginary]
}

/// A Fourier series at the longitudes of some sites, by Horner's rule.
#[inline(always)]
fn sum_orders(sites: [&Site; LANES], orders: usize, term: impl Fn(usize) -> [Lanes; 2]) -> Lanes {
    let (sin, cos) = (sites.map(|site| site.bearing.0), sites.map(|site| site.bearing.1));
    let (mut real, mut imaginary) = ([0.0; LANES], [0.0; LANES]);
    for order in (0..orders).rev() {
        let term = term(order);
        for lane in 0..LANES {
            (real[lane], imaginary[lane]) = (
                real[lane] * cos[lane] + (term[0][lane] - imaginary[lane] * sin[lane]),
                real[lane] * sin[lane] + (term[1][lane] + imaginary[lane] * cos[lane]),
            );
        }
    }
    let [mean, _] = term(0);
    from_fn(|lane| 2.0 * real[lane] - mean[lane])
}
