//! Finding which grid an array is on, and where its values are, from the coordinates beside it.
//!
//! The data may have been sliced, renamed or saved to netCDF, or may come from elsewhere, so nothing is taken
//! on trust: a grid's definition serves only as far as the coordinates agree with it.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use xxhash_rust::xxh3::Xxh3;

use super::bounds::{Bounds, Window};
use super::points::Points;
use super::sampler::positions;
use crate::grid::{DEFINITION_ATTRIBUTE, Grid, Place};
use crate::{Error, Result};

/// The names and the CF standard names by which a coordinate is known.
type Role = [&'static [&'static str]; 2];
const ON_EARTH: [Role; 2] = [[&["lat", "latitude"], &["latitude"]], [&["lon", "longitude"], &["longitude"]]];
const ON_MAP: [Role; 2] = [
    [&["y"], &["projection_y_coordinate", "grid_latitude"]],
    [&["x"], &["projection_x_coordinate", "grid_longitude"]],
];
const SPATIAL_DIMENSIONS: [&str; 5] = ["latitude", "longitude", "y", "x", "values"];

/// One array of a dataset, without its values.
#[derive(Clone, Debug)]
pub(crate) struct Described {
    /// Its name.
    pub name: String,
    /// The names of its dimensions.
    pub dims: Vec<String>,
    /// Whether it is a coordinate, not a data variable.
    pub is_coordinate: bool,
    /// Whether it holds numbers.
    pub is_numeric: bool,
    /// Whether reading a few of its values costs a whole chunk.
    pub is_chunked: bool,
    /// Those of [`Self::ATTRIBUTES`] that it has.
    pub attributes: HashMap<String, String>,
}

impl Described {
    /// The attributes that matter here.
    pub(crate) const ATTRIBUTES: [&str; 4] = ["standard_name", "units", "grid_mapping", DEFINITION_ATTRIBUTE];

    fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.get(name).map(String::as_str)
    }
}

/// Gives a coordinate's values at these steps along these dimensions, repeated along those that it lacks.
pub(crate) type ReadCoordinate<'a> = dyn Fn(&str, &[String], &[usize]) -> Result<Vec<f64>> + 'a;

/// A dataset's arrays, with the means to read its coordinates.
pub(crate) struct Labelled<'a> {
    /// The arrays.
    pub arrays: Vec<Described>,
    /// The name and length of each dimension.
    pub sizes: Vec<(String, usize)>,
    /// Reads a coordinate.
    pub read: &'a ReadCoordinate<'a>,
}

/// What a frame's two coordinates are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placing {
    /// The y and x axes of a projected or rotated grid.
    Axes,
    /// Axes of latitude and longitude.
    Geographic,
    /// The latitude and longitude of each point.
    List,
    /// Not needed: the frame is all of its grid.
    Whole,
}

/// The names of the parts of a grid in a dataset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FrameNames {
    /// What the first two of `coordinates` are.
    pub placing: Placing,
    /// The spatial dimensions.
    pub dims: Vec<String>,
    /// The two that place it, and then the latitude and longitude if those are others. None for a spectrum.
    pub coordinates: Vec<String>,
    /// The longitude, if there is one.
    pub longitude: Option<String>,
    /// The grid mapping.
    pub mapping: Option<String>,
    /// The JSON of the grid's definition.
    pub definition: Option<String>,
}

/// A grid as a dataset has it, which may be any part of the file's.
#[derive(Clone, Debug)]
pub(crate) struct Frame {
    /// The names of its parts.
    pub names: FrameNames,
    /// The lengths of its dimensions.
    pub shape: Vec<usize>,
    /// Where its values are.
    pub points: Points,
    /// Equal for frames of equal points and shapes.
    pub token: u64,
    /// Whether its rows, and its columns, are still a dimension.
    has_sides: [bool; 2],
}

/// The grid whose definition is this JSON.
pub(crate) fn grid_of(definition: &str) -> Result<Grid> {
    let refuse = |error| Error::usage(format!("{DEFINITION_ATTRIBUTE} is not a grid's definition: {error}"));
    Grid::new(&serde_json::from_str(definition).map_err(refuse)?)
}

impl Frame {
    /// The frame whose two placing coordinates have these values.
    pub(crate) fn new(names: FrameNames, shape: Vec<usize>, [y, x]: [Vec<f64>; 2]) -> Result<Self> {
        let mut token = Xxh3::new();
        token.update(format!("{:?} {:?} {shape:?} {}", names.placing, names.definition, y.len()).as_bytes());
        token.update(bytemuck::cast_slice(&y));
        token.update(bytemuck::cast_slice(&x));
        let grid = names.definition.as_deref().map(grid_of).transpose()?;
        let points = match (names.placing, grid.as_ref()) {
            (Placing::Axes, Some(grid)) => Points::on_axes(grid, y, x)?,
            (Placing::Geographic, grid) => Points::on_latitudes_longitudes(grid, y, x)?,
            (Placing::List, grid) => Points::listed(grid, places([y, x]).collect())?,
            (_, grid) => {
                grid.and_then(Points::whole).ok_or_else(|| Error::usage("the grid is not placed"))?
            }
        };
        Ok(Self { names, shape, points, token: token.digest(), has_sides: [true; 2] })
    }

    /// Whether any point is in a box, and the indices to keep along each dimension to cover it.
    pub(crate) fn window(&self, bounds: &Bounds) -> Result<(bool, Vec<Vec<usize>>)> {
        let (mut sides, mut is_dimension) = match bounds.window(&self.points, &self.shape)? {
            Window::Table { rows, columns } => (vec![rows, columns], self.has_sides.iter()),
            Window::List(sides) => (sides, [].iter()),
        };
        let has_points = sides.iter().all(|side| !side.is_empty());
        sides.retain(|_| is_dimension.next() != Some(&false));
        Ok((has_points, sides))
    }
}

fn places([latitudes, longitudes]: [Vec<f64>; 2]) -> impl Iterator<Item = Place> {
    latitudes.into_iter().zip(longitudes).map(|(north, east)| Place::new(north, east))
}

/// `latitude_2` as `latitude` and `_2`, the suffix that all the parts of a collection's second grid have.
fn split_suffix(name: &str) -> (&str, &str) {
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    name.split_at(stem.strip_suffix('_').filter(|_| stem.len() < name.len()).map_or(name.len(), str::len))
}

/// The array that has a role: for choice one along a dimension, and with the grid's suffix.
fn find<'a>(arrays: &[&'a Described], [names, standard_names]: Role, suffix: &str) -> Option<&'a Described> {
    let ranked = arrays.iter().filter_map(|&array| {
        let (stem, own_suffix) = split_suffix(&array.name);
        let is_named = names.iter().any(|name| stem.eq_ignore_ascii_case(name));
        let is_standard = array.attribute("standard_name").is_some_and(|name| standard_names.contains(&name));
        (is_named || is_standard)
            .then_some(((!array.dims.is_empty(), is_named && own_suffix == suffix), array))
    });
    ranked.rev().max_by_key(|(rank, _)| *rank).map(|(_, array)| array)
}

/// The two coordinates that may place an array.
struct Pair<'a> {
    arrays: [&'a Described; 2],
    /// The dimensions that they span.
    dims: Vec<String>,
    /// Whether each runs along a dimension of its own, or one has been cut to a single value.
    are_axes: bool,
}

impl<'a> Pair<'a> {
    fn find(coordinates: &[&'a Described], [first, second]: [Role; 2], suffix: &str) -> Option<Self> {
        let arrays = [find(coordinates, first, suffix)?, find(coordinates, second, suffix)?];
        let mut dims = arrays[0].dims.clone();
        dims.extend(arrays[1].dims.iter().filter(|dim| !arrays[0].dims.contains(dim)).cloned());
        let are_axes =
            matches!((arrays.map(|it| it.dims.len()), dims.len()), ([1, 1], 2) | ([0, 1] | [1, 0], 1));
        Some(Self { arrays, dims, are_axes })
    }

    fn names(&self) -> [String; 2] {
        self.arrays.map(|array| array.name.clone())
    }
}

impl Labelled<'_> {
    /// Each grid, with the variables that span it. A dataset of coordinates alone has its first grid.
    ///
    /// With `or_point`, one latitude and longitude count as a grid of no dimensions.
    pub(crate) fn frames(&self, subject: &str, or_point: bool) -> Result<Vec<(Frame, Vec<String>)>> {
        let (mut found, mut known) = (Vec::<(FrameNames, Vec<_>)>::new(), HashMap::default());
        for array in self.arrays.iter().filter(|array| !array.is_coordinate) {
            let key = (array.attribute("grid_mapping"), &array.dims);
            let names = match known.entry(key) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    entry.insert(self.names(&array.name, &array.dims, key.0, or_point)?)
                }
            };
            let Some(names) = names else { continue };
            match found.iter_mut().find(|(other, _)| other == names) {
                Some((_, variables)) => variables.push(array.name.clone()),
                None => found.push((names.clone(), vec![array.name.clone()])),
            }
        }
        if found.is_empty() {
            let dims: Vec<_> = self.sizes.iter().map(|(dim, _)| dim.clone()).collect();
            let lacking = "has no grid: it needs latitude and longitude coordinates along a dimension";
            let names = self.names(subject, &dims, None, false)?;
            found.push((names.ok_or_else(|| Error::usage(format!("{subject} {lacking}")))?, Vec::new()));
        }
        found.into_iter().map(|(names, variables)| Ok((self.frame(names)?, variables))).collect()
    }

    /// Takes data variables for the latitude and longitude if no coordinates are, as files of grids have them.
    pub(crate) fn promote_places(&mut self) {
        for role in ON_EARTH {
            let (coordinates, variables): (Vec<_>, Vec<_>) =
                self.arrays.iter().partition(|it| it.is_coordinate);
            let name = find(&coordinates, role, "").or(find(&variables, role, "")).map(|it| it.name.clone());
            for array in &mut self.arrays {
                array.is_coordinate |= Some(&array.name) == name.as_ref();
            }
        }
    }

    fn array(&self, name: &str) -> Option<&Described> {
        self.arrays.iter().find(|array| array.name == name)
    }

    fn shape(&self, dims: &[String]) -> Vec<usize> {
        dims.iter()
            .map(|dim| self.sizes.iter().find(|(name, _)| name == dim).map_or(0, |(_, size)| *size))
            .collect()
    }

    /// The parts of the grid of an array with these dimensions; `None` if it spans no grid.
    fn names(
        &self,
        subject: &str,
        dims: &[String],
        mapping: Option<&str>,
        or_point: bool,
    ) -> Result<Option<FrameNames>> {
        let is_spatial = |dim: &&String| SPATIAL_DIMENSIONS.contains(&split_suffix(dim).0);
        let spatial: Vec<_> = dims.iter().filter(is_spatial).cloned().collect();
        // With no spatial dimension left, the grid mapping's name still has the grid's suffix.
        let (_, suffix) = split_suffix(spatial.first().map(String::as_str).or(mapping).unwrap_or_default());
        let mapping =
            mapping.and_then(|name| self.array(name)).or_else(|| self.array(&format!("crs{suffix}")));
        let definition = mapping.and_then(|mapping| mapping.attribute(DEFINITION_ATTRIBUTE));
        let grid = definition.map(grid_of).transpose()?;
        let is_within =
            |array: &&Described| array.is_coordinate && array.dims.iter().all(|it| dims.contains(it));
        let coordinates: Vec<_> = self.arrays.iter().filter(is_within).collect();
        let [on_map, on_earth] = [ON_MAP, ON_EARTH].map(|roles| Pair::find(&coordinates, roles, suffix));
        let placed_by = |placing, dims: &[String], axes: Option<&Pair<'_>>| FrameNames {
            placing,
            dims: dims.to_vec(),
            coordinates: axes.into_iter().chain(&on_earth).flat_map(Pair::names).collect(),
            longitude: on_earth.as_ref().map(|places| places.arrays[1].name.clone()),
            mapping: mapping.map(|mapping| mapping.name.clone()),
            definition: definition.map(str::to_owned),
        };
        if let (Some(grid), Some(axes)) = (&grid, &on_map) {
            let names = placed_by(Placing::Axes, &axes.dims, Some(axes));
            if self.axes_serve(&names, grid, axes, on_earth.as_ref())? {
                return Ok(Some(names));
            }
        }
        if let Some(places) = on_earth.as_ref().filter(|places| or_point || !places.dims.is_empty()) {
            let is_table =
                places.are_axes && (places.dims.len() == 2 || places.names().contains(&places.dims[0]));
            return Ok(Some(placed_by(
                if is_table { Placing::Geographic } else { Placing::List },
                &places.dims,
                None,
            )));
        }
        let Some(grid) = grid.filter(|grid| spatial.len() >= grid.dimensions().len()) else {
            return Ok(None);
        };
        let (summary, count) = (grid.summary(), grid.values());
        if !grid.is_spectral() {
            return Err(Error::usage(format!(
                "{subject} has no latitudes and longitudes ({summary}); \
                 give it some with assign_coords(latitude=..., longitude=...), or leave it out"
            )));
        }
        if self.shape(&spatial).iter().product::<usize>() != count {
            return Err(Error::usage(format!(
                "{subject} is {summary}, and needs all of its {count} coefficients"
            )));
        }
        Ok(Some(placed_by(Placing::Whole, &spatial, None)))
    }

    /// Whether y and x are the projection's own. They are not once they have other units or labels.
    fn axes_serve(
        &self,
        names: &FrameNames,
        grid: &Grid,
        axes: &Pair<'_>,
        places: Option<&Pair<'_>>,
    ) -> Result<bool> {
        let is_projected = grid.geometry().is_placed() && grid.dimensions()[0].0 == "y";
        let is_measured = |axis: &&Described| {
            axis.is_numeric && matches!(axis.attribute("units"), None | Some("m" | "meter" | "degrees"))
        };
        if !(is_projected && axes.are_axes && axes.arrays.iter().all(is_measured)) {
            return Ok(false);
        }
        let spans_axes = |places: &&Pair<'_>| {
            places.dims.len() == axes.dims.len() && places.dims.iter().all(|dim| axes.dims.contains(dim))
        };
        let Some(places) = places.filter(spans_axes) else { return Ok(true) };
        let frame = self.frame(names.clone())?;
        // Where the latitudes are costly to read, it is enough that the axes are some of the grid's own.
        let is_costly = places.arrays.iter().any(|array| array.is_chunked);
        Ok(frame.points.are_axes_of(grid, is_costly) || self.agrees(&frame, &places.names(), 2)?)
    }

    /// Whether the points that cut each side of a frame into about `parts` are at these two coordinates.
    fn agrees(&self, frame: &Frame, coordinates: &[String], parts: usize) -> Result<bool> {
        let steps: Vec<_> =
            frame.shape.iter().map(|length| (length.saturating_sub(1) / parts).max(1)).collect();
        let sides =
            frame.shape.iter().zip(&steps).map(|(&length, &step)| (0..length).step_by(step).collect());
        let read = |at: usize| (self.read)(&coordinates[at], &frame.names.dims, &steps);
        let mut pairs =
            positions(&sides.collect::<Vec<_>>(), &frame.shape).into_iter().zip(places([read(0)?, read(1)?]));
        Ok(pairs.all(|(position, place)| frame.points.has(position, place)))
    }

    fn frame(&self, names: FrameNames) -> Result<Frame> {
        let shape = self.shape(&names.dims);
        let is_whole_list = |grid: Grid| {
            grid.geometry().is_placed()
                && matches!(grid.dimensions()[..], [("values", count)] if shape == [count])
        };
        let is_spectrum = names.placing == Placing::Whole;
        if is_spectrum || names.definition.as_deref().map(grid_of).transpose()?.is_some_and(is_whole_list) {
            let whole = FrameNames { placing: Placing::Whole, ..names.clone() };
            let whole = Frame::new(whole, shape.clone(), Default::default())?;
            // A sample shows that a list is as the file has it, and saves computing millions of places.
            if is_spectrum || self.agrees(&whole, &names.coordinates, 256)? {
                return Ok(whole);
            }
        }
        let dims = [0, 1].map(|at| match self.array(&names.coordinates[at]) {
            Some(axis) if names.placing != Placing::List => &axis.dims,
            _ => &names.dims,
        });
        let read = |at: usize| (self.read)(&names.coordinates[at], dims[at], &vec![1; dims[at].len()]);
        let (values, has_sides) = ([read(0)?, read(1)?], dims.map(|dims| !dims.is_empty()));
        Ok(Frame { has_sides, ..Frame::new(names, shape, values)? })
    }
}
