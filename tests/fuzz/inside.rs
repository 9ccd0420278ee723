//! The parts of the fuzz targets that need private code. The `fuzzing` feature compiles them into the crate.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use crate::decode::{Field, Request, Sample};
use crate::grid::{Grid, GridDefinition};
use crate::index::Index;
use crate::inventory::{Filter, Filters, Listing};
use crate::message::{self, Extent, Headers, Parsed};
use crate::read::Reader;
use crate::scan::{self, Found};
use crate::source::{Pieces, Source, Storage, folder_in_memory, in_memory};
use crate::tables::Tables;
use crate::{Result, View, product};

/// Larger fields are not decoded.
const MAX_POINTS: usize = 4096;
/// Longer coordinates are not computed.
const MAX_CHUNK: usize = 1 << 16;
/// A field that asks for bytes this often will never stop.
const MAX_ROUNDS: usize = 16;

/// Decodes from no more bytes than the field asks for.
pub fn decode_in_pieces<T: Sample>(
    file: &[u8],
    field: &Field,
    request: &Request<'_>,
    length: usize,
) -> Result<Vec<T>> {
    let (source, mut held) = (in_memory("input", Bytes::copy_from_slice(file)), Pieces::default());
    for _ in 0..MAX_ROUNDS {
        let ranges = field.missing_ranges(&held, request)?;
        if ranges.is_empty() {
            let mut out = vec![T::NAN; length];
            return field.decode(&held, request, &mut out).map(|()| out);
        }
        held.fetch(&*source, &ranges, 0)?;
    }
    panic!("the field asks for bytes without end");
}

/// Scans any bytes as a file, and makes all that can be made of the headers that it finds.
pub fn scan_bytes(file: &[u8]) {
    let source = in_memory("input", Bytes::copy_from_slice(file));
    _ = scan::scan(&*source, &mut |found| {
        if let Found::Field { headers, extent, message, part } = found {
            reread(file, &extent);
            _ = list(headers, message, part);
            _ = place_and_decode(file, headers);
        }
        Ok(())
    });
    _ = message::fields_of_message(file);
    unpack(source);
}

/// As a zip, tar or compressed file: what a scan finds must be there for a read.
fn unpack(source: Arc<dyn Source>) {
    let mut extents = Vec::new();
    let mut keep = |found: Found<'_>, _: &str| {
        if let Found::Field { extent, .. } = found {
            extents.push(extent);
        }
        Ok(())
    };
    let compression = scan::scan_file(&source, |_| Ok(()), &mut keep).expect("damage is no error");
    let plain = compression.inflate(source).expect("a scanned file cannot be inflated");
    for extent in extents {
        plain.read(&extent.ranges()).expect("a scanned field cannot be read");
    }
}

/// What a scan accepts, a later read must too.
fn reread(file: &[u8], extent: &Extent) {
    assert!(matches!(extent.headers(&file), Ok(Parsed::Headers(_))), "a scanned field has no headers");
    _ = extent.check_uncut(&file);
    let message = extent.assemble(&file).expect("a scanned field cannot be assembled");
    message::fields_of_message(&message).expect("an assembled message is damaged");
}

fn list(headers: &Headers<'_>, message: u32, part: u32) -> Result<String> {
    let (series, timing) = product::parse(headers)?;
    let meaning = Tables::default().meaning(&series);
    let (quantity, labels) = (&meaning.quantity, &meaning.labels);
    Ok(Listing { message, part, offset: 0, series: &series, timing, quantity, labels, variable: None }.line())
}

fn place_and_decode(file: &[u8], headers: &Headers<'_>) -> Result<()> {
    let definition = GridDefinition::of(headers)?;
    assert!(definition.matches(headers));
    let grid = Grid::new(&definition)?;
    _ = (grid.summary(), grid.mapping_attributes(), grid.variable_attributes(), grid.same_geometry(&grid));
    let dimensions = grid.dimensions();
    for coordinate in grid.coordinates() {
        let length: usize = coordinate.dimensions.iter().map(|&dimension| dimensions[dimension].1).product();
        let positions: Vec<usize> =
            (0..length).step_by(length / 16 + 1).chain(length.checked_sub(1)).collect();
        let mut values = vec![0.0; positions.len()];
        _ = grid.coordinate_values(coordinate.name, &mut positions.into_iter(), &mut values);
    }
    let order = grid.point_order(None);
    let points = order.rows * order.columns;
    let field = Field::new(headers, order)?;
    if points <= MAX_POINTS {
        field.decode(&file, &Request::default(), &mut vec![0f32; points])?;
    }
    Ok(())
}

/// Opens, lays out and lists the index that has these files, its snapshot first.
pub fn read_index(files: &[(String, Bytes)], grib: &[u8]) -> Result<()> {
    let (folder, storage) = (folder_in_memory(), Arc::new(Storage::new(&BTreeMap::new(), &[])?));
    folder.put(files)?;
    let index = Index::open_version(folder, &files[0].0, None, &storage)?;
    _ = index.problems();
    let reader = Reader::new(index, &View::default())?;
    for array in reader.dataset().arrays() {
        _ = reader.get(&format!("{}/zarr.json", array.name));
        let last: Vec<_> = array.chunk_counts().iter().map(|count| count.saturating_sub(1)).collect();
        if array.variable().is_some() {
            _ = reader.chunk_field(array, &last);
        } else if array.shape.iter().fold(1, |size: usize, &length| size.saturating_mul(length)) <= MAX_CHUNK
        {
            _ = reader.plain_chunk(array, &last);
        }
    }
    reader.list(&Filter::new(&Filters::default())?, &mut |listed| {
        _ = listed.listing.line();
        follow(&listed.field.row.extent, grib);
        Ok(())
    })
}

fn follow(extent: &Extent, grib: &[u8]) {
    _ = (extent.ranges(), extent.headers(&grib), extent.assemble(&grib));
}
