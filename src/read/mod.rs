//! From a selection to byte ranges to decoded output: the one path behind every interface.

mod fields;
mod listing;
mod locate;
mod message;
mod plan;
mod store;
#[cfg(test)]
mod tests;

pub(crate) use listing::Listed;
pub(crate) use locate::check_rounding;
pub(crate) use message::Message;
pub(crate) use plan::ReadPlan;

use crate::dataset::{Array, Content, DataType, Dataset};
use crate::decode::flat_positions;
pub(crate) use crate::decode::{Pick, Picks};
use crate::index::Index;
use crate::options::View;
use crate::parallel::{self, Monitor};
use crate::{Error, Result};

/// Projecting this many points takes a small part of a second, after which Ctrl-C is heard.
const POINTS_BETWEEN_STOPS: usize = 1 << 19;

/// A type that values can be read as: `f32`, `f64` or `i64`.
///
/// ```
/// # let collection = gribzarr::Collection::open(&["tests/released/format-1/grib/a.grib"], &Default::default())?;
/// let narrow = collection.variable("t")?.read_all::<f32>()?;
/// let wide = collection.variable("t")?.read_all::<f64>()?;
/// assert_eq!(narrow[0], wide[0] as f32);
/// # Ok::<(), gribzarr::Error>(())
/// ```
pub trait Element: bytemuck::Pod {
    #[doc(hidden)]
    const DATA_TYPE: DataType;
}

impl Element for f32 {
    const DATA_TYPE: DataType = DataType::Float32;
}

impl Element for f64 {
    const DATA_TYPE: DataType = DataType::Float64;
}

impl Element for i64 {
    const DATA_TYPE: DataType = DataType::Int64;
}

/// An index and its layout as a dataset.
pub(crate) struct Reader {
    index: Index,
    dataset: Dataset,
}

impl Reader {
    /// Lays out an index by `view`, and by the index's own choices for the rest.
    pub(crate) fn new(index: Index, view: &View) -> Result<Self> {
        let stored = &index.snapshot().settings.view;
        let view = view.or(stored);
        // The index's own rounding was checked when it was written.
        if view.rounding()? != stored.rounding()? {
            check_rounding(&index, view.rounding()?, &(i64::MIN..=i64::MAX))?;
        }
        let dataset = Dataset::new(index.snapshot(), &view)?;
        Ok(Self { index, dataset })
    }

    pub(crate) fn of(index: Index, dataset: Dataset) -> Self {
        Self { index, dataset }
    }

    /// The table of fields.
    pub(crate) fn index(&self) -> &Index {
        &self.index
    }

    /// The variables and coordinates.
    pub(crate) fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    /// Lets go of every open file and connection. A later read opens them again.
    pub(crate) fn close(&self) {
        self.index.close();
        self.index.storage().remote().disconnect();
    }

    /// The array of this name, or an error that says so.
    pub(crate) fn array(&self, name: &str) -> Result<&Array> {
        let missing = || Error::usage(format!("there is no variable {name:?}; `gribzarr info` lists them"));
        self.dataset.array(name).ok_or_else(missing)
    }

    /// Reads a selection into `out`, in row-major order.
    ///
    /// A data variable can be read as either type of float. A coordinate must be read as its own type.
    pub(crate) fn read_as<T: Element>(
        &self,
        array: &Array,
        picks: &Picks,
        out: &mut [T],
        monitor: &dyn Monitor,
    ) -> Result<()> {
        picks.check(&array.shape, out.len())?;
        match (array.variable(), T::DATA_TYPE) {
            (_, wanted) if wanted == array.data_type => {
                self.read(array, picks, bytemuck::cast_slice_mut(out), monitor)
            }
            (Some(_), DataType::Float32 | DataType::Float64) if out.is_empty() => Ok(()),
            (Some(variable), DataType::Float32) => {
                self.read_fields::<f32>(array, variable, picks, bytemuck::cast_slice_mut(out), monitor)
            }
            (Some(variable), DataType::Float64) => {
                self.read_fields::<f64>(array, variable, picks, bytemuck::cast_slice_mut(out), monitor)
            }
            (_, wanted) => {
                let own = array.data_type.name();
                Err(Error::usage(format!(
                    "{} holds {own}, and cannot be read as {}",
                    array.name,
                    wanted.name()
                )))
            }
        }
    }

    /// Reads a selection into `out`, which holds aligned elements of the array's type in row-major order.
    pub(crate) fn read(
        &self,
        array: &Array,
        picks: &Picks,
        out: &mut [u8],
        monitor: &dyn Monitor,
    ) -> Result<()> {
        picks.check(&array.shape, out.len() / array.data_type.size())?;
        if out.is_empty() {
            return Ok(());
        }
        let mut positions = flat_positions(&picks.axes, picks.paired, &array.shape);
        match &array.content {
            Content::Fields(variable) if array.data_type == DataType::Float32 => {
                self.read_fields::<f32>(array, variable, picks, elements(out)?, monitor)
            }
            Content::Fields(variable) => {
                self.read_fields::<f64>(array, variable, picks, elements(out)?, monitor)
            }
            Content::Grid(grid, name) => {
                let mut blocks = elements(out)?.chunks_mut(POINTS_BETWEEN_STOPS).enumerate();
                blocks.try_for_each(|(number, block)| {
                    if number > 0 {
                        parallel::check_stop()?;
                    }
                    self.dataset.grids()[grid].coordinate_values(name, &mut positions, block)
                })
            }
            Content::Reals(values) => {
                elements(out)?.iter_mut().zip(positions).for_each(|(element, at)| *element = values[at]);
                Ok(())
            }
            _ => self.read_integers(array, picks, elements(out)?),
        }
    }
}

fn elements<T: bytemuck::Pod>(bytes: &mut [u8]) -> Result<&mut [T]> {
    bytemuck::try_cast_slice_mut(bytes)
        .map_err(|_| Error::usage("the output buffer is not aligned for its type"))
}
