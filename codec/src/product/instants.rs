//! Sums and extremes that their producers code as instants.
//!
//! COSMO and others do so at step 0, where the window is empty. ECMWF's GRIB1 does so at every step. Each is
//! given the statistic that the same parameter has elsewhere, so that all its steps are one series.

use super::calendar::HOUR;
use super::series::DWD;
use super::{Series, Timing};

/// Entries of GRIB1's table 5.
const INITIALIZED: u8 = 1;
const ANY_RANGE: u8 = 2;
const AVERAGE: u8 = 3;
const ACCUMULATION: u8 = 4;

/// The centres beside DWD that run COSMO: Rome, Italy's regions, Zurich and the consortium itself.
const COSMO_CENTRES: [u16; 4] = [80, 200, 215, 250];

/// Whether a parameter of one of ECMWF's GRIB1 tables is summed from the start of the forecast.
fn is_ecmwf_sum(table: u8, number: u8) -> bool {
    match table {
        128 => {
            let is_water = matches!(number, 8 | 9 | 44 | 45 | 142..=144 | 182 | 205 | 213 | 228 | 239 | 240);
            let is_radiation = matches!(number, 20 | 47 | 57 | 58 | 149 | 150 | 169 | 175..=179 | 208..=212);
            is_water || is_radiation || matches!(number, 48 | 50 | 145..=147 | 180 | 181 | 189 | 195..=197)
        }
        162 => matches!(number, 100..=113),
        228 => matches!(number, 21 | 22 | 80..=82 | 129 | 130 | 144 | 216 | 228 | 251),
        _ => false,
    }
}

/// The hours over which one of ECMWF's extremes is taken; 0 if that is "since the previous output".
fn hours_of_ecmwf_extreme(table: u8, number: u8) -> Option<i64> {
    match (table, number) {
        (128, 49 | 201 | 202) | (228, 226 | 227) => Some(0),
        (228, 26..=28) => Some(3),
        (128, 121..=123) => Some(6),
        (128, 51 | 52) => Some(24),
        _ => None,
    }
}

/// The window of one of ECMWF's sums that ends at `step`.
fn window_of_ecmwf_sum(series: &Series, step: i64) -> i64 {
    const ENSEMBLE_STREAM: u16 = 1030;
    // ERA5 alone sums from one output to the next. ERA5-Land does not.
    match (series.mars_class(), series.mars_stream()) {
        (Some(Series::ERA5), Some(ENSEMBLE_STREAM)) => step.min(3 * HOUR),
        (Some(Series::ERA5), _) => step.min(HOUR),
        _ => step,
    }
}

/// The time range indicator that a GRIB1 field with that of an instant should have. Sets its window, if known.
pub(super) fn grib1_indicator(
    series: &Series,
    [table, number, indicator]: [u8; 3],
    timing: &mut Timing,
) -> Option<u8> {
    if series.follows_ecmwf() && table >= 128 {
        if is_ecmwf_sum(table, number) {
            timing.window = window_of_ecmwf_sum(series, timing.step);
            return Some(ACCUMULATION);
        }
        timing.window = timing.step.min(hours_of_ecmwf_extreme(table, number)? * HOUR);
        return Some(ANY_RANGE);
    }
    let is_cosmo = series.centre == DWD || COSMO_CENTRES.contains(&series.centre);
    let is_start = is_cosmo && timing.step == 0;
    match (table, number) {
        (1..=3, 15 | 16) => Some(ANY_RANGE),
        (1..=3, 57 | 61..=63 | 78 | 79 | 90 | 99) => Some(ACCUMULATION),
        (201, 42 | 102 | 113 | 132) if is_cosmo => Some(ACCUMULATION),
        (201, 187 | 218 | 219) if is_cosmo => Some(ANY_RANGE),
        // DWD writes these fluxes as instants too, and tells the two apart by the indicator. The others do not.
        (2, 111..=114 | 121 | 122 | 124 | 125) | (201, 5 | 22..=24)
            if is_start && (indicator == INITIALIZED || series.centre != DWD) =>
        {
            Some(AVERAGE)
        }
        _ => None,
    }
}

/// The entry of table 4.10 that a GRIB2 field with no window should have. Sets its window, if known.
pub(super) fn grib2_statistic(series: &Series, timing: &mut Timing) -> Option<i64> {
    /// In this discipline ECMWF's categories are its GRIB1 tables.
    const ECMWF_GRIB1: u8 = 192;
    let &[category, number] = series.product.first_chunk()?;
    match (series.discipline, category, number) {
        (0, 0, 4) => Some(2),
        (0, 0, 5) => Some(3),
        (0, 1, 6 | 8..=10 | 14..=16 | 29) | (1, 0, 5 | 6) | (2, 0, 5) => Some(1),
        (ECMWF_GRIB1, ..) if series.follows_ecmwf() && is_ecmwf_sum(category, number) => {
            timing.window = window_of_ecmwf_sum(series, timing.step).max(0);
            Some(1)
        }
        _ => None,
    }
}
