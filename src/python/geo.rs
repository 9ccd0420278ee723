//! Interpolation, boxes and winds. Grids arrive as the JSON of their definitions.

use std::ops::Range;
use std::sync::OnceLock;

use numpy::{Element, IntoPyArray, PyArray1, PyArrayDyn, PyReadonlyArray1, PyReadonlyArrayDyn};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PySlice, PyTuple, PyType};

use super::arrays::with_elements;
use super::errors::{Raises, Watch};
use crate::Result;
use crate::geo::{self, Bounds, Described, Footprint, FrameNames, Labelled, Placing, Real, Scale, Weights};
use crate::grid::{COMPONENT_NAMES, Grid};

type Numbers<'py> = PyReadonlyArrayDyn<'py, f64>;
/// A slice or an array of indices for each dimension.
type Key<'py> = Vec<Bound<'py, PyAny>>;

/// In row-major order, however the array lies in memory.
fn listed(numbers: &Numbers<'_>) -> Vec<f64> {
    let array = numbers.as_array();
    array.as_slice().map_or_else(|| array.iter().copied().collect(), <[f64]>::to_vec)
}

/// Consecutive indices as a slice, which every reader and Dask take quickly, and others as an array.
#[pyfunction]
fn indexer(py: Python<'_>, indices: Vec<usize>) -> Bound<'_, PyAny> {
    let start = indices.first().copied().unwrap_or(0);
    let run = start..start + indices.len();
    if indices.iter().copied().eq(run.clone()) {
        slice(py, &run)
    } else {
        index_array(py, indices.into_iter())
    }
}

fn slice<'py>(py: Python<'py>, range: &Range<usize>) -> Bound<'py, PyAny> {
    PySlice::new(py, range.start as isize, range.end as isize, 1).into_any()
}

fn index_array(py: Python<'_>, indices: impl Iterator<Item = usize>) -> Bound<'_, PyAny> {
    PyArray1::from_iter(py, indices.map(|index| index as isize)).into_any()
}

/// Runs `work` from one array to another with the interpreter released.
fn transform<T: Real + Element>(
    values: &Bound<'_, PyAny>,
    out: &Bound<'_, PyAny>,
    work: impl FnOnce(&[T], &mut [T]) -> Result<()> + Send,
) -> Raises<()> {
    let values = values.extract::<PyReadonlyArrayDyn<'_, T>>()?;
    let values = values.as_slice()?;
    with_elements(out, |slots| Watch::run(out.py(), false, |_| work(values, slots)))
}

/// A grid as a dataset has it. Frames of equal points are equal, so that they can be the keys of a cache.
#[pyclass(frozen, module = "gribzarr._core")]
struct Frame(geo::Frame);

impl Frame {
    fn grid(&self) -> Result<Option<Grid>> {
        self.0.names.definition.as_deref().map(geo::grid_of).transpose()
    }
}

fn unnamed(placing: Placing, definition: Option<String>) -> FrameNames {
    FrameNames {
        placing,
        dims: Vec::new(),
        coordinates: Vec::new(),
        longitude: None,
        mapping: None,
        definition,
    }
}

#[pymethods]
impl Frame {
    /// A frame on no grid, of a latitude and longitude for each point or, if they `are_axes`, of every pair.
    #[new]
    #[expect(clippy::needless_pass_by_value, reason = "Python's arguments come by value")]
    fn new(
        are_axes: bool,
        shape: Vec<usize>,
        latitudes: Numbers<'_>,
        longitudes: Numbers<'_>,
    ) -> Raises<Self> {
        let names = unnamed(if are_axes { Placing::Geographic } else { Placing::List }, None);
        Ok(Self(geo::Frame::new(names, shape, [listed(&latitudes), listed(&longitudes)])?))
    }

    fn __hash__(&self) -> u64 {
        self.0.token
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.0.token == other.0.token
    }

    #[getter]
    fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    #[getter]
    fn definition(&self) -> Option<&str> {
        self.0.names.definition.as_deref()
    }

    /// As JSON, the attributes of its grid's variables, and those of a mapping of plain latitudes and longitudes.
    fn attributes(&self) -> Raises<String> {
        let both = self.grid()?.map(|grid| [grid.variable_attributes(), grid.geographic_attributes()]);
        Ok(serde_json::json!(both.unwrap_or_default()).to_string())
    }

    /// Whether any point is in a box, and what to keep along each dimension to cover it.
    fn window<'py>(&self, py: Python<'py>, edges: [f64; 4]) -> Raises<(bool, Key<'py>)> {
        let (has_points, sides) = Watch::run(py, false, |_| self.0.window(&Bounds::new(edges)?))?;
        Ok((has_points, sides.into_iter().map(|side| indexer(py, side)).collect()))
    }

    /// As [`geo::followed_grid`].
    fn followed(&self, stated: Option<&str>) -> Raises<Option<String>> {
        Ok(geo::followed_grid(stated, &self.0.names)?.map(str::to_owned))
    }

    /// The cosine and sine of the bearing of a grid's y axis at each point.
    fn turns<'py>(&self, py: Python<'py>, definition: &str) -> Raises<Bound<'py, PyArray1<f32>>> {
        let turns = Watch::run(py, false, |_| geo::turns(&geo::grid_of(definition)?, &self.0.points))?;
        Ok(turns.into_flattened().into_pyarray(py))
    }
}

/// An array's name and dimensions; whether it is a coordinate, numeric and chunked; and its attributes.
type Description<'py> = (String, Vec<String>, [bool; 3], Bound<'py, PyDict>);
/// A frame; its dimensions, its coordinates and its variables; and its longitude and mapping.
type Found = (Frame, [Vec<String>; 3], [Option<String>; 2]);

/// The grids of a dataset. `read` is a [`geo::ReadCoordinate`]. `role` is `data`, `target` or `component`.
#[pyfunction]
fn find_frames(
    arrays: Vec<Description<'_>>,
    sizes: Vec<(String, usize)>,
    read: Bound<'_, PyAny>,
    role: &str,
) -> Raises<Vec<Found>> {
    let described = |(name, dims, [is_coordinate, is_numeric, is_chunked], all): Description<'_>| {
        let attribute = |key: &str| Some((key.to_owned(), all.get_item(key).ok()??.to_string()));
        let attributes = Described::ATTRIBUTES.into_iter().filter_map(attribute).collect();
        Described { name, dims, is_coordinate, is_numeric, is_chunked, attributes }
    };
    let (py, read, arrays) = (read.py(), read.unbind(), arrays.into_iter().map(described).collect());
    let found = Watch::run(py, false, |watch| {
        let read = |name: &str, dims: &[String], steps: &[usize]| {
            watch.call(|py| Ok(listed(&read.call1(py, (name, dims, steps))?.bind(py).extract()?)))
        };
        let mut dataset = Labelled { arrays, sizes, read: &read };
        if role == "target" {
            dataset.promote_places();
        }
        dataset.frames(if role == "target" { "the target" } else { "the data" }, role == "component")
    })?;
    let with_names = |(frame, variables): (geo::Frame, _)| {
        let FrameNames { dims, coordinates, longitude, mapping, .. } = frame.names.clone();
        (Frame(frame), [dims, coordinates, variables], [longitude, mapping])
    };
    Ok(found.into_iter().map(with_names).collect())
}

/// Turns fields on some points into values at others.
#[pyclass(frozen, module = "gribzarr._core")]
struct Sampler {
    inner: geo::Sampler,
    /// The shape of the result for one field.
    #[pyo3(get)]
    targets: Vec<usize>,
    /// The definition of the source's grid, from which a synthesis is unpickled.
    definition: Option<String>,
    /// [`geo::Sampler::narrowed`] for all targets, for a reader of boxes and for one that can scatter.
    narrowed: [OnceLock<(Footprint, Option<Py<Self>>)>; 2],
}

impl Sampler {
    fn of(inner: geo::Sampler, targets: Vec<usize>, definition: Option<&String>) -> Self {
        Self { inner, targets, definition: definition.cloned(), narrowed: Default::default() }
    }
}

#[pymethods]
impl Sampler {
    #[new]
    fn new(py: Python<'_>, source: &Frame, targets: &Frame, method: &str) -> Raises<Self> {
        let (Frame(source), Frame(targets)) = (source, targets);
        let plan = |_: &_| geo::Sampler::new(&source.points, &source.shape, &targets.points, method.parse()?);
        Ok(Self::of(Watch::run(py, false, plan)?, targets.shape.clone(), source.names.definition.as_ref()))
    }

    /// It pickles as its weights, so that no worker needs the source's points, or plans again.
    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Raises<Bound<'py, PyTuple>> {
        let (py, Self { inner, targets, definition, .. }) = (this.py(), this.get());
        let (restore, first, second) = match &inner.weights {
            Weights::Stencils { corners, fractions } => (
                "of_stencils",
                PyArray1::from_slice(py, corners).into_any(),
                PyArray1::from_slice(py, fractions.as_flattened()).into_any(),
            ),
            Weights::Synthesis(_, points) => {
                let places = (0..points.count()).filter_map(|position| points.get(position));
                let numbers = places.flat_map(|place| [place.latitude, place.longitude]);
                ("of_spectrum", definition.into_pyobject(py)?, PyArray1::from_iter(py, numbers).into_any())
            }
        };
        Ok((this.get_type().getattr(restore)?, (&inner.shape, targets, first, second)).into_pyobject(py)?)
    }

    #[classmethod]
    #[expect(clippy::needless_pass_by_value, reason = "Python's arguments come by value")]
    fn of_stencils(
        _class: &Bound<'_, PyType>,
        shape: Vec<usize>,
        targets: Vec<usize>,
        corners: PyReadonlyArray1<'_, u32>,
        fractions: PyReadonlyArray1<'_, f32>,
    ) -> Raises<Self> {
        let fractions = fractions.as_slice()?.as_chunks().0.to_vec();
        let weights = Weights::Stencils { corners: corners.as_slice()?.to_vec(), fractions };
        Ok(Self::of(geo::Sampler { shape, weights }, targets, None))
    }

    #[classmethod]
    #[expect(clippy::needless_pass_by_value, reason = "Python's arguments come by value")]
    fn of_spectrum(
        class: &Bound<'_, PyType>,
        shape: Vec<usize>,
        targets: Vec<usize>,
        definition: String,
        places: Numbers<'_>,
    ) -> Raises<Self> {
        let source = geo::Frame::new(unnamed(Placing::Whole, Some(definition)), shape, Default::default())?;
        let (north, east) =
            places.as_slice()?.as_chunks().0.iter().map(|&[north, east]| (north, east)).unzip();
        let targets = geo::Frame::new(unnamed(Placing::List, None), targets, [north, east])?;
        Self::new(class.py(), &Frame(source), &Frame(targets), "nearest")
    }

    /// The shape of the fields that it takes.
    #[getter]
    fn shape(&self) -> &[usize] {
        &self.inner.shape
    }

    /// The sampler for every combination of these indices of the targets.
    #[expect(clippy::needless_pass_by_value, reason = "Python's arguments come by value")]
    fn take<'py>(
        this: Bound<'py, Self>,
        sides: Vec<PyReadonlyArray1<'_, isize>>,
    ) -> Raises<Bound<'py, Self>> {
        let Self { inner: sampler, targets, .. } = this.get();
        let listed =
            |side: &PyReadonlyArray1<'_, isize>| side.as_array().iter().map(|&at| at as usize).collect();
        let sides: Vec<Vec<_>> = sides.iter().map(listed).collect();
        if sides.iter().zip(targets).all(|(side, &length)| side.iter().copied().eq(0..length)) {
            return Ok(this);
        }
        let some = sampler.take(&geo::positions(&sides, targets))?;
        Ok(Bound::new(
            this.py(),
            Self::of(some, sides.iter().map(Vec::len).collect(), this.get().definition.as_ref()),
        )?)
    }

    /// What to read of each field, as slices or else as the indices of points, and the sampler for that.
    fn narrowed<'py>(this: &Bound<'py, Self>, can_scatter: bool) -> Raises<(Key<'py>, Bound<'py, Self>)> {
        let (py, Self { inner: sampler, targets, narrowed, .. }) = (this.py(), this.get());
        let known = &narrowed[usize::from(can_scatter)];
        // The work is done outside the lock, which a forked child must never find held.
        let (footprint, cut) = if let Some(known) = known.get() {
            known
        } else {
            let (footprint, cut) = py.detach(|| sampler.narrowed(can_scatter));
            let cut = cut.map(|cut| Py::new(py, Self::of(cut, targets.clone(), None))).transpose()?;
            known.get_or_init(|| (footprint, cut))
        };
        let key = match footprint {
            Footprint::Box(sides) => sides.iter().map(|side| slice(py, side)).collect(),
            Footprint::Points(positions) => (0..sampler.shape.len())
                .map(|axis| index_array(py, geo::indices(positions.iter().copied(), &sampler.shape, axis)))
                .collect(),
        };
        Ok((key, cut.as_ref().map_or(this, |cut| cut.bind(py)).clone()))
    }

    /// Fills `out` from whole fields. `circle` is a full turn, if the values are angles.
    fn apply(&self, values: &Bound<'_, PyAny>, circle: Option<f64>, out: &Bound<'_, PyAny>) -> Raises<()> {
        if out.is_instance_of::<PyArrayDyn<f64>>() {
            transform::<f64>(values, out, |values, out| self.inner.apply(values, circle, out))
        } else {
            transform::<f32>(values, out, |values, out| self.inner.apply(values, circle, out))
        }
    }
}

/// For a variable with these attributes: the method that serves for the one wanted, and a full turn for angles.
#[pyfunction]
fn blending(attributes: &Bound<'_, PyAny>, wanted: &str) -> Raises<(&'static str, Option<f64>)> {
    let scale = Scale::of(|name| attributes.get_item(name).ok().map(|value| value.to_string()));
    Ok((scale.method(wanted.parse()?).name(), scale.circle()))
}

/// Rewrites longitudes in the convention that a box was given in.
#[pyfunction]
fn relabel(edges: [f64; 4], longitudes: &Bound<'_, PyAny>) -> Raises<()> {
    let bounds = Bounds::new(edges)?;
    with_elements(longitudes, |longitudes: &mut [f64]| {
        for longitude in longitudes {
            *longitude = bounds.label(*longitude);
        }
        Ok(())
    })
}

/// Each u with its v, as positions among variables, given each one's name, long name and dimensions.
#[pyfunction]
fn pair_components(labels: Vec<[String; 3]>) -> Vec<[usize; 2]> {
    let component =
        |[name, long_name, dimensions]: [_; 3]| geo::Component { names: [name, long_name], dimensions };
    geo::pair_components(&labels.into_iter().map(component).collect::<Vec<_>>())
}

/// Fills `out` with eastward and then northward components, by what [`Frame::turns`] gave.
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
    let run = if out.is_instance_of::<PyArrayDyn<f64>>() { run::<f64> } else { run::<f32> };
    run(x, y, turns.as_slice()?, out)
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("UNKNOWN_GRID", geo::UNKNOWN_GRID)?;
    module.add("COMPONENT_NAMES", COMPONENT_NAMES)?;
    module.add_class::<Frame>()?;
    module.add_class::<Sampler>()?;
    module.add_function(wrap_pyfunction!(blending, module)?)?;
    module.add_function(wrap_pyfunction!(find_frames, module)?)?;
    module.add_function(wrap_pyfunction!(indexer, module)?)?;
    module.add_function(wrap_pyfunction!(pair_components, module)?)?;
    module.add_function(wrap_pyfunction!(relabel, module)?)?;
    module.add_function(wrap_pyfunction!(turn, module)?)
}
