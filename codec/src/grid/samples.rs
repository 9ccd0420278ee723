//! Random grids, for the tests of both crates.

use fastrand::Rng;

use crate::grid::{Grid, GridDefinition};

/// GRIB2's templates, with the octets of their four-octet numbers and of their scanning modes.
const TEMPLATES: [(u16, &[usize], usize); 15] = [
    (0, &[47, 51, 56, 60, 64, 68], 72),
    (1, &[47, 51, 56, 60, 73, 77], 72),
    (3, &[47, 51, 56, 60, 73, 77, 85, 89, 93], 72),
    (4, &[49, 53, 57, 61, 65, 69, 73, 77], 48),
    (10, &[39, 43, 48, 52, 56, 65, 69], 60),
    (12, &[39, 43, 48, 52, 56, 69, 73, 77, 81], 60),
    (20, &[39, 43, 48, 52, 56, 60], 65),
    (30, &[39, 43, 48, 52, 56, 60, 66, 70], 65),
    (31, &[39, 43, 48, 52, 56, 60, 66, 70], 65),
    (40, &[47, 51, 56, 60, 68], 72),
    (90, &[43, 48, 52, 56, 60, 69], 64),
    (130, &[31, 35, 39, 43, 47, 51, 55, 59], 100),
    (140, &[39, 43, 47, 51, 56, 60], 64),
    (32768, &[47, 51, 56, 60], 72),
    (32769, &[47, 51, 56, 60, 73, 77], 72),
];

pub(super) fn grib2(
    template: u16,
    points: u32,
    numbers: impl IntoIterator<Item = (usize, u32)>,
) -> GridDefinition {
    let mut section = vec![0; 400];
    section[12..14].copy_from_slice(&template.to_be_bytes());
    for (octet, number) in numbers.into_iter().chain([(7, points)]) {
        section[octet - 1..][..4].copy_from_slice(&number.to_be_bytes());
    }
    let (row_lengths, catalogued, points, matrix) = (Vec::new(), None, None, None);
    GridDefinition { edition: 2, section, row_lengths, catalogued, points, constant: false, matrix }
}

/// A small grid whose numbers are plausible more often than not. Some are reduced.
pub(super) fn random_grid(random: &mut Rng) -> Option<Grid> {
    const SIGN: u32 = 1 << 31;
    let (template, octets, scan) = TEMPLATES[random.usize(..TEMPLATES.len())];
    let (columns, rows) = (random.u32(1..7), random.u32(1..7));
    let mut number = || match random.u8(..10) {
        0 => [0, 1, 90_000_000, SIGN + 90_000_000, 360_000_000, u32::MAX][random.usize(..6)],
        1 => random.u32(..),
        2 | 3 => SIGN | random.u32(..90_000_000),
        _ => random.u32(..90_000_000),
    };
    let numbers: Vec<_> = octets.iter().map(|&octet| (octet, number())).collect();
    let mut definition =
        grib2(template, columns * rows, [(31, columns), (35, rows)].into_iter().chain(numbers));
    definition.section[14] = random.u8(..11);
    definition.section[scan - 1] = random.u8(..) & if random.bool() { 0xf0 } else { 0xff };
    if template == 0 && random.bool() {
        let (missing, lines) = if random.bool() { (30, rows) } else { (34, columns) };
        let lengths: Vec<_> = (0..lines).map(|_| random.u8(..6)).collect();
        definition.section[missing..][..4].fill(0xff);
        (definition.section[9], definition.section[10]) = (lengths.iter().sum(), 1);
        definition.section[72..][..lengths.len()].copy_from_slice(&lengths);
    }
    Grid::new(&definition).ok()
}
