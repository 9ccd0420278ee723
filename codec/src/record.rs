//! The short way from bytes in memory to a field's values, name and places.

use crate::decode::{Field, Request, Sample, zeroed};
use crate::grid::{Grid, GridDefinition};
use crate::message::{Headers, fields_at, sections::find_start};
use crate::product::{self, Timing};
use crate::tables::{Meaning, Tables, sentinels_in};
use crate::{Error, Result};

/// One field of a GRIB message that is in memory.
///
/// ```
/// let bytes = std::fs::read("../tests/released/format-1/grib/a.grib")?;
/// let record = gribzarr_codec::Record::first(&bytes)?;
/// let values: Vec<f32> = record.values()?;
///
/// assert_eq!(record.name()?, "t");
/// assert_eq!(record.meaning()?.quantity.attributes["units"], "K");
/// assert_eq!(record.timing()?.step, 0);
/// assert_eq!(record.shape(), [5, 8]);
/// assert_eq!(values.len(), 40);
/// assert_eq!(record.coordinate("latitude")?.len(), 5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Record<'a> {
    bytes: &'a [u8],
    offset: u64,
    headers: Headers<'a>,
    grid: Grid,
}

impl<'a> Record<'a> {
    /// The first field of the first message in `bytes`.
    pub fn first(bytes: &'a [u8]) -> Result<Self> {
        Self::all(bytes).next().unwrap_or_else(|| Err(Error::damaged("these bytes hold no GRIB message")))
    }

    /// Every field of every message in `bytes`. A damaged message is one error, and the rest follow it.
    ///
    /// ```
    /// let mut bytes = std::fs::read("../tests/released/format-1/grib/a.grib")?;
    /// assert_eq!(gribzarr_codec::Record::all(&bytes).flatten().count(), 4);
    ///
    /// bytes.drain(100..110);
    /// let intact: Vec<_> = gribzarr_codec::Record::all(&bytes).map(|record| record.is_ok()).collect();
    /// assert_eq!(intact, [false, true, true, true]);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn all(bytes: &'a [u8]) -> impl Iterator<Item = Result<Self>> {
        let mut searched = 0;
        let next_message = move || {
            let offset = (searched + find_start(&bytes[searched..])?) as u64;
            let fields = fields_at(bytes, offset);
            let end = fields.as_ref().ok().and_then(|fields| fields.last()).map(|last| last.data.end);
            searched = end.unwrap_or(offset + 1) as usize;
            let record = |headers| {
                let grid = GridDefinition::of(&headers).and_then(|definition| Grid::new(&definition));
                Ok(Self { bytes, offset, headers, grid: grid.map_err(|error| error.at(offset))? })
            };
            Some(fields.map_or_else(|error| vec![Err(error)], |all| all.into_iter().map(record).collect()))
        };
        std::iter::from_fn(next_message).flatten()
    }

    /// Its values in row-major order, with NaN where they are missing or a producer's no-data code.
    pub fn values<T: Sample>(&self) -> Result<Vec<T>> {
        let mut values = zeroed(self.grid.values())?;
        self.values_into(&mut values)?;
        Ok(values)
    }

    /// As [`Self::values`], into a buffer of the right length.
    pub fn values_into<T: Sample>(&self, out: &mut [T]) -> Result<()> {
        let request = Request { sentinels: &sentinels_in(&self.headers), split: true, ..Request::default() };
        Field::new(&self.headers, self.grid.point_order(None))
            .and_then(|field| field.decode(&self.bytes, &request, out))
            .map_err(|error| error.at(self.offset))
    }

    /// The lengths of its grid's dimensions: rows and columns, or else the number of points.
    pub fn shape(&self) -> Vec<usize> {
        self.grid.dimensions().into_iter().map(|(_, length)| length).collect()
    }

    /// The values of `latitude`, `longitude`, `x` or `y`: one for each row or column if that describes the
    /// grid, and otherwise one for each point.
    pub fn coordinate(&self, name: &str) -> Result<Vec<f64>> {
        let (shape, coordinates) = (self.shape(), self.grid.coordinates());
        let over = coordinates.iter().filter(|it| it.name == name).flat_map(|it| &it.dimensions);
        let mut values = zeroed(over.map(|&dimension| shape[dimension]).product())?;
        self.grid.coordinate_values(name, &mut (0..), &mut values)?;
        Ok(values)
    }

    /// The name of its variable, such as `t2m` or `pres_cloudTop`.
    pub fn name(&self) -> Result<String> {
        Ok(self.meaning()?.quantity.name_with(&[]))
    }

    /// Its attributes, and its level, member and other labels.
    pub fn meaning(&self) -> Result<Meaning> {
        Ok(Tables::default().meaning(&product::parse(&self.headers)?.0))
    }

    /// Its reference time, step and window.
    pub fn timing(&self) -> Result<Timing> {
        Ok(product::parse(&self.headers)?.1)
    }
}
