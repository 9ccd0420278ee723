//! Properties that hold for any header. The Python tests compare points with ecCodes and PROJ.

use fastrand::Rng;

use super::geometry::Geometry;
use super::healpix::Healpix;
use super::samples::{grib2, random_grid};
use super::{Grid, GridDefinition, Place};
use crate::ErrorKind;

#[test]
fn any_grid_gives_all_its_coordinates_and_survives_json() {
    let (mut random, mut placed) = (Rng::with_seed(3), 0);
    for grid in (0..20_000).filter_map(|_| random_grid(&mut random)) {
        let dimensions = grid.dimensions();
        for coordinate in grid.coordinates() {
            let mut values = vec![0.0; coordinate.dimensions.iter().map(|&at| dimensions[at].1).product()];
            grid.coordinate_values(coordinate.name, &mut (0..), &mut values).unwrap();
        }
        let attributes = grid.mapping_attributes();
        let stored = serde_json::from_str(attributes[super::DEFINITION_ATTRIBUTE].as_str().unwrap()).unwrap();
        assert_eq!(Grid::new(&stored).unwrap().summary(), grid.summary());
        assert!(grid.same_geometry(&grid), "{grid:?}");
        assert!(grid.geometry.is_placed() || grid.doubt().is_some());
        placed += usize::from(grid.geometry.is_placed());
    }
    assert!(placed > 8000, "{placed}");
}

#[test]
fn projections_undo_themselves_near_their_grids() {
    let mut random = Rng::with_seed(4);
    for grid in (0..5000).filter_map(|_| random_grid(&mut random)) {
        let Geometry::Raster(raster) = &grid.geometry else { continue };
        let place = raster.place(0, 0);
        if place.latitude.abs() < 89.0 && !matches!(grid.kind, "transverse_mercator") {
            let (x, y) = raster.projection.project(place);
            assert!(raster.projection.unproject(x, y).distance(place) < 1e-6, "{grid:?}");
        }
    }
}

#[test]
fn nested_and_ring_orders_hold_the_same_pixels() {
    for side in [1, 2, 16] {
        let [ring, nested] = [false, true].map(|nested| Healpix { side, nested, turn: 0.0 });
        let rings = ring.rings();
        for position in 0..ring.points() {
            assert_eq!(nested.place(nested.position(position)), ring.place(position));
            assert!(rings.place(position).distance(ring.place(position)) < 1e-12);
        }
    }
}

#[test]
fn a_grid_of_billions_of_points_is_refused() {
    let definition = grib2(0, 4_000_000_000, [(31, 80_000), (35, 50_000)]);
    assert_eq!(Grid::new(&definition).unwrap_err().kind(), ErrorKind::Limit);
}

fn catalogued(centre: u8, number: u8) -> Grid {
    let definition = GridDefinition {
        edition: 1,
        section: Vec::new(),
        catalogued: Some((centre, number)),
        ..grib2(0, 0, [])
    };
    Grid::new(&definition).unwrap()
}

#[test]
fn numbered_grids_have_the_points_of_office_note_388() {
    assert_eq!([21, 26, 37, 63].map(|number| catalogued(74, number).points()), [1333, 1297, 3447, 4096]);
    // The note gives the last corner of grid 211, and the cell of the pole in the others.
    for (number, row, column, latitude, longitude) in [
        (211, 64, 92, 57.290, -49.385),
        (27, 32, 32, 90.0, 0.0),
        (28, 32, 32, -90.0, 0.0),
        (6, 48, 26, 90.0, 0.0),
        (201, 32, 32, 90.0, 0.0),
        (213, 88, 64, 90.0, 0.0),
    ] {
        let grid = catalogued(7, number);
        let place = grid.raster().unwrap().place(row, column);
        assert!(place.distance(Place::new(latitude, longitude)) < 0.005, "{number}: {place:?}");
    }
}
