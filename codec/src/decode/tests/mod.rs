//! Seeded properties of simple, complex and CCSDS packing, from the headers to the output.

mod encode;

use std::ops::Range;

use fastrand::Rng;

use self::encode::{Bits, Encoded};
use super::scale::{Scale, Scaler, power};
use super::seek::{SeekTables, Table};
use super::simd::at_every_level;
use super::sink::Offsets;
use super::{Cutout, Field, Pick, Picks, Request, Sample};
use crate::grid::PointOrder;
use crate::message::FetchedBytes;
use crate::message::{Headers, Octets};
use crate::{ErrorKind, Result};

type Encoder = fn(&mut Rng, usize) -> Encoded;
const ENCODERS: [Encoder; 3] = [encode::simple, encode::complex, encode::ccsds];

/// A field, and what it must decode to.
struct Case {
    representation: Vec<u8>,
    /// The bitmap, if any, and then the data.
    file: Vec<u8>,
    data_start: u64,
    order: PointOrder,
    expected: Vec<f64>,
}

/// Holds only the ranges that were asked for.
struct Fetched<'a> {
    file: &'a [u8],
    ranges: Vec<Range<u64>>,
}

impl FetchedBytes for Fetched<'_> {
    fn tail(&self, offset: u64) -> &[u8] {
        let end = self.ranges.iter().filter(|range| range.contains(&offset)).map(|range| range.end).max();
        end.map_or(&[], |end| &self.file[offset as usize..end as usize])
    }
}

impl Case {
    /// In any scanning mode, with or without a bitmap.
    fn random(random: &mut Rng, encoder: Encoder, longest_side: usize) -> Self {
        let order = PointOrder {
            rows: random.usize(longest_side / 4..=longest_side).max(1),
            columns: random.usize(longest_side / 4..=longest_side).max(1),
            column_major: random.u8(..4) == 0,
            alternating: random.u8(..3) == 0,
            flip_rows: random.u8(..3) == 0,
            flip_columns: random.u8(..3) == 0,
            ..PointOrder::default()
        };
        let order =
            PointOrder { roll: if random.u8(..3) == 0 { random.usize(..order.columns) } else { 0 }, ..order };
        let kept = (random.u8(..3) == 0).then(|| encode::patches(random, order.rows * order.columns));
        Self::new(random, encoder, order, kept.as_deref())
    }

    fn new(random: &mut Rng, encoder: Encoder, order: PointOrder, kept: Option<&[bool]>) -> Self {
        let PointOrder { rows, columns, .. } = order;
        let count = kept.map_or(rows * columns, |kept| kept.iter().filter(|&&kept| kept).count());
        let Encoded { template, parameters, data, integers } = encoder(random, count);
        let (scale, scale_octets) = random_scale(random);
        let mut integers = integers.into_iter();
        let mut expected = vec![f64::NAN; rows * columns];
        for point in (0..rows * columns).filter(|&point| kept.is_none_or(|kept| kept[point])) {
            let length = if order.column_major { rows } else { columns };
            let (line, mut along) = (point / length, point % length);
            if order.alternating && line % 2 == 1 {
                along = length - 1 - along;
            }
            let (row, column) = if order.column_major { (along, line) } else { (line, along) };
            let row = if order.flip_rows { rows - 1 - row } else { row };
            let column = if order.flip_columns { columns - 1 - column } else { column };
            let column = (column + order.roll) % columns;
            let value = |integer: u64| (scale.reference + integer as f64 * scale.binary) * scale.decimal;
            expected[row * columns + column] = integers.next().unwrap().map_or(f64::NAN, value);
        }
        let mut bitmap = Bits::default();
        kept.into_iter().flatten().for_each(|&kept| bitmap.put(kept.into(), 1));
        let head = [&[0; 5][..], &(count as u32).to_be_bytes(), &template.to_be_bytes()].concat();
        Self {
            representation: [head, scale_octets, parameters].concat(),
            data_start: bitmap.bytes.len() as u64,
            file: [bitmap.bytes, data].concat(),
            order,
            expected,
        }
    }

    fn field(&self) -> Result<Field> {
        let headers = Headers {
            edition: 2,
            representation: Octets::new(&self.representation, "section 5"),
            bitmap: (self.data_start > 0).then_some(0..self.data_start),
            data: self.data_start..self.file.len() as u64,
            ..Headers::default()
        };
        Field::new(&headers, self.order.clone())
    }

    fn seek_points(&self) -> Result<Vec<u8>> {
        self.field()?.seek_points(&self.file.as_slice())
    }

    /// Decodes from only the bytes that the field asks for. Returns the values and how many bytes that is.
    fn read<T: Sample>(&self, request: &Request<'_>) -> Result<(Vec<T>, u64)> {
        let (field, mut held) = (self.field()?, Fetched { file: &self.file, ranges: Vec::new() });
        for round in 0.. {
            let ranges = field.missing_ranges(&held, request)?;
            if ranges.is_empty() {
                break;
            }
            assert!(
                round < 4 && ranges.iter().all(|range| range.end <= self.file.len() as u64),
                "{ranges:?}"
            );
            held.ranges.extend(ranges);
        }
        let mut out =
            vec![T::from_f64(-7.0); request.cutout.map_or(self.expected.len(), |cutout| cutout.length)];
        field.decode(&held, request, &mut out)?;
        Ok((out, held.ranges.iter().map(|range| range.end - range.start).sum()))
    }

    /// A cutout, and the row-major positions that it selects.
    fn cutout(&self, random: &mut Rng) -> (Cutout, Vec<u32>) {
        let PointOrder { rows, columns, .. } = self.order;
        let list = |indices: &[u32]| Pick::List(indices.iter().map(|&index| index as usize).collect());
        let (axes, positions) = if random.bool() {
            let points = random_indices(random, rows * columns);
            (vec![list(&points)], points)
        } else {
            let [some_rows, some_columns] = [rows, columns].map(|length| random_indices(random, length));
            let in_row = |&row: &u32| some_columns.iter().map(move |column| row * columns as u32 + column);
            (vec![list(&some_rows), list(&some_columns)], some_rows.iter().flat_map(in_row).collect())
        };
        (Cutout::of(&Picks { axes, paired: false }, &self.order).unwrap(), positions)
    }

    #[track_caller]
    fn check<T: Sample>(
        &self,
        request: &Request<'_>,
        positions: impl ExactSizeIterator<Item = u32>,
        seed: u64,
    ) {
        let (got, _) = self.read::<T>(request).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(got.len(), positions.len());
        for (got, position) in got.iter().zip(positions) {
            let expected = T::from_f64(self.expected[position as usize]);
            let equal = bytemuck::bytes_of(got) == bytemuck::bytes_of(&expected);
            assert!(equal, "seed {seed}: point {position} is {}, not {}", got.to_f32(), expected.to_f32());
        }
    }

    #[track_caller]
    fn check_whole<T: Sample>(&self, request: &Request<'_>, seed: u64) {
        self.check::<T>(request, 0..self.expected.len() as u32, seed);
    }
}

/// A scale, and octets 12 to 19.
fn random_scale(random: &mut Rng) -> (Scale, Vec<u8>) {
    let whole = random.i32(..) >> random.u32(4..32);
    let reference = whole as f32 / [1.0, 1.0, 8.0, 1e3, 1e12][random.usize(..5)];
    let (binary, decimal) = (random.i64(-12..6), if random.bool() { 0 } else { random.i64(-10..=10) });
    let octets = |number: i64| (u16::from(number < 0) << 15 | number.unsigned_abs() as u16).to_be_bytes();
    let scale = Scale {
        reference: reference.into(),
        binary: 2f64.powi(binary as i32),
        decimal: power(10.0, -decimal),
    };
    (scale, [&reference.to_be_bytes()[..], &octets(binary), &octets(decimal)].concat())
}

/// One, a range with any step, or a list with repeats.
fn random_indices(random: &mut Rng, length: usize) -> Vec<u32> {
    let (length, start) = (length as u32, random.u32(..length as u32));
    let end = random.u32(start + 1..=length);
    let range = (start..end).step_by([1, 1, 2, 7, 100][random.usize(..5)]);
    match random.u8(..5) {
        0 => vec![start],
        1 => range.rev().collect(),
        2 => (0..random.usize(..60)).map(|_| random.u32(..length)).collect(),
        _ => range.collect(),
    }
}

/// Runs `test` on random fields of each packing, from one point to several blocks.
fn for_random_cases(seeds: Range<u64>, mut test: impl FnMut(Case, &mut Rng, u64)) {
    for seed in seeds {
        let mut random = Rng::with_seed(seed);
        let longest_side = [3, 20, 90, 200][random.usize(..4)];
        test(Case::random(&mut random, ENCODERS[seed as usize % 3], longest_side), &mut random, seed);
    }
}

#[test]
fn fields_round_trip_at_every_level_in_both_precisions() {
    for_random_cases(0..1500, |case, _, seed| {
        at_every_level(|| {
            case.check_whole::<f32>(&Request::default(), seed);
            case.check_whole::<f64>(&Request::default(), seed);
        });
    });
}

#[test]
fn any_selection_is_that_part_of_the_field() {
    for_random_cases(2000..2900, |case, random, seed| {
        let seek_points = case.seek_points().unwrap();
        assert!(200 * seek_points.len() < case.file.len().max(1));
        at_every_level(|| {
            for seek_points in [&[][..], &seek_points, &seek_points] {
                let (cutout, positions) = case.cutout(random);
                let request = Request { cutout: Some(&cutout), seek_points, ..Request::default() };
                case.check::<f32>(&request, positions.into_iter(), seed);
            }
        });
    });
}

#[test]
fn large_fields_split_across_threads() {
    #[cfg(feature = "rayon")]
    crate::threads::set_threads(3).unwrap();
    for seed in 0..10 {
        let mut random = Rng::with_seed(seed);
        let (alternating, flip_rows) = (random.bool(), random.bool());
        let order = PointOrder { rows: 800, columns: 1001, alternating, flip_rows, ..PointOrder::default() };
        let kept = (seed % 3 == 0).then(|| encode::patches(&mut random, 800 * 1001));
        let case = Case::new(
            &mut random,
            if seed < 7 { encode::complex } else { encode::ccsds },
            order,
            kept.as_deref(),
        );
        for seek_points in [&[][..], &case.seek_points().unwrap()] {
            case.check_whole::<f32>(&Request { split: true, seek_points, ..Request::default() }, seed);
        }
    }
}

#[test]
fn a_point_with_seek_points_takes_a_small_part_of_the_field() {
    let order = PointOrder { rows: 500, columns: 600, ..PointOrder::default() };
    let cutout = Cutout::of(&Picks::points(vec![200_123]), &order).unwrap();
    let mut measured = 0;
    for seed in 0..24 {
        let mut random = Rng::with_seed(seed);
        let kept = (seed % 2 == 0).then(|| (0..300_000).map(|point| point % 7 > 0).collect::<Vec<_>>());
        let case = Case::new(&mut random, ENCODERS[seed as usize % 3], order.clone(), kept.as_deref());
        // Long reference intervals and tiny files leave no room.
        if case.representation.ends_with(&4096u16.to_be_bytes()) || case.file.len() < 100_000 {
            continue;
        }
        let seek_points = case.seek_points().unwrap();
        let request = Request { cutout: Some(&cutout), seek_points: &seek_points, ..Request::default() };
        let (_, fetched) = case.read::<f32>(&request).unwrap();
        assert!(10 * fetched < case.file.len() as u64, "seed {seed}: {fetched} of {}", case.file.len());
        measured += 1;
    }
    assert!(measured > 12);
}

#[test]
fn a_table_keeps_every_row_that_fits_and_always_the_last() {
    let rows: Vec<_> = (1..=50).map(|row| [row, row * row * row]).collect();
    for budget in [30, 100, 1000] {
        let bytes = Table::pack_within(&rows, budget, |&[_, cost]| cost);
        let table = Table::<2>::open(&bytes);
        assert!(bytes.len() <= budget);
        assert_eq!(table.last(), rows.last().copied());
        assert_eq!(table.rows_up_to(50) == rows.len(), budget == 1000);
    }
}

#[test]
fn damaged_seek_points_are_ignored_and_forged_ones_do_not_panic() {
    for seed in 0..24 {
        let mut random = Rng::with_seed(seed);
        let case = Case::random(&mut random, ENCODERS[seed as usize % 3], 400);
        let (sound, fingerprint) = (case.seek_points().unwrap(), case.field().unwrap().fingerprint);
        for _ in 0..if sound.is_empty() { 0 } else { 40 } {
            let (cutout, positions) = case.cutout(&mut random);
            let mut damaged = sound.clone();
            damaged[random.usize(..sound.len())] ^= random.u8(1..);
            let request = Request { cutout: Some(&cutout), seek_points: &damaged, ..Request::default() };
            case.check::<f32>(&request, positions.into_iter(), seed);

            let SeekTables { bitmap, packing } = SeekTables::open(&sound, fingerprint);
            let mut tables = [bitmap, packing].concat();
            for _ in 0..random.usize(1..20) {
                tables[random.usize(..bitmap.len() + packing.len())] = random.u8(..);
            }
            let (bitmap, packing) = tables.split_at(bitmap.len());
            let forged = SeekTables { bitmap, packing }.seal(fingerprint);
            if let Err(error) = case.read::<f32>(&Request { seek_points: &forged, ..request }) {
                assert_eq!(error.kind(), ErrorKind::Damaged);
            }
        }
    }
}

#[test]
fn data_that_is_cut_short_is_an_error() {
    for_random_cases(3000..3600, |mut case, random, seed| {
        if case.data_start < case.file.len() as u64 && case.representation[5..9] != [0; 4] {
            case.file.truncate(random.usize(case.data_start as usize..case.file.len()));
            let error = case.read::<f32>(&Request::default()).err();
            assert_eq!(error.map(|error| error.kind()), Some(ErrorKind::Damaged), "seed {seed}");
        }
    });
}

#[test]
fn data_that_disagrees_with_the_number_of_values_is_an_error() {
    let row = |columns| PointOrder { rows: 1, columns, ..PointOrder::default() };
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let mut case = Case::new(&mut random, encode::complex, row(5000), None);
        let count = if random.bool() { 4999u32 } else { 5001 };
        case.representation[5..9].copy_from_slice(&count.to_be_bytes());
        case.order = row(count as usize);
        let error = case.field().and_then(|field| {
            field.decode(&case.file.as_slice(), &Request::default(), &mut vec![0f32; count as usize])
        });
        assert_eq!(error.unwrap_err().kind(), ErrorKind::Damaged, "seed {seed}");

        let mut case = Case::new(&mut random, encode::ccsds, row(5000), None);
        case.file.resize(case.file.len() + 3_000_000, 0);
        case.check_whole::<f32>(&Request::default(), seed);
        case.file.push(1);
        assert_eq!(case.read::<f32>(&Request::default()).unwrap_err().kind(), ErrorKind::Damaged);
    }
}

#[test]
fn reduced_grids_undo_alternating_rows() {
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let lengths: Vec<u32> = (0..40).map(|_| random.u32(..300)).collect();
        let order =
            PointOrder { rows: 1, columns: lengths.iter().sum::<u32>() as usize, ..PointOrder::default() };
        let kept = random.bool().then(|| encode::patches(&mut random, order.columns));
        let mut case = Case::new(&mut random, ENCODERS[seed as usize % 3], order, kept.as_deref());
        let mut start = 0;
        for pair in lengths.chunks(2) {
            start += (pair[0] + pair[1]) as usize;
            case.expected[start - pair[1] as usize..start].reverse();
        }
        (case.order.alternating, case.order.line_lengths) = (true, Some(lengths.into()));
        case.check_whole::<f32>(&Request::default(), seed);
        let (cutout, positions) = case.cutout(&mut random);
        case.check::<f32>(
            &Request { cutout: Some(&cutout), ..Request::default() },
            positions.into_iter(),
            seed,
        );
    }
}

#[test]
fn damage_anywhere_never_panics_and_reads_alike_at_every_level() {
    for_random_cases(4000..5500, |mut case, random, seed| {
        for _ in 0..4 {
            let bytes = if random.bool() || case.file.is_empty() {
                &mut case.representation[5..]
            } else {
                &mut case.file[..]
            };
            bytes[random.usize(..bytes.len())] = [0, 0xff, random.u8(..), random.u8(..34)][random.usize(..4)];
            if case.representation[9..11]
                != [0, [0, case.representation[10].clamp(2, 3), 42][seed as usize % 3]]
            {
                return;
            }
            let mut outcomes = Vec::new();
            at_every_level(|| {
                let bits = |value: &f32| if value.is_nan() { 0 } else { value.to_bits() };
                outcomes.push(
                    case.read(&Request::default())
                        .ok()
                        .map(|(values, _)| values.iter().map(bits).collect::<Vec<_>>()),
                );
            });
            assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]), "seed {seed}");
            let (cutout, seek_points) = (case.cutout(random).0, case.seek_points().unwrap_or_default());
            _ = case.read::<f32>(&Request {
                cutout: Some(&cutout),
                seek_points: &seek_points,
                ..Request::default()
            });
        }
    });
}

#[test]
fn single_precision_is_used_only_where_it_gives_the_bits_of_double() {
    let mut random = Rng::with_seed(7);
    let offsets: Vec<i16> = (i16::MIN..=i16::MAX).step_by(3).collect();
    let mut out = vec![0f32; offsets.len()];
    for _ in 0..600 {
        let (scale, base) = (random_scale(&mut random).0, random.i32(..) >> random.u32(5..16));
        at_every_level(|| {
            Scaler::new(scale).offsets(Offsets { base, values: &offsets, has_missing: false }, &mut out);
            for (got, &offset) in out.iter().zip(&offsets) {
                assert_eq!(*got, scale.apply(f64::from(base + i32::from(offset))) as f32, "{scale:?}");
            }
        });
    }
}

#[test]
fn a_field_with_no_bits_is_its_reference() {
    for (reference, kept) in [(0f32, None), (-0.0, None), (2.5, None), (0.0, Some(&[true, false][..]))] {
        let order = PointOrder { rows: 1, columns: 2, ..PointOrder::default() };
        let mut case = Case::new(&mut Rng::with_seed(0), encode::simple, order, kept);
        case.representation[11..15].copy_from_slice(&reference.to_be_bytes());
        case.representation[19] = 0;
        case.expected = vec![reference.into(), if kept.is_some() { f64::NAN } else { reference.into() }];
        case.check_whole::<f32>(&Request::default(), 0);
        assert_eq!(case.field().unwrap().is_zero(), case.expected.iter().all(|value| value.to_bits() == 0));
    }
}

#[test]
fn sentinels_read_as_nan() {
    for_random_cases(6000..6060, |mut case, random, seed| {
        let sentinels: Vec<f64> =
            (0..3).map(|_| case.expected[random.usize(..case.expected.len())]).collect();
        let is_sentinel = |value: f64| sentinels.iter().any(|&sentinel| sentinel as f32 == value as f32);
        case.expected.iter_mut().filter(|value| is_sentinel(**value)).for_each(|value| *value = f64::NAN);
        case.check_whole::<f64>(&Request { sentinels: &sentinels, ..Request::default() }, seed);
    });
}
