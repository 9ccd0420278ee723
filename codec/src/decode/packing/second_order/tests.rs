use fastrand::Rng;

use super::super::testing::{Sample, UNIT_SCALE, pack, pack_each};
use super::{BOUSTROPHEDONIC, EXTENDED, SECONDARY_BITMAP, VARYING_WIDTHS};
use crate::ErrorKind;

const REFERENCE_WIDTH: u8 = 21;

/// A field of random shape, with a bitmap half of the time.
struct Original {
    rows: usize,
    columns: usize,
    /// In stored order.
    kept: Vec<u32>,
    coded: Vec<u32>,
}

impl Original {
    fn new(random: &mut Rng) -> Self {
        let (rows, columns, dense) = (random.usize(1..40), random.usize(4..300), random.bool());
        let kept: Vec<u32> =
            (0..rows * columns).map(|at| u32::from(dense || at < 4 || random.bool())).collect();
        let (mut spread, mut coded) = (1, Vec::new());
        for _ in 0..kept.iter().sum() {
            if random.u8(..100) == 0 {
                spread = 1 << random.u32(..17);
            }
            coded.push(1000 + random.u32(..spread));
        }
        Self { rows, columns, kept, coded }
    }

    fn check(&self, mut sample: Sample, boustrophedonic: bool) {
        let mut coded = self.coded.iter();
        let value = |&kept| if kept == 1 { f64::from(*coded.next().unwrap()) } else { f64::NAN };
        let mut expected: Vec<f64> = self.kept.iter().map(value).collect();
        if boustrophedonic {
            expected.chunks_mut(self.columns).skip(1).step_by(2).for_each(<[f64]>::reverse);
        }
        if self.kept.contains(&0) {
            sample = sample.with_bitmap(&self.kept);
        }
        sample = sample.shaped(self.rows, self.columns);
        sample.check(&expected);
        sample.data.pop();
        assert_eq!(sample.fault(), ErrorKind::Damaged);
    }
}

fn random_lengths(mut count: usize, random: &mut Rng) -> Vec<u32> {
    let (mut lengths, longest) = (Vec::new(), 1 << random.u32(..11));
    while count > 0 {
        let length = random.usize(1..=longest).min(count);
        lengths.push(length as u32);
        count -= length;
    }
    lengths
}

/// Each group's width, and the packed references and values.
fn group(mut numbers: &[u32], lengths: &[u32], least_width: u32) -> (Vec<u32>, Vec<u8>, Vec<u8>) {
    let (mut widths, mut references, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for &length in lengths {
        let group = numbers.split_off(..length as usize).unwrap();
        let reference = group.iter().copied().min().unwrap_or(0);
        let width =
            group.iter().map(|number| 32 - (number - reference).leading_zeros()).fold(least_width, u32::max);
        values.extend(group.iter().map(|number| (number - reference, width)));
        widths.push(width);
        references.push(reference);
    }
    (widths, pack(&references, REFERENCE_WIDTH.into()), pack_each(values))
}

/// Octets 11 to 21 of the BDS.
fn grib1_header(flags: u8, groups: usize, pointers: [usize; 2]) -> Vec<u8> {
    let [first, second, groups] =
        [pointers[0], pointers[1], groups].map(|number| (number as u16).to_be_bytes());
    [&[REFERENCE_WIDTH][..], &first, &[flags], &second, &groups, &[0; 3]].concat()
}

#[test]
fn the_extended_form_round_trips_at_every_order_in_both_editions() {
    let mut random = Rng::with_seed(50002);
    for round in 0..48 {
        let (field, order, reversed) = (Original::new(&mut random), round % 4, random.bool());
        let mut differences: Vec<i32> = field.coded.iter().map(|&number| number as i32).collect();
        for _ in 0..order {
            differences = differences.windows(2).map(|pair| pair[1] - pair[0]).collect();
        }
        let bias = if order == 0 { 0 } else { *differences.iter().min().unwrap() };
        let numbers: Vec<u32> = differences.iter().map(|difference| difference.abs_diff(bias)).collect();
        let lengths = random_lengths(numbers.len(), &mut random);
        let (widths, references, values) = group(&numbers, &lengths, 0);
        let data = [pack(&widths, 5), pack(&lengths, 11), references, values].concat();
        let descriptors =
            [&field.coded[..order.into()], &[u32::from(bias < 0) << 22 | bias.unsigned_abs()]].concat();
        let descriptors = if order == 0 { Vec::new() } else { [vec![23], pack(&descriptors, 23)].concat() };

        let flags = VARYING_WIDTHS | EXTENDED | order | if reversed { BOUSTROPHEDONIC } else { 0 };
        let body =
            [&grib1_header(flags, lengths.len(), [0, 0])[..], &[5, 11, 0, 0], &descriptors, &data].concat();
        field.check(Sample::grib1(0, 0x50, &body), reversed);

        let counts = [lengths.len(), numbers.len()].map(|count| (count as u32).to_be_bytes());
        let head = [&UNIT_SCALE[..], &[16, REFERENCE_WIDTH], counts.as_flattened(), &[5, 11]].concat();
        let grib2 = |template, flags: &[u8]| {
            let parameters = [&head, flags, &[order], &descriptors].concat();
            Sample::grib2(field.coded.len(), template, &parameters, data.clone())
        };
        field.check(grib2(50001, &[]), false);
        field.check(grib2(50002, &[u8::from(reversed) << 7]), reversed);
    }
}

#[test]
fn the_standard_forms_round_trip_with_padding_or_overflowed_pointers() {
    let mut random = Rng::with_seed(1);
    for round in 0..48 {
        let flags = [0, VARYING_WIDTHS, SECONDARY_BITMAP, SECONDARY_BITMAP | VARYING_WIDTHS][round % 4];
        let (field, mut marks) = (Original::new(&mut random), Vec::new());
        let mut lengths: Vec<u32> = field.kept.chunks(field.columns).map(|row| row.iter().sum()).collect();
        if flags & SECONDARY_BITMAP != 0 {
            lengths = random_lengths(field.coded.len(), &mut random);
            marks.extend(lengths.iter().flat_map(|&length| (0..length).map(|at| u32::from(at == 0))));
        }
        let is_constant = flags & VARYING_WIDTHS == 0;
        let (widths, references, values) = group(&field.coded, &lengths, if is_constant { 16 } else { 0 });
        let padding = vec![0; random.usize(..2)];
        let before =
            [&pack(if is_constant { &[16] } else { &widths }, 8)[..], &pack(&marks, 1), &padding].concat();
        let first = 22 + before.len();
        let pointers = [first, first + references.len() + 1].map(|pointer| pointer * padding.len());
        let body =
            [grib1_header(flags, lengths.len(), pointers), before, references, padding, values].concat();
        field.check(Sample::grib1(0, 0x50, &body), false);
    }
}
