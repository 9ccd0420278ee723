//! Decoding a message that is in memory: the work of `gribzarr.decode` and of the Zarr codec.

use super::fields::{decode_alone, selection};
use super::pick::Picks;
use crate::Result;
use crate::dataset::CodecConfig;
use crate::decode::{Cutout, Field, Request, Sample};
use crate::grid::{Grid, GridDefinition, PointOrder};
use crate::source::Held;
use crate::{Error, grib};

/// One field of a message, with its headers checked.
pub struct Message<'a> {
    bytes: &'a [u8],
    config: &'a CodecConfig,
    field: Field,
    order: PointOrder,
    shape: Vec<usize>,
}

impl<'a> Message<'a> {
    /// Parses the first message in `bytes`. `field` counts from 0, and may be left out if there is only one.
    pub fn parse(bytes: &'a [u8], field: Option<usize>, config: &'a CodecConfig) -> Result<Self> {
        let fields = grib::fields_of_message(bytes)?;
        let Some(headers) = field.or((fields.len() == 1).then_some(0)).and_then(|field| fields.get(field))
        else {
            let count = fields.len();
            return Err(Error::usage(format!(
                "the message has {count} fields; choose one with field=0 to {}",
                count - 1
            )));
        };
        let grid = Grid::new(&GridDefinition::of(headers)?)?;
        let order = grid.point_order(config.direction);
        let shape = grid.dimensions().into_iter().map(|(_, length)| length).collect();
        Ok(Self { bytes, config, field: Field::new(headers, order.clone())?, order, shape })
    }

    /// The lengths of its grid's dimensions.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Decodes what `picks` select along the grid's dimensions.
    pub fn decode<T: Sample>(&self, picks: &Picks, out: &mut [T]) -> Result<()> {
        picks.check(&self.shape, out.len())?;
        if out.is_empty() {
            return Ok(());
        }
        self.with_field(picks, |field, held, request| {
            decode_alone(out.len(), |split| field.decode(held, &Request { split, ..*request }, out))
        })
    }

    /// Gives `work` all that decoding takes, for `picks` that have been checked.
    pub(crate) fn with_field<T>(
        &self,
        picks: &Picks,
        work: impl FnOnce(&Field, &dyn Held, &Request<'_>) -> Result<T>,
    ) -> Result<T> {
        let selection = selection(&picks.axes, picks.paired, &self.shape);
        let cutout = selection.map(|selection| Cutout::new(&selection, &self.order)).transpose()?;
        let (cutout, sentinels) = (cutout.as_ref(), &self.config.sentinels);
        work(&self.field, &self.bytes, &Request { cutout, seek_points: &[], sentinels, split: true })
    }
}
