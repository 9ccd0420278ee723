//! Codes that producers put in place of values.

use super::parameter::Code;
use crate::product::Series;

const MRMS_CENTRE: u16 = 161;
const MRMS_DISCIPLINE: i64 = 209;

/// The values of a field that stand for no data, by the built-in tables.
pub fn sentinels_in(headers: &crate::message::Headers<'_>) -> Vec<f64> {
    // Naming a field takes longer than decoding a small one, and no other producer has codes.
    let is_mrms = i64::from(headers.discipline) == MRMS_DISCIPLINE;
    let series = is_mrms.then(|| crate::product::parse(headers).ok()).flatten();
    series.map(|(series, _)| super::Tables::default().meaning(&series).quantity.sentinels).unwrap_or_default()
}

/// MRMS's codes for "missing" and "no coverage", by NSSL's table of version 12.1. Products whose
/// code is 0 are left alone, since 0 is also a value.
pub(super) fn of(series: &Series, code: &Code) -> &'static [f64] {
    let (MRMS_CENTRE, &[MRMS_DISCIPLINE, category, number]) = (series.centre, code.0.as_slice()) else {
        return &[];
    };
    match (category, number) {
        (2, 7 | 8) => &[-99_900.0, -99_903.0],
        (3, 48..=58) | (7, 0 | 1) | (8, 8) | (9 | 11, _) | (10, 0 | 2 | 4..) => &[-99.0, -999.0],
        (2, 0..=3) | (3, 26..=47) | (6..=8 | 10 | 14, _) => &[-1.0, -3.0],
        (12, 14..=29) => &[-999.0],
        (12, _) => &[-9999.0],
        _ => &[],
    }
}
