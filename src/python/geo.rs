//! Interpolation, boxes and winds. Grids arrive as the JSON of their definitions.

use numpy::{Element, IntoPyArray, PyArray1, PyArrayDyn, PyReadonlyArray1, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use super::arrays::with_elements;
use crate::geo::{self, Bounds, Real, Window};
use crate::grid::{COMPONENT_NAMES, DEFINITION_ATTRIBUTE, Grid, Place};
use crate::python::errors::Raises;
use crate::{Error, Result};

type List<'py, T> = Bound<'py, PyArray1<T>>;
type Sides<'py> = Vec<List<'py, usize>>;
type Numbers<'py> = PyReadonlyArray1<'py, f64>;

fn parse(definition: &str) -> Result<Grid> {
    let refuse = |error| Error::usage(format!("{DEFINITION_ATTRIBUTE} is not a grid's definition: {error}"));
    Grid::new(&serde_json::from_str(definition).map_err(refuse)?)
}

fn places(latitudes: &Numbers<'_>, longitudes: &Numbers<'_>) -> Vec<Place> {
    latitudes
        .as_array()
        .iter()
        .zip(longitudes.as_array())
        .map(|(&north, &east)| Place::new(north, east))
        .collect()
}

/// Calls a generic function with the float type of an array.
macro_rules! by_float_type {
    ($array:expr, $function:ident($($argument:expr),*)) => {
        if $array.is_instance_of::<PyArrayDyn<f64>>() {
            $function::<f64>($($argument),*)
        } else {
            $function::<f32>($($argument),*)
        }
    };
}

/// Runs `work` from one array to another with the interpreter released.
fn transform<T: Real + Element>(
    values: &Bound<'_, PyAny>,
    out: &Bound<'_, PyAny>,
    work: impl FnOnce(&[T], &mut [T]) -> Result<()> + Send,
) -> Raises<()> {
    let values = values.extract::<PyReadonlyArrayDyn<'_, T>>()?;
    let values = values.as_slice()?;
    with_elements(out, |slots| Ok(out.py().detach(|| work(values, slots))?))
}

/// The places of an array's values.
#[pyclass(frozen, module = "gribzarr._core")]
struct Points(geo::Points);

#[pymethods]
impl Points {
    /// `kind` says what `y` and `x` are: the grid's own `axes`, `geographic` axes, a `list` of places, or
    /// nothing, for the `whole` grid.
    #[new]
    fn new(kind: &str, definition: Option<&str>, y: Numbers<'_>, x: Numbers<'_>) -> Raises<Self> {
        let grid = definition.map(parse).transpose()?;
        let axis = |values: Numbers<'_>| values.as_array().to_vec();
        Ok(Self(match (kind, grid.as_ref()) {
            ("axes", Some(grid)) => geo::Points::on_axes(grid, axis(y), axis(x)),
            ("geographic", grid) => geo::Points::on_latitudes_longitudes(grid, axis(y), axis(x)),
            ("list", grid) => geo::Points::listed(grid, places(&y, &x)),
            (_, grid) => {
                grid.and_then(geo::Points::whole).ok_or_else(|| Error::usage("the grid is not placed"))
            }
        }?))
    }

    /// Whether the points at these positions are at these places.
    #[expect(clippy::needless_pass_by_value, reason = "Python's arguments come by value")]
    fn has(&self, positions: Vec<usize>, latitudes: Numbers<'_>, longitudes: Numbers<'_>) -> bool {
        positions.into_iter().zip(places(&latitudes, &longitudes)).all(|(at, place)| self.0.has(at, place))
    }

    /// The latitudes and longitudes at these positions; NaN past the last.
    fn places<'py>(&self, py: Python<'py>, positions: Vec<usize>) -> (List<'py, f64>, List<'py, f64>) {
        let places = positions.into_iter().map(|position| self.0.get(position).unwrap_or(Place::NOWHERE));
        let (latitudes, longitudes): (Vec<_>, Vec<_>) =
            places.map(|place| (place.latitude, place.longitude)).unzip();
        (latitudes.into_pyarray(py), longitudes.into_pyarray(py))
    }

    /// The corners and fractions of each target's stencil; for the nearest point, one corner and no fractions.
    fn plan<'py>(
        &self,
        py: Python<'py>,
        targets: &Self,
        method: &str,
    ) -> Raises<(List<'py, u32>, List<'py, f32>)> {
        let method = method.parse()?;
        let stencils = py.detach(|| geo::plan(&self.0, &targets.0, method))?;
        let (corners, fractions): (Vec<_>, Vec<_>) = match method {
            geo::Method::Nearest => (stencils.iter().map(|stencil| stencil.corners[0]).collect(), Vec::new()),
            geo::Method::Bilinear => (
                stencils.iter().flat_map(|stencil| stencil.corners).collect(),
                stencils.iter().flat_map(|stencil| stencil.fractions).collect(),
            ),
        };
        Ok((corners.into_pyarray(py), fractions.into_pyarray(py)))
    }

    /// What covers a box: rows and columns, or else positions; and any new longitudes for the columns.
    fn window<'py>(&self, py: Python<'py>, edges: [f64; 4]) -> Raises<(Sides<'py>, Option<Vec<f64>>)> {
        let [west, south, east, north] = edges;
        Ok(match py.detach(|| Bounds::new(west, south, east, north)?.window(&self.0))? {
            Window::Table { rows, columns, longitudes } => {
                (vec![rows.into_pyarray(py), columns.into_pyarray(py)], longitudes)
            }
            Window::List(positions) => (vec![positions.into_pyarray(py)], None),
        })
    }

    /// The cosine and sine of the bearing of a grid's y axis at each point.
    fn turns<'py>(&self, py: Python<'py>, definition: &str) -> Raises<List<'py, f32>> {
        let turns = py.detach(|| geo::turns(&parse(definition)?, &self.0))?;
        Ok(turns.into_flattened().into_pyarray(py))
    }

    /// Fills `out` with the values here of fields of spherical harmonics.
    fn synthesise(&self, definition: &str, values: &Bound<'_, PyAny>, out: &Bound<'_, PyAny>) -> Raises<()> {
        fn run<T: Real + Element>(
            grid: &Grid,
            points: &geo::Points,
            values: &Bound<'_, PyAny>,
            out: &Bound<'_, PyAny>,
        ) -> Raises<()> {
            transform::<T>(values, out, |values, out| geo::synthesise(grid, values, points, out))
        }
        by_float_type!(out, run(&parse(definition)?, &self.0, values, out))
    }
}

/// What Python needs to know of a grid, as JSON.
#[pyfunction]
fn describe_grid(definition: &str) -> Raises<String> {
    let grid = parse(definition)?;
    let facts = serde_json::json!({
        "summary": grid.summary(),
        "dimensions": grid.dimensions(),
        "placed": grid.geometry().is_placed(),
        "spectral": matches!(grid.geometry(), crate::grid::geometry::Geometry::Harmonics(_)),
        "upright": grid.is_upright(),
        "attributes": grid.variable_attributes(),
        "geographic": grid.geographic_attributes(),
    });
    Ok(facts.to_string())
}

/// Fills `out` from fields of `points` values, by what [`Points::plan`] gave.
#[pyfunction]
#[expect(clippy::needless_pass_by_value, reason = "Python's arguments come by value")]
fn interpolate(
    values: &Bound<'_, PyAny>,
    points: usize,
    corners: PyReadonlyArrayDyn<'_, u32>,
    fractions: PyReadonlyArrayDyn<'_, f32>,
    out: &Bound<'_, PyAny>,
) -> Raises<()> {
    fn run<T: Real + Element>(
        values: &Bound<'_, PyAny>,
        points: usize,
        (corners, fractions): (&[u32], &[f32]),
        out: &Bound<'_, PyAny>,
    ) -> Raises<()> {
        transform::<T>(values, out, |values, out| match fractions {
            [] => geo::pick(values, points, corners, out),
            _ => geo::interpolate(values, points, (corners.as_chunks().0, fractions.as_chunks().0), out),
        })
    }
    by_float_type!(out, run(values, points, (corners.as_slice()?, fractions.as_slice()?), out))
}

/// Fills `out` with eastward and then northward components, by what [`Points::turns`] gave.
#[pyfunction]
#[expect(clippy::needless_pass_by_value, reason = "Python's arguments come by value")]
fn turn(
    x: &Bound<'_, PyAny>,
    y: &Bound<'_, PyAny>,
    turns: PyReadonlyArrayDyn<'_, f32>,
    out: &Bound<'_, PyAny>,
) -> Raises<()> {
    fn run<T: Real + Element>(
        x: &Bound<'_, PyAny>,
        y: &Bound<'_, PyAny>,
        turns: &[f32],
        out: &Bound<'_, PyAny>,
    ) -> Raises<()> {
        let y = y.extract::<PyReadonlyArrayDyn<'_, T>>()?;
        let y = y.as_slice()?;
        transform(x, out, |x, out| {
            geo::turn([x, y], turns.as_chunks().0, out.split_at_mut(out.len() / 2).into())
        })
    }
    by_float_type!(out, run(x, y, turns.as_slice()?, out))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("DEFINITION_ATTRIBUTE", DEFINITION_ATTRIBUTE)?;
    module.add("COMPONENT_NAMES", COMPONENT_NAMES)?;
    module.add("ABSENT", geo::ABSENT)?;
    module.add_class::<Points>()?;
    module.add_function(wrap_pyfunction!(describe_grid, module)?)?;
    module.add_function(wrap_pyfunction!(interpolate, module)?)?;
    module.add_function(wrap_pyfunction!(turn, module)?)
}
