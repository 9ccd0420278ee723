//! Reading the coordinates that hold times and other whole numbers.

use super::{Reader, flat_positions};
use crate::Result;
use crate::dataset::{Array, Content, NOT_A_TIME};
use crate::read::Picks;

impl Reader {
    /// Reads a selection of a coordinate of type int64.
    pub(in crate::read) fn read_integers(&self, array: &Array, picks: &Picks, out: &mut [i64]) -> Result<()> {
        let places = out.iter_mut().zip(flat_positions(&picks.axes, picks.paired, &array.shape));
        match &array.content {
            Content::Integers(values) => places.for_each(|(out, at)| *out = values[at]),
            Content::Sums(times, steps) => {
                places.for_each(|(out, at)| *out = times[at / steps.len()] + steps[at % steps.len()]);
            }
            Content::SparseTimes(times) => {
                places.for_each(|(out, at)| *out = times.get(&at).copied().unwrap_or(NOT_A_TIME));
            }
            _ => places.for_each(|(out, _)| *out = NOT_A_TIME),
        }
        Ok(())
    }
}
