//! Which bytes are asked for, and which files are accepted, on messages written from the standard's formula.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tempfile::TempDir;

use super::file::OpenFile;
use super::*;
use crate::index::{FieldRef, FileRecord};
use crate::parallel::Unmonitored;
use crate::read::{Pick, Picks, Reader};
use crate::source::{Medium, Source};
use crate::{ErrorKind, Options, Result, collection};

pub(crate) const ROWS: usize = 300;
pub(crate) const COLUMNS: usize = 200;

/// The value of a point in the field of a step: `R + X`, with the point's number as `X`.
pub(crate) fn value(step: u32, point: usize) -> f32 {
    (100_000 * step) as f32 + point as f32
}

/// Temperature at 500 hPa, with templates 3.0, 4.0 and 5.0 and two bytes for each value.
fn message(step: u32) -> Vec<u8> {
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<_>>();
    let section = |number: u8, parts: &[&[u8]]| {
        let body = parts.concat();
        [&words(&[body.len() as u32 + 5])[..], &[number], &body].concat()
    };
    let [rows, columns, spacing] = [ROWS as u32, COLUMNS as u32, 100_000];
    let points = words(&[rows * columns]);
    let first = words(&[columns, rows, 0, u32::MAX, (rows - 1) * spacing, 0]);
    let last = words(&[0, (columns - 1) * spacing, spacing, spacing]);
    let surfaces = [&[100, 0][..], &words(&[50_000]), &[255; 6]].concat();
    let sections = [
        section(1, &[&[0, 98, 0, 0, 4, 0, 1], &2024_u16.to_be_bytes(), &[1, 1, 0, 0, 0, 0, 1]]),
        section(3, &[&[0], &points, &[0, 0, 0, 0, 6], &[255; 15], &first, &[48], &last, &[0]]),
        section(4, &[&[0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 1], &words(&[step]), &surfaces]),
        section(5, &[&points, &[0, 0], &value(step, 0).to_be_bytes(), &[0, 0, 0, 0, 16, 0]]),
        section(6, &[&[255]]),
        section(7, &[&(0..(rows * columns) as u16).flat_map(u16::to_be_bytes).collect::<Vec<_>>()]),
    ]
    .concat();
    [&b"GRIB\0\0\0\x02"[..], &(sections.len() as u64 + 20).to_be_bytes(), &sections, b"7777"].concat()
}

/// One file with a field of `t` for each step, open as a collection.
pub(crate) struct Forecast {
    pub(crate) reader: Reader,
    path: PathBuf,
    _folder: TempDir,
}

impl Forecast {
    pub(crate) fn new(steps: &[u32]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("t.grib2");
        fs::write(&path, steps.iter().flat_map(|&step| message(step)).collect::<Vec<_>>()).unwrap();
        let sources = [path.to_str().unwrap().to_owned()];
        let reader = collection::open(&sources, &Options::default(), &Unmonitored).unwrap();
        Self { reader, path, _folder: folder }
    }

    fn first_field(&self) -> FieldRef {
        self.reader.chunk_field(self.reader.array("t").unwrap(), &[0; 5]).unwrap().unwrap()
    }

    fn read_first(&self) -> Result<Vec<u8>> {
        Fetcher::default().message(self.reader.index(), &self.first_field())
    }

    /// Decodes rows of the first field as if it were on `medium`, and gives the ranges of each round of reads.
    fn rounds(&self, medium: Medium, rows: Range<usize>) -> Vec<Vec<Range<u64>>> {
        let field = self.first_field();
        let bytes = fs::read(&self.path).unwrap().into();
        let source = Arc::new(Recorder { bytes, medium, rounds: Mutex::default() });
        let mut fetcher = Fetcher::default();
        let record = Arc::clone(&field.file);
        fetcher.file = Some(OpenFile { record, source: source.clone(), state: FileState::Unchanged });

        let part = Picks { axes: vec![Pick::range(rows.clone()), Pick::range(0..COLUMNS)], paired: false };
        let query = FieldQuery { part: Some(part), ..FieldQuery::default() };
        let mut values = vec![0_f32; rows.len() * COLUMNS];
        fetcher.decode(self.reader.index(), &field, &query, &mut values).unwrap();
        let points = rows.start * COLUMNS..rows.end * COLUMNS;
        assert!(values.into_iter().eq(points.map(|point| value(0, point))));
        source.rounds.lock().unwrap().clone()
    }
}

/// A file in memory that notes what is read of it.
struct Recorder {
    bytes: Bytes,
    medium: Medium,
    rounds: Mutex<Vec<Vec<Range<u64>>>>,
}

impl Source for Recorder {
    fn name(&self) -> &'static str {
        "recorder"
    }

    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn validator(&self) -> &'static str {
        ""
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.rounds.lock().unwrap().push(ranges.to_vec());
        Ok(ranges.iter().map(|range| self.bytes.slice(range.start as usize..range.end as usize)).collect())
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let range = offset..offset + buffer.len() as u64;
        self.read(&[range]).map(|pieces| buffer.copy_from_slice(&pieces[0]))
    }

    fn medium(&self) -> Medium {
        self.medium
    }
}

fn bytes_in(rounds: &[Vec<Range<u64>>]) -> u64 {
    rounds.iter().flatten().map(|range| range.end - range.start).sum()
}

#[test]
fn a_row_on_disk_costs_its_headers_and_its_own_bytes() {
    let rounds = Forecast::new(&[0]).rounds(Medium::Disk, 200..201);
    assert_eq!(rounds.len(), 2);
    assert!(bytes_in(&rounds) < 1500, "{rounds:?}");
}

#[test]
fn a_remote_row_of_one_width_comes_in_the_same_round_as_its_headers() {
    let rounds = Forecast::new(&[0]).rounds(Medium::Network, 200..201);
    assert!(matches!(&rounds[..], [only] if only.len() == 2), "{rounds:?}");
    assert!(bytes_in(&rounds) < 1500, "{rounds:?}");
}

#[test]
fn a_file_is_unchanged_only_if_a_validator_shows_it() {
    let record =
        |validator: &str| FileRecord { size: 9, validator: validator.into(), ..FileRecord::default() };
    assert_eq!(FileState::of(&record("a"), 9, "a"), FileState::Unchanged);
    assert_eq!(FileState::of(&record("a"), 9, "b"), FileState::Touched);
    assert_eq!(FileState::of(&record(""), 9, ""), FileState::Touched);
    assert_eq!(FileState::of(&record("a"), 8, "a"), FileState::Resized);
}

#[test]
fn a_field_is_read_only_while_its_file_still_has_it() {
    let forecast = Forecast::new(&[0]);
    fs::write(&forecast.path, [message(0), message(1)].concat()).unwrap();
    assert_eq!(forecast.read_first().unwrap(), message(0));

    let assert_refused = |evidence: &str| {
        let error = forecast.read_first().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::SourceChanged);
        assert!(error.cause().contains(evidence) && error.file().unwrap().ends_with("t.grib2"), "{error}");
    };
    fs::write(&forecast.path, message(1)).unwrap();
    assert_refused("another field");
    fs::write(&forecast.path, &message(0)[..500]).unwrap();
    assert_refused("and has 500");
    fs::remove_file(&forecast.path).unwrap();
    assert_refused("has gone");
}
