use super::super::testing::{Sample, UNIT_SCALE, pack};
use crate::ErrorKind;

/// 2.5 as an IBM number.
const IBM: [u8; 4] = [0x41, 0x28, 0, 0];

fn singles(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_be_bytes()).collect()
}

/// Template 5.51 with a Laplacian power of 1, a subset of one wave, and every other number 12.
fn harmonics(count: usize, truncation: [u32; 3]) -> Sample {
    let parameters = [&UNIT_SCALE[..], &[4], &1_000_000u32.to_be_bytes(), &[0; 10], &[1]].concat();
    let data = [singles(&[9.0, 0.0]), pack(&vec![12; count - 2], 4)].concat();
    let mut sample = Sample::grib2(count, 51, &parameters, data);
    sample.grid = [&[0; 14], truncation.map(u32::to_be_bytes).as_flattened()].concat();
    sample
}

#[test]
fn simple_packing_puts_the_mean_first() {
    let (expected, rest) = ([2.5, 0.0, 3.0, 0.0, 17.0, 31.0], pack(&[0, 3, 0, 17, 31], 5));
    Sample::grib1(6, 0x80, &[&[5][..], &IBM, &rest].concat()).check(&expected);
    Sample::grib2(6, 50, &[&UNIT_SCALE[..], &[5], &singles(&[2.5])].concat(), rest).check(&expected);
}

#[test]
fn packed_harmonics_are_divided_by_the_laplacian_in_any_truncation() {
    let triangular = [9.0, 0.0, 6.0, 0.0, 2.0, 0.0, 6.0, 6.0, 2.0, 2.0, 2.0, 2.0];
    harmonics(12, [2, 2, 2]).check(&triangular);
    harmonics(10, [2, 2, 1]).check(&triangular[..10]);
    let rhomboidal = [9.0, 0.0, 6.0, 0.0, 6.0, 6.0, 2.0, 2.0];
    harmonics(8, [1, 2, 1]).check(&rhomboidal);
}

#[test]
fn a_truncation_that_does_not_fit_the_data_is_refused() {
    assert_eq!(harmonics(12, [3, 3, 3]).fault(), ErrorKind::Damaged);
    assert_eq!(harmonics(12, [u32::MAX; 3]).fault(), ErrorKind::Limit);
    let mut short = harmonics(12, [2, 2, 2]);
    short.data.pop();
    assert_eq!(short.fault(), ErrorKind::Damaged);
}

#[test]
fn bi_fourier_axes_can_stay_exact() {
    // A rectangle of 2 by 2 waves, of which only the last is off the axes.
    let parameters = [&UNIT_SCALE[..], &[4, 77, 1], &1_000_000u32.to_be_bytes(), &[0; 8], &[1]].concat();
    let data = [singles(&[1.5; 12]), pack(&[2, 4, 6, 8], 4)].concat();
    let mut sample = Sample::grib2(16, 53, &parameters, data);
    sample.grid = [&[0; 15][..], &[0, 0, 0, 1, 0, 0, 0, 1, 77]].concat();
    sample.check(&[&[1.5; 12][..], &[1.0, 2.0, 3.0, 4.0]].concat());
}
