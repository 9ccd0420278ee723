//! The scanner and extents, on messages framed by hand from the Manual on Codes.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;

use super::*;
use crate::ErrorKind;
use crate::Result;
use crate::message::{Parsed, SharedSections, fields_of_message};
use crate::source::{Pieces, Source, in_memory};

const NO_BITMAP: &[u8] = &[255];
const REUSED: &[u8] = &[254];
const BITMAP: &[u8] = &[0, 0b1010_0000];

fn section(number: u8, body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 5).to_be_bytes()[..], &[number], body].concat()
}

fn grid(mark: u8) -> Vec<u8> {
    section(3, &[mark; 67])
}

/// Sections 4 to 7, with `mark` in every octet of the product.
fn field(mark: u8, bitmap: &[u8], data: usize) -> Vec<u8> {
    [section(4, &[mark; 29]), section(5, &[0; 16]), section(6, bitmap), section(7, &vec![0xaa; data])]
        .concat()
}

fn message(sections: &[Vec<u8>]) -> Vec<u8> {
    let body = [section(1, &[0; 16]), sections.concat()].concat();
    [&b"GRIB\0\0\x0a\x02"[..], &(body.len() as u64 + 20).to_be_bytes(), &body, b"7777"].concat()
}

fn plain(mark: u8, data: usize) -> Vec<u8> {
    message(&[grid(0), field(mark, NO_BITMAP, data)])
}

/// A GRIB1 message without GDS, with its two lengths as given.
fn first_edition(length: u32, bds_length: u32, data: usize) -> Vec<u8> {
    let pds = [&[0, 0, 28, 0, 0, 1, 21, 0][..], &[1; 20]].concat();
    let (length, bds_length) = (length.to_be_bytes(), bds_length.to_be_bytes());
    [b"GRIB", &length[1..], &[1], &pds, &bds_length[1..], &vec![0; data - 3], b"7777"].concat()
}

#[derive(Default)]
struct Findings {
    marks: Vec<u8>,
    numbers: Vec<(u32, u32)>,
    extents: Vec<Extent>,
    damage: Vec<Error>,
}

fn scanned_from(source: &dyn Source) -> Findings {
    let mut all = Findings::default();
    let mut visit = |found: Found<'_>| {
        match found {
            Found::Field { headers, extent, message, part } => {
                all.marks.push(headers.product.u8(6)?);
                all.numbers.push((message, part));
                all.extents.push(extent);
            }
            Found::Damage(error) => all.damage.push(error),
        }
        Ok(())
    };
    scan(source, &mut visit).unwrap();
    all
}

fn scanned(bytes: &[u8]) -> Findings {
    scanned_from(&*in_memory("file", Bytes::copy_from_slice(bytes)))
}

/// `bytes` at `offset` of a file of zeros, which counts its reads.
struct Counted {
    bytes: Vec<u8>,
    offset: u64,
    reads: AtomicU64,
    total: AtomicU64,
}

impl Counted {
    fn new(bytes: Vec<u8>, offset: u64) -> Self {
        Self { bytes, offset, reads: 0.into(), total: 0.into() }
    }
}

impl Source for Counted {
    fn name(&self) -> &'static str {
        "counted"
    }

    fn size(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }

    fn validator(&self) -> &'static str {
        ""
    }

    fn read(&self, _: &[Range<u64>]) -> Result<Vec<Bytes>> {
        Err(Error::usage("a disk is read into buffers"))
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.reads.fetch_add(1, Relaxed);
        self.total.fetch_add(buffer.len() as u64, Relaxed);
        let zeros = self.offset.saturating_sub(offset).min(buffer.len() as u64);
        let (zeros, rest) = buffer.split_at_mut(zeros as usize);
        zeros.fill(0);
        rest.copy_from_slice(&self.bytes[offset.saturating_sub(self.offset) as usize..][..rest.len()]);
        Ok(())
    }
}

#[test]
fn fields_inherit_sections_and_assemble_into_messages() {
    let local = section(2, b"local");
    let parts =
        [local.clone(), grid(1), field(1, BITMAP, 9), field(2, REUSED, 9), grid(2), field(3, NO_BITMAP, 9)];
    let file = [message(&parts), message(&[grid(3), field(4, REUSED, 9)])].concat();
    let found = scanned(&file);
    assert_eq!(found.numbers, [(1, 1), (1, 2), (1, 3), (2, 0)]);
    let expected = [
        message(&[local.clone(), grid(1), field(1, BITMAP, 9)]),
        message(&[local.clone(), grid(1), field(2, BITMAP, 9)]),
        message(&[local, grid(2), field(3, NO_BITMAP, 9)]),
        message(&[grid(3), field(4, BITMAP, 9)]),
    ];
    let source = in_memory("file", file.into());
    for (extent, expected) in found.extents.iter().zip(expected) {
        let mut pieces = Pieces::default();
        pieces.fetch(&*source, &extent.ranges(), 0).unwrap();
        assert_eq!(extent.assemble(&pieces).unwrap(), expected);
    }
    assert_eq!(fields_of_message(&message(&parts)).unwrap().len(), 3);
}

#[test]
fn an_extent_finds_its_headers_in_one_round_without_the_bulk() {
    let bitmap = vec![0; 50_000];
    let source = Counted::new(message(&[grid(1), field(1, &bitmap, 90_000), field(2, REUSED, 90_000)]), 0);
    for extent in scanned_from(&source).extents {
        let mut pieces = Pieces::default();
        let Ok(Parsed::Needs(ranges)) = extent.headers(&pieces) else { panic!("nothing is held") };
        assert!(ranges.iter().all(|range| range.end - range.start < 1000));
        pieces.fetch(&source, &ranges, 0).unwrap();
        let Ok(Parsed::Headers(headers)) = extent.headers(&pieces) else { panic!("one round is enough") };
        assert_eq!(headers.bitmap.map(Iterator::count), Some(49_999));
        assert_eq!((headers.discipline, headers.data), (10, extent.own.end - 90_000..extent.own.end));
    }
}

#[test]
fn a_bitmap_is_not_reused_across_damage() {
    let with = |mark, bitmap| message(&[grid(0), field(mark, bitmap, 40)]);
    let found =
        scanned(&[&with(1, BITMAP)[..], &with(2, BITMAP)[..190], &with(3, REUSED), &plain(4, 1)].concat());
    assert_eq!((found.marks, found.damage.len()), (vec![1, 4], 2));
}

#[test]
fn first_edition_lengths_past_8_mb() {
    // ECMWF's: 75,001 units of 120 bytes, less the BDS's 84, plus 4, is 9,000,040.
    for message in
        [first_edition(0x80_0000 + 75_001, 84, 9_000_000), first_edition(9_000_040, 9_000_000, 9_000_000)]
    {
        let fields = fields_of_message(&message).unwrap();
        assert_eq!((fields[0].data.clone(), fields[0].grid.bytes.len()), (36..9_000_036, 0));
        assert_eq!(scanned(&[message, plain(2, 1)].concat()).marks, [1, 2]);
    }
}

#[test]
fn a_cut_anywhere_costs_one_message() {
    for victim in [
        plain(2, 60),
        first_edition(100, 60, 60),
        message(&[grid(0), field(2, BITMAP, 9), field(2, REUSED, 9)]),
    ] {
        for cut in 8..victim.len() {
            for (after, marks) in [(plain(3, 300), &[1, 3][..]), (Vec::new(), &[1])] {
                let found = scanned(&[&plain(1, 10)[..], &victim[..cut], &after].concat());
                assert_eq!((&found.marks[..], found.damage.len()), (marks, 1), "cut at {cut}");
                assert_eq!(found.damage[0].offset(), Some(plain(1, 10).len() as u64));
            }
        }
    }
}

#[test]
fn a_cut_that_leads_to_a_later_end_marker_costs_one_message() {
    let sevens = |data| {
        let mut message = plain(4, data);
        let length = message.len();
        message[length - data..].fill(b'7');
        message
    };
    let several = message(&[grid(0), field(2, BITMAP, 9), field(2, REUSED, 9000)]);
    for victim in [plain(2, 9000), plain(2, 200_000), first_edition(9040, 9000, 9000), several] {
        // The later messages, and how far before their end the victim's length leads.
        for (later, short_by) in [
            (vec![plain(3, 0)], 0),
            (vec![plain(3, 3000), first_edition(100, 60, 60)], 0),
            (vec![plain(3, 9), sevens(3000)], 2),
            (vec![sevens(3000)], 1000),
        ] {
            let hidden = later.concat();
            let cut = &victim[..victim.len() + short_by - hidden.len()];
            let file = [&plain(1, 9), cut, &hidden, &plain(5, 9)].concat();
            let expected = scanned(&[plain(1, 9), hidden, plain(5, 9)].concat()).marks;
            for found in [scanned(&file), scanned_from(&Counted::new(file.clone(), 0))] {
                assert_eq!((&found.marks, found.damage.len()), (&expected, 1));
            }
        }
    }
}

#[test]
fn a_read_finds_the_cut_that_a_scan_does_not_reach() {
    let several = message(&[grid(0), field(2, BITMAP, 9), field(2, REUSED, 200_000)]);
    for victim in [plain(2, 200_000), first_edition(200_040, 200_000, 200_000), several] {
        for later in [plain(3, 50_000), first_edition(5040, 5000, 5000)] {
            let file = [&victim[..victim.len() - later.len()], &later].concat();
            let extent = scanned_from(&Counted::new(file.clone(), 0)).extents.pop().unwrap();
            let check = |bytes| fields_of_message(bytes).unwrap().last().unwrap().check_uncut(bytes);
            assert!(check(&file).is_err() && check(&victim).is_ok());
            assert!(extent.check_uncut(&&file[..]).is_err() && extent.check_uncut(&&victim[..]).is_ok());
        }
    }
}

#[test]
fn a_scan_finds_a_hidden_message_that_is_as_long_as_a_neighbour() {
    for victim in [plain(2, 200_000), first_edition(200_040, 200_000, 200_000)] {
        let cut = [&victim[..victim.len() - plain(3, 50_000).len()], &plain(3, 50_000)].concat();
        for file in [[plain(3, 50_000), cut.clone()], [cut, plain(3, 50_000)]] {
            let found = scanned_from(&Counted::new(file.concat(), 0));
            assert_eq!((found.marks, found.damage.len()), (vec![3, 3], 1));
        }
    }
}

#[test]
fn a_whole_message_among_the_data_is_data() {
    let (mut outer, inner) = (plain(1, 900), plain(2, 9));
    let end = outer.len() - 4;
    outer[end - inner.len()..end].copy_from_slice(&inner);
    let found = scanned(&outer);
    assert_eq!((found.marks, found.damage.len()), (vec![1], 0));
    assert!(found.extents[0].check_uncut(&&outer[..]).is_ok());
}

#[test]
fn a_message_without_its_start_is_damage() {
    let mut victim = plain(2, 60);
    victim[..4].fill(0);
    for file in [[victim.clone(), plain(1, 9)], [plain(1, 9), victim]] {
        let found = scanned(&file.concat());
        assert_eq!((found.marks, found.damage.len()), (vec![1], 1));
    }
}

#[test]
fn junk_is_not_damage() {
    let bufr = [&b"BUFR"[..], &[9; 90], b"7777"].concat();
    let netcdf = b"CDF\x01\0\0\0\x04GRIB\0\0\0\x02\0\0\0\x20an attribute that names GRIB files";
    for junk in [
        &b"\x01\r\r\n123\r\r\nHTXE50 EGRR 011200\r\r\n"[..],
        &[0; 5000],
        b"GRIB is a format",
        b"G",
        &bufr,
        netcdf,
    ] {
        let found = scanned(&[junk, &plain(1, 9), junk, &plain(2, 9), junk].concat());
        assert_eq!((found.marks, found.damage.len()), (vec![1, 2], 0));
        assert!(scanned(junk).damage.is_empty());
    }
}

#[test]
fn a_scan_takes_one_short_read_for_each_message() {
    let source = Counted::new(plain(1, 60_000).repeat(50), 0);
    assert_eq!(scanned_from(&source).marks.len(), 50);
    assert_eq!(source.reads.load(Relaxed), 51);
    assert!(source.total.load(Relaxed) < 50 * 1000);
    let source = Counted::new(plain(1, 7000).repeat(50), 0);
    assert_eq!((scanned_from(&source).marks.len(), source.reads.load(Relaxed)), (50, 51));
    assert!(source.total.load(Relaxed) < 50 * 550);
}

#[test]
fn a_large_file_is_searched_only_if_it_ends_like_grib() {
    let other = Counted::new(vec![1], 1 << 40);
    assert!(scanned_from(&other).marks.is_empty() && other.total.load(Relaxed) < 2 << 20);
    assert_eq!(scanned_from(&Counted::new(plain(1, 9), 3 << 20)).marks, [1]);
}

#[test]
fn overlapping_damage_ends_the_scan() {
    // Each message starts inside the data of the one before, and runs through all the later fields.
    let start = [&plain(1, 0)[..37], &grid(0)].concat();
    let step = [&field(1, NO_BITMAP, start.len())[..66], &start].concat();
    let mut file = [start, step.repeat(5000)].concat();
    let size = file.len();
    for at in (0..size - 16).filter(|&at| file[at..].starts_with(b"GRIB")).collect::<Vec<_>>() {
        file[at + 8..at + 16].copy_from_slice(&((size - at) as u64).to_be_bytes());
    }
    let source = Counted::new(file, 0);
    let damage = scanned_from(&source).damage;
    assert_eq!(damage.last().unwrap().kind(), ErrorKind::Limit);
    assert!(source.total.load(Relaxed) < 400 << 20);
}

#[test]
fn mutations_spare_the_other_messages() {
    let mut random = fastrand::Rng::with_seed(1);
    let victims = [message(&[grid(0), field(2, BITMAP, 9), field(2, REUSED, 9)]), first_edition(100, 60, 60)];
    for round in 0..4000 {
        let mut victim = victims[round % 2].clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..victim.len());
            victim[at] = random.u8(..);
        }
        let found = scanned(&[plain(1, 9), victim.clone(), plain(3, 9)].concat());
        assert_eq!((found.marks.first(), found.marks.last()), (Some(&1), Some(&3)));
        assert!(found.damage.len() <= 1);
        assert_eq!(fields_of_message(&victim).map_or(0, |fields| fields.len()), found.marks.len() - 2);
    }
}

#[test]
fn any_extent_is_safe() {
    let (mut random, file) =
        (fastrand::Rng::with_seed(2), message(&[grid(0), field(1, BITMAP, 9), field(2, REUSED, 9)]));
    let offsets = [0, 1, 16, 37, 109, 164, 171, 185, 260, 264, u64::MAX >> 1, u64::MAX - 3, u64::MAX];
    let mut range = || random.choice(offsets).unwrap()..random.choice(offsets).unwrap();
    let refused = (0..20_000).filter(|_| {
        let shared = SharedSections { head: range(), local: range(), grid: range(), bitmap: range() };
        let extent = Extent { own: range(), shared: Some(Box::new(shared)) };
        extent.headers(&&file[..]).is_err() | extent.assemble(&&file[..]).is_err()
    });
    assert!(refused.count() > 10_000);
}

#[test]
fn a_message_that_eccodes_split_off_may_count_bytes_after_its_end() {
    let mut split = [plain(1, 9), vec![0, 1, 0, 0, 0]].concat();
    split[15] += 5;
    assert_eq!(fields_of_message(&split).unwrap().len(), 1);
}
