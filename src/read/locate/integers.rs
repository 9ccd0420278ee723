//! Reading the coordinates that hold times and other whole numbers.

use super::{Pick, Reader, flat_positions};
use crate::dataset::{Array, Content, Fact, NOT_A_TIME, Variable, unravel};
use crate::read::Picks;
use crate::{Error, Result};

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
            Content::Facts(variable, fact) => return self.read_facts(variable, *fact, &picks.axes, out),
            _ => return Err(Error::usage(format!("{} does not hold whole numbers", array.name))),
        }
        Ok(())
    }

    fn read_facts(&self, variable: &Variable, fact: Fact, picks: &[Pick], out: &mut [i64]) -> Result<()> {
        let start = Pick::range(0..1);
        let (picks, ends) = match picks.split_last() {
            Some((ends, picks)) if fact == Fact::WindowBounds => (picks, ends),
            _ => (picks, &start),
        };
        let mut leading = picks.to_vec();
        if let Some(first) = variable.slots.first().filter(|_| leading.len() < variable.leading_rank()) {
            // The fact is the same at all labels, so any that has fields will do.
            leading.extend(
                unravel(first.labels, &variable.label_lengths).into_iter().map(|at| Pick::List(vec![at])),
            );
        }
        let absent = if matches!(fact, Fact::IsPreliminary | Fact::KeyList) { 0 } else { NOT_A_TIME };
        let facts = self.map_chosen(variable, &leading, |(_, row)| {
            let timing = &row.timing;
            let value = match fact {
                Fact::WindowStart | Fact::WindowBounds => {
                    let is_unstated = timing.window == 0 && timing.step != 0;
                    return Ok(if is_unstated { [absent; 2] } else { variable.time.window(timing) });
                }
                Fact::ReferenceTime => timing.reference.unwrap_or(absent),
                Fact::Step => timing.step,
                Fact::IsPreliminary => {
                    self.index.snapshot().catalogue.slots[row.slot as usize].preliminary.into()
                }
                Fact::KeyList => self.index.listing(row)?.series.key_list_number().unwrap_or(absent),
            };
            Ok([value; 2])
        })?;
        let values = facts
            .iter()
            .flat_map(|pair| ends.indices().map(move |end| pair.map_or(absent, |pair| pair[end])));
        out.iter_mut().zip(values).for_each(|(out, value)| *out = value);
        Ok(())
    }
}
