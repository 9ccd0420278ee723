//! What a read asks of each of its fields.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use crate::Result;
use crate::decode::{Cutout, Field, Picks, Request};
use crate::grid::{Direction, Grid, PointOrder};
use crate::message::Headers;

/// What one read asks of each of its fields. The default is every value, as the field has them.
#[derive(Default)]
pub(crate) struct FieldQuery<'a> {
    /// The picks along the grid's dimensions; `None` for the whole field.
    pub(crate) part: Option<Picks>,
    /// The direction of the output; `None` for the field's own.
    pub(crate) facing: Option<Direction>,
    /// Values that read as NaN.
    pub(crate) sentinels: &'a [f64],
    /// Whether a large field may be split across the pool.
    pub(crate) split: bool,
    /// Whether to fetch all of each field and its seek points, whatever the part, as a GPU needs.
    pub(crate) fetch_whole: bool,
    /// How many fields are read side by side, and so share the network and the cores.
    pub(crate) fields_at_once: usize,
    /// The part as runs of stored points, for each order of points met so far.
    pub(crate) cutouts: Mutex<HashMap<PointOrder, Arc<Cutout>>>,
}

/// A query applied to one field's headers.
pub(super) struct Decoder {
    pub(super) field: Field,
    cutout: Option<Arc<Cutout>>,
}

impl FieldQuery<'_> {
    pub(super) fn cutout(&self, order: &PointOrder) -> Result<Option<Arc<Cutout>>> {
        let Some(part) = &self.part else { return Ok(None) };
        let mut cutouts = self.cutouts.lock().unwrap_or_else(PoisonError::into_inner);
        if !cutouts.contains_key(order) {
            cutouts.insert(order.clone(), Arc::new(Cutout::of(part, order)?));
        }
        Ok(cutouts.get(order).cloned())
    }

    pub(super) fn decoder(&self, headers: &Headers<'_>) -> Result<Decoder> {
        let order = Grid::of(headers)?.point_order(self.facing);
        let cutout = self.cutout(&order)?;
        Ok(Decoder { field: Field::new(headers, order)?, cutout })
    }

    pub(super) fn request<'b>(&'b self, decoder: &'b Decoder, seek_points: &'b [u8]) -> Request<'b> {
        Request {
            cutout: decoder.cutout.as_deref(),
            seek_points,
            sentinels: self.sentinels,
            split: self.split,
        }
    }
}
