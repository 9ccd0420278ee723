//! Pairing the components of vectors, so that at each valid time both can be taken from one run.

use std::sync::Arc;

use super::super::array::{Array, Content};
use super::super::variable::{VariableSlot, stamps_of};
use crate::index::Snapshot;

/// Gives each component that is laid out by valid time the slots of the other, where their runs may differ.
pub(super) fn pair(snapshot: &Snapshot, arrays: &mut [Array]) {
    if !arrays.iter().filter_map(Array::variable).any(|variable| variable.time.by_valid_time) {
        return;
    }
    let others = snapshot.other_components();
    let is_preliminary = |slot: u32| snapshot.catalogue.slots[slot as usize].preliminary;
    for array in arrays {
        let Content::Fields(variable) = &mut array.content else { continue };
        if !variable.time.by_valid_time || variable.is_overflow {
            continue;
        }
        let mut partners = Vec::new();
        for slots in variable.slots.chunk_by(|a, b| a.labels == b.labels) {
            let partner =
                |&slot: &u32| VariableSlot { slot, is_preliminary: is_preliminary(slot), ..slots[0] };
            partners.extend(others.get(&slots[0].slot).into_iter().flatten().map(partner));
        }
        let steps = stamps_of(snapshot, &partners).map(|stamp| stamp.timing.step);
        let (first, last) = steps.fold(variable.steps.clone().into_inner(), |(first, last), step| {
            (first.min(step), last.max(step))
        });
        // With one step there is one run for each valid time.
        if !partners.is_empty() && first < last {
            let variable = Arc::make_mut(variable);
            (variable.steps, variable.time.partners) = (first..=last, partners);
        }
    }
}
