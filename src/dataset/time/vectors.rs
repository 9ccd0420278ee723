//! Pairing the components of vectors, so that at each valid time both can be taken from one run.

use std::sync::Arc;

use foldhash::HashMap;

use super::super::array::{Array, Content};
use super::super::variable::{VariableSlot, stamps_of};
use crate::index::Snapshot;
use crate::tables::Quantity;

/// The words by which the tables tell a vector's two components apart.
const COMPONENT_WORDS: [[&str; 2]; 4] =
    [["u", "v"], ["eastward", "northward"], ["zonal", "meridional"], ["x", "y"]];

/// What a component has in common with the other one, and which of the two it is.
fn vector_of(quantity: &Quantity) -> Option<(String, usize)> {
    let name = quantity.attributes.get("GRIB_name")?.as_str()?.to_lowercase();
    let mut words: Vec<_> =
        name.split(|letter: char| !letter.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let side_of =
        |word: &str| COMPONENT_WORDS.iter().find_map(|pair| pair.iter().position(|known| *known == word));
    let (at, side) = words.iter().enumerate().find_map(|(at, word)| Some((at, side_of(word)?)))?;
    words.remove(at);
    let facets: Vec<_> =
        quantity.facets.iter().filter(|(key, _)| key != "name" && key != "parameter").collect();
    Some((format!("{words:?} {facets:?}"), side))
}

/// Gives each component that is laid out by valid time the slots of the other, where their runs may differ.
pub(super) fn pair(snapshot: &Snapshot, arrays: &mut [Array]) {
    if !arrays.iter().filter_map(Array::variable).any(|variable| variable.time.by_valid_time) {
        return;
    }
    let (catalogue, holdings) = (&snapshot.catalogue, &snapshot.summary.holdings);
    let vectors: Vec<_> = catalogue.quantities.iter().map(vector_of).collect();
    let key_of = |slot: u32| {
        let slot = &catalogue.slots[slot as usize];
        let (vector, side) = vectors[slot.quantity as usize].as_ref()?;
        Some(((vector, slot.grid, format!("{:?}", slot.labels)), *side))
    };
    let mut components = HashMap::<_, [Vec<u32>; 2]>::default();
    for slot in (0..).zip(holdings).filter_map(|(slot, times)| times.map(|_| slot)) {
        if let Some((key, side)) = key_of(slot) {
            components.entry(key).or_default()[side].push(slot);
        }
    }
    let is_preliminary = |slot: u32| catalogue.slots[slot as usize].preliminary;
    let digests = |slots: &[u32]| -> Option<Vec<_>> {
        slots.iter().map(|&slot| Some((holdings[slot as usize]?.digest?, is_preliminary(slot)))).collect()
    };
    for array in arrays {
        let Content::Fields(variable) = &mut array.content else { continue };
        if !variable.time.by_valid_time || variable.is_overflow {
            continue;
        }
        let mut partners = Vec::new();
        for slots in variable.slots.chunk_by(|a, b| a.labels == b.labels) {
            let Some((key, side)) = key_of(slots[0].slot) else { continue };
            let (own, other) = (&components[&key][side], &components[&key][1 - side]);
            if digests(own).is_none() || digests(own) != digests(other) {
                let partner =
                    |&slot: &u32| VariableSlot { slot, is_preliminary: is_preliminary(slot), ..slots[0] };
                partners.extend(other.iter().map(partner));
            }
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
