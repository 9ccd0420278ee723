//! Any bytes as a file: the scanner, and all that is made of the headers that it finds.
#![no_main]

use std::sync::Arc;

use bytes::Bytes;
use gribzarr::inventory::Listing;
use gribzarr::scan::{self, Found};
use gribzarr::source::{Source, in_memory};
use gribzarr_codec::decode::{Field, Request};
use gribzarr_codec::grid::{Grid, GridDefinition};
use gribzarr_codec::message::{self, Extent, Headers, Parsed};
use gribzarr_codec::tables::Tables;
use gribzarr_codec::{Result, product};

/// Larger fields are not decoded.
const MAX_POINTS: usize = 4096;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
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
});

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
