use std::ops::Range;

use super::image;
use super::structure::Structure;
use crate::decode::simd::at_every_level;
use crate::{ErrorKind, Result};

const COUNT: usize = 600;

/// [`sample`] as `tests/openjpeg.py` encodes it with various options, its width and its greatest error.
const CODESTREAMS: [(&[u8], usize, u32); 5] = [
    (include_bytes!("samples/plain.bin"), 30, 0),
    (include_bytes!("samples/row.bin"), 600, 0),
    (include_bytes!("samples/styles.bin"), 30, 0),
    (include_bytes!("samples/tiles.bin"), 30, 0),
    (include_bytes!("samples/irreversible.bin"), 30, 1),
];

fn sample(x: usize, y: usize) -> u32 {
    ((x * x + 5 * x * y) / 16 % 512) as u32
}

/// The wanted samples, each of which must come once and in order.
fn decode(data: &[u8], wanted: Range<usize>) -> Result<Vec<u32>> {
    let (structure, mut found) = (Structure::parse(data, COUNT)?, Vec::new());
    image::decode(&structure, std::slice::from_ref(&wanted), false, &mut |first, samples| {
        for (index, &sample) in (first..).zip(samples).filter(|(index, _)| wanted.contains(index)) {
            assert_eq!(index, wanted.start + found.len());
            found.push(sample);
        }
    })?;
    assert_eq!(found.len(), wanted.len());
    Ok(found)
}

#[test]
fn every_level_decodes_the_samples_and_any_run_of_them() {
    for (data, width, tolerance) in CODESTREAMS {
        let (whole, mut random) = (decode(data, 0..COUNT).unwrap(), fastrand::Rng::with_seed(1));
        for (index, found) in whole.iter().enumerate() {
            assert!(found.abs_diff(sample(index % width, index / width)) <= tolerance, "sample {index}");
        }
        at_every_level(|| {
            assert_eq!(decode(data, 0..COUNT).unwrap(), whole);
            for _ in 0..10 {
                let start = random.usize(..COUNT);
                let run = start..COUNT.min(start + random.usize(1..70));
                assert_eq!(decode(data, run.clone()).unwrap(), whole[run]);
            }
        });
    }
}

#[test]
fn a_cut_anywhere_before_the_end_marker_is_an_error() {
    for (data, ..) in CODESTREAMS {
        for length in 0..data.len() - 2 {
            assert!(decode(&data[..length], 0..COUNT).is_err(), "{length} of {} bytes", data.len());
        }
    }
}

#[test]
fn a_few_bytes_cannot_ask_for_millions_of_code_blocks() {
    let (mut data, width) = (CODESTREAMS[1].0.to_vec(), 1_u32 << 28);
    // The widths of the image and of its tile.
    for at in [8, 24] {
        data[at..at + 4].copy_from_slice(&width.to_be_bytes());
    }
    let error = Structure::parse(&data, width as usize).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Limit);
}

#[test]
fn mutations_give_an_error_or_every_wanted_sample() {
    let (mut random, mut decoded) = (fastrand::Rng::with_seed(2), 0);
    for round in 0..2000 {
        let mut data = CODESTREAMS[round % CODESTREAMS.len()].0.to_vec();
        for _ in 0..random.u8(1..4) {
            // The headers come first, and have the most to go wrong.
            let end = if random.bool() { 200 } else { data.len() };
            let at = random.usize(..end.min(data.len()));
            data[at] = match random.u8(..4) {
                0 => 0xff,
                1 => random.u8(..8),
                2 => data[at] ^ 1 << random.u8(..8),
                _ => random.u8(..),
            };
        }
        let wanted = if random.bool() { 0..COUNT } else { random.usize(..300)..random.usize(300..COUNT) };
        let outcome = decode(&data, wanted.clone()).ok();
        if round % 41 == 0 {
            at_every_level(|| assert_eq!(decode(&data, wanted.clone()).ok(), outcome));
        }
        decoded += usize::from(outcome.is_some());
    }
    assert!((200..1800).contains(&decoded), "{decoded} mutations reached the code-blocks");
}
