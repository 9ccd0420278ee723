//! A grid's coordinate variables, computed on request.

use serde_json::{Map, Value};

use super::Grid;
use super::axis::Axis;
use super::earth::wrap_from;
use super::geometry::{Geometry, Raster};
use crate::{Error, Result, threads};

/// Points that are worth a thread's while.
const BATCH: usize = 1 << 14;

/// A coordinate variable of a grid, in double precision.
#[derive(Clone, Debug)]
pub struct Coordinate {
    /// `latitude`, `longitude`, `x`, `y` and so on.
    pub name: &'static str,
    /// The positions in [`Grid::dimensions`] of the dimensions that it spans.
    pub dimensions: Vec<usize>,
    /// Its CF attributes.
    pub attributes: Map<String, Value>,
}

impl Coordinate {
    fn new(name: &'static str, dimensions: &[usize], standard_name: &str, units: &str) -> Self {
        let long_name = standard_name.replace('_', " ");
        let attributes = [("standard_name", standard_name), ("long_name", &long_name), ("units", units)];
        let attributes = attributes.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self { name, dimensions: dimensions.to_vec(), attributes }
    }

    fn on_axis(mut self, axis: &str) -> Self {
        self.attributes.insert("axis".into(), axis.into());
        self
    }
}

impl Grid {
    /// The coordinates that the grid can give.
    pub fn coordinates(&self) -> Vec<Coordinate> {
        let latitude = |dimensions| Coordinate::new("latitude", dimensions, "latitude", "degrees_north");
        let longitude = |dimensions| Coordinate::new("longitude", dimensions, "longitude", "degrees_east");
        match self.raster() {
            Some(raster) if raster.is_latitude_longitude() => {
                vec![latitude(&[0]).on_axis("Y"), longitude(&[1]).on_axis("X")]
            }
            Some(raster) => {
                let (y, x, units) = if raster.projection.is_angular() {
                    ("grid_latitude", "grid_longitude", "degrees")
                } else {
                    ("projection_y_coordinate", "projection_x_coordinate", "m")
                };
                let y = Coordinate::new("y", &[0], y, units).on_axis("Y");
                let x = Coordinate::new("x", &[1], x, units).on_axis("X");
                vec![y, x, latitude(&[0, 1]), longitude(&[0, 1])]
            }
            None if self.geometry.is_placed() => vec![latitude(&[0]), longitude(&[0])],
            None => Vec::new(),
        }
    }

    /// Coordinate `name` at row-major positions within its own dimensions.
    pub fn coordinate_values(
        &self,
        name: &str,
        positions: &mut dyn Iterator<Item = usize>,
        out: &mut [f64],
    ) -> Result<()> {
        let axis = self.raster().and_then(|raster| named_axis(raster, name));
        if axis.is_none() && !(self.geometry.is_placed() && matches!(name, "latitude" | "longitude")) {
            return Err(Error::usage(format!("the grid has no coordinate {name}")));
        }
        // An iterator cannot be shared among threads, so each position is first stored in its own slot of `out`.
        let len = axis.map_or(self.points(), Axis::len);
        for slot in &mut *out {
            let position = positions.next().filter(|&position| position < len);
            *slot = position.ok_or_else(|| Error::usage(format!("a position is outside {name}")))? as f64;
        }
        if let Some(axis) = axis.map(Axis::resolved) {
            return replace_positions(out, |position| axis.at(position));
        }
        let geometry = self.geometry.resolved();
        let place = |position| {
            geometry.place(if self.definition.matrix.is_some() {
                self.order.position_of_stored(position)
            } else {
                position
            })
        };
        if name == "latitude" {
            return replace_positions(out, |position| place(position).latitude);
        }
        let west = geometry.western_limit();
        replace_positions(out, |position| {
            let longitude = place(position).longitude;
            west.map_or(longitude, |west| wrap_from(longitude, west))
        })
    }

    /// The geometry, if the grid's dimensions are its rows and columns.
    pub fn raster(&self) -> Option<&Raster> {
        match &self.geometry {
            Geometry::Raster(raster) if self.definition.matrix.is_none() => Some(raster),
            _ => None,
        }
    }
}

fn named_axis<'a>(raster: &'a Raster, name: &str) -> Option<&'a Axis> {
    match (name, raster.is_latitude_longitude()) {
        ("latitude", true) | ("y", false) => Some(&raster.y),
        ("longitude", true) | ("x", false) => Some(&raster.x),
        _ => None,
    }
}

fn replace_positions(out: &mut [f64], value: impl Fn(usize) -> f64 + Sync) -> Result<()> {
    let replace = |batch: &mut [f64]| batch.iter_mut().for_each(|slot| *slot = value(*slot as usize));
    if out.len() <= BATCH {
        replace(out);
        return Ok(());
    }
    threads::for_each(out.chunks_mut(BATCH), |batch| {
        replace(batch);
        Ok(())
    })
}
