use std::io::Write;

use fastrand::Rng;
use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};

use super::super::testing::{Sample, UNIT_SCALE, pack};
use super::ADAM7;
use super::filter::Filter;
use crate::ErrorKind;
use crate::decode::simd::dispatch;

/// Each colour type and depth of a channel, and the bits of its pixel.
const FORMATS: [(u8, u8, u32); 11] = [
    (0, 1, 1),
    (0, 2, 2),
    (0, 4, 4),
    (0, 8, 8),
    (0, 16, 16),
    (2, 8, 24),
    (3, 4, 4),
    (3, 8, 8),
    (4, 8, 16),
    (4, 16, 32),
    (6, 8, 32),
];

/// The predictors as the standard words them.
fn predict(filter: u8, left: u8, above: u8, corner: u8) -> u8 {
    let estimate = i32::from(left) + i32::from(above) - i32::from(corner);
    let nearest = [left, above, corner].into_iter().min_by_key(|&byte| estimate.abs_diff(byte.into()));
    [0, left, above, left.midpoint(above), nearest.unwrap()][usize::from(filter)]
}

fn filter_rows(rows: impl Iterator<Item = Vec<u32>>, depth: u32, random: &mut Rng) -> Vec<u8> {
    let (mut filtered, mut above) = (Vec::new(), Vec::new());
    for row in rows.filter(|row| !row.is_empty()) {
        let (row, filter) = (pack(&row, depth), random.u8(..5));
        filtered.push(filter);
        for (at, byte) in row.iter().enumerate() {
            let before = at.wrapping_sub(depth.div_ceil(8) as usize);
            let get = |bytes: &[u8], at: usize| bytes.get(at).copied().unwrap_or(0);
            filtered.push(byte.wrapping_sub(predict(
                filter,
                get(&row, before),
                get(&above, at),
                get(&above, before),
            )));
        }
        above = row;
    }
    filtered
}

fn sample(columns: usize, rows: usize, [depth, colour, interlace]: [u8; 3], filtered: &[u8]) -> Sample {
    let mut png = b"\x89PNG\r\n\x1a\n".to_vec();
    let mut chunk = |name: &[u8], body: &[u8]| {
        let (named, mut crc) = ([name, body].concat(), Crc::new());
        crc.update(&named);
        png.extend([&(body.len() as u32).to_be_bytes()[..], &named, &crc.sum().to_be_bytes()].concat());
    };
    let size = [columns, rows].map(|length| (length as u32).to_be_bytes());
    chunk(b"IHDR", &[size.as_flattened(), &[depth, colour, 0, 0, interlace]].concat());
    chunk(b"tEXt", b"a\0b");
    chunk(b"IDAT", &[]);
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(filtered).unwrap();
    encoder.finish().unwrap().chunks(1001).for_each(|body| chunk(b"IDAT", body));
    chunk(b"IEND", &[]);
    Sample::grib2(columns * rows, 41, &[&UNIT_SCALE[..], &[13, 0]].concat(), png)
}

/// Noise, flat stretches and stretches that repeat the row above.
fn picture(columns: usize, rows: usize, depth: u32, random: &mut Rng) -> Vec<u32> {
    let mut pixels: Vec<u32> = Vec::new();
    while pixels.len() < columns * rows {
        let back = [usize::MAX, 1, columns][random.usize(..3)];
        let longest = if back == 1 && random.u8(..8) == 0 { 900 } else { 90 };
        for _ in 0..random.usize(1..longest) {
            let copied = pixels.len().checked_sub(back).map(|at| pixels[at]);
            pixels.push(copied.unwrap_or_else(|| random.u32(..) >> (32 - depth)));
        }
    }
    pixels.truncate(columns * rows);
    pixels
}

#[test]
fn every_format_filter_and_shape_round_trips() {
    let mut random = Rng::with_seed(41);
    for (colour, bits, depth) in FORMATS {
        for (columns, rows) in [(1, 1), (1, 30), (3, 9), (131, 40), (9001, 1), (4099, 20)] {
            let pixels = picture(columns, rows, depth, &mut random);
            let expected: Vec<f64> = pixels.iter().map(|&pixel| pixel.into()).collect();
            for (interlace, passes) in [(0, &[[0, 0, 1, 1]][..]), (1, &ADAM7)] {
                let filtered = passes.iter().flat_map(|&[left, top, along, down]| {
                    let lines = pixels.chunks(columns).skip(top).step_by(down);
                    let lines = lines.map(|row| row.iter().copied().skip(left).step_by(along).collect());
                    filter_rows(lines, depth, &mut random)
                });
                sample(columns, rows, [bits, colour, interlace], &filtered.collect::<Vec<_>>())
                    .check(&expected);
            }
        }
    }
}

#[test]
fn an_image_that_contradicts_itself_is_damage() {
    let grey = |filtered: &[u8]| sample(2, 2, [8, 0, 0], filtered);
    grey(&[0, 1, 2, 2, 2, 2]).check(&[1.0, 2.0, 3.0, 4.0]);
    for filtered in [&[0, 1, 2, 2, 2][..], &[0, 1, 2, 2, 2, 2, 0], &[0, 1, 2, 5, 2, 2]] {
        assert_eq!(grey(filtered).fault(), ErrorKind::Damaged);
    }
    let mut other_size = sample(1, 3, [8, 0, 0], &[0; 6]);
    other_size.data = grey(&[0; 6]).data;
    assert_eq!(other_size.fault(), ErrorKind::Damaged);
}

#[test]
fn a_changed_bit_never_changes_a_value() {
    let mut sample = sample(3, 2, [8, 0, 0], &[0, 1, 2, 3, 2, 3, 3, 3]);
    for bit in 0..8 * sample.data.len() {
        sample.data[bit / 8] ^= 1 << (bit % 8);
        assert!(sample.decode(None).ok().is_none_or(|values| values == [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]));
        sample.data[bit / 8] ^= 1 << (bit % 8);
    }
}

#[test]
fn paeth_is_right_over_the_range_of_its_three_neighbours() {
    let pairs = (0..=255).flat_map(|above| (0..=255).map(move |corner| (above, corner)));
    // A stride of 17 reaches both ends.
    for (above, corner) in pairs.step_by(17) {
        let upper = [[corner, above]; 256].concat();
        let row: Vec<u8> = (0..=255).flat_map(|left| [left, predict(4, left, above, corner)]).collect();
        let residual = |at: usize| match at {
            0 => row[0].wrapping_sub(corner),
            _ => row[at].wrapping_sub(predict(4, row[at - 1], upper[at], upper[at - 1])),
        };
        let (residuals, mut got): (Vec<u8>, _) = ((0..row.len()).map(residual).collect(), upper.clone());
        dispatch!(simd => Filter::<1>::new(4).unwrap().undo(simd, &residuals, &mut got));
        assert_eq!(got, row, "under {corner} and {above}");
    }
}

/// Where the chunks end decides how full the window is when a long match runs over its end.
#[test]
fn long_matches_cross_the_end_of_the_window() {
    const WIDTH: usize = 250_000;
    for noise in 0..500 {
        let (mut row, mut random) = (vec![0; 1 + WIDTH], Rng::with_seed(7));
        row[1..][..noise].fill_with(|| random.u8(..));
        let last = sample(WIDTH, 1, [8, 0, 0], &row).decode(Some(&[WIDTH as u32 - 1]));
        assert_eq!(last.unwrap(), [0.0], "after {noise} bytes of noise");
    }
}
