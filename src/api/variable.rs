//! One array of a collection, and typed reads from it.

use std::fmt;

use serde_json::{Map, Value};

use crate::Result;
use crate::dataset::Array;
use crate::decode::{Pick, Picks, zeroed};
use crate::parallel::Unmonitored;
use crate::read::{Element, Reader};

/// A data variable or a coordinate. A read fetches and decodes only what it needs, on all threads.
///
/// Values come in row-major order. A data variable reads as `f32` or `f64`, with NaN where there is no
/// value. A coordinate reads as its [own type](Self::data_type): times are `i64` seconds since 1970.
///
/// ```
/// use gribzarr::{Collection, Options, Pick};
///
/// let collection = Collection::open(&["tests/released/format-1/grib/a.grib"], &Options::default())?;
/// let temperature = collection.variable("t")?;
/// assert_eq!(temperature.attributes()["units"], "K");
///
/// // Time, step, level, latitude and longitude.
/// let cutout = temperature.read::<f32>([0..1, 0..1, 0..1, 1..3, 2..5])?;
/// assert_eq!(cutout.len(), 6);
///
/// let corners = temperature.read_points::<f32>([0, 0, 0], &[(1, 2), (2, 4)])?;
/// assert_eq!(corners, [cutout[0], cutout[5]]);
///
/// let mut column = [0.0_f64; 2];
/// temperature.read_into([0.into(), 0.into(), 0.into(), Pick::from(vec![2, 1]), 2.into()], &mut column)?;
/// assert_eq!(column.map(|value| value as f32), [cutout[3], cutout[0]]);
///
/// assert_eq!(collection.variable("step")?.read_all::<i64>()?, [0, 6 * 3600]);
/// # Ok::<(), gribzarr::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Variable<'a> {
    pub(super) reader: &'a Reader,
    pub(super) array: &'a Array,
}

impl<'a> Variable<'a> {
    /// Its name in the collection.
    pub fn name(&self) -> &'a str {
        &self.array.name
    }

    /// The names of its dimensions. Those of the grid come last.
    pub fn dimensions(&self) -> &'a [String] {
        &self.array.dimensions
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &'a [usize] {
        &self.array.shape
    }

    /// The type of its values, as Zarr names it: `float32`, `float64` or `int64`.
    pub fn data_type(&self) -> &'static str {
        self.array.data_type.name()
    }

    /// Its CF and `GRIB_*` attributes, such as `units` and `long_name`.
    pub fn attributes(&self) -> &'a Map<String, Value> {
        &self.array.attributes
    }

    /// Reads every combination of the indices that are picked: one index, range or list for each dimension.
    pub fn read<T: Element>(&self, picks: impl IntoIterator<Item: Into<Pick>>) -> Result<Vec<T>> {
        self.read_new(&combinations(picks))
    }

    /// As [`Self::read`], into a buffer that has room for exactly the picked values.
    pub fn read_into<T: Element>(
        &self,
        picks: impl IntoIterator<Item: Into<Pick>>,
        out: &mut [T],
    ) -> Result<()> {
        self.reader.read_as(self.array, &combinations(picks), out, &Unmonitored)
    }

    /// Reads all of it.
    pub fn read_all<T: Element>(&self) -> Result<Vec<T>> {
        self.read_new(&Picks::all(self.shape()))
    }

    /// Reads the points at these rows and columns from each field that `fields` picks along the other dimensions.
    pub fn read_points<T: Element>(
        &self,
        fields: impl IntoIterator<Item: Into<Pick>>,
        points: &[(usize, usize)],
    ) -> Result<Vec<T>> {
        let (rows, columns) = points.iter().copied().unzip();
        let mut axes = combinations(fields).axes;
        axes.extend([Pick::List(rows), Pick::List(columns)]);
        self.read_new(&Picks { axes, paired: true })
    }

    fn read_new<T: Element>(&self, picks: &Picks) -> Result<Vec<T>> {
        let counts = picks.axes.iter().rev().skip(usize::from(picks.paired)).map(Pick::count);
        let length = counts.fold(1, usize::saturating_mul);
        picks.check(self.shape(), length)?;
        let mut values = zeroed(length)?;
        self.reader.read_as(self.array, picks, &mut values, &Unmonitored)?;
        Ok(values)
    }
}

fn combinations(picks: impl IntoIterator<Item: Into<Pick>>) -> Picks {
    Picks { axes: picks.into_iter().map(Into::into).collect(), paired: false }
}

impl fmt::Debug for Variable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.name())?;
        f.debug_map().entries(self.dimensions().iter().zip(self.shape())).finish()
    }
}
