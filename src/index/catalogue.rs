//! The distinct quantities, grids and identities of an index, which rows refer to by number.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::{Snapshot, damaged};
use crate::grid::{Grid, GridDefinition};
use crate::product::Series;
use crate::tables::{Label, Meaning, Quantity, Tables};
use crate::{Error, Result};

/// Each new grid is compared with all earlier ones.
const MAX_GRIDS: usize = 20_000;

/// One quantity at one set of labels on one grid: a series of fields through time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slot {
    /// Its number in [`Catalogue::quantities`].
    pub quantity: u32,
    /// Its number in [`Catalogue::grids`].
    pub grid: u32,
    /// Its label on each of the quantity's axes.
    pub labels: Vec<Label>,
    /// Whether final data replaces it.
    pub preliminary: bool,
    /// Its second place, if its name says its level as `u100` does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<ProfileLevel>,
}

/// Where a field such as `u100` belongs among its parameter's other levels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ProfileLevel {
    /// The number of the quantity that has those levels.
    pub quantity: u32,
    /// The field's label on each of that quantity's axes.
    pub labels: Vec<Label>,
}

/// A raw identity. Several share a slot if they differ only in facts that merely vary.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// What the product's headers say.
    pub series: Series,
    /// Its grid's number.
    pub grid: u32,
    /// Whether vector components follow the grid's axes.
    pub winds_follow_grid: bool,
}

/// What a dataset's layout needs. Entries are only ever appended, so their numbers last.
#[derive(Clone, Debug, Default)]
pub(crate) struct Catalogue {
    /// Names and axes as the tables gave them at the scan, so that later tables rename nothing.
    pub quantities: Vec<Quantity>,
    /// The first definition seen of each geometry.
    pub grids: Vec<GridDefinition>,
    /// Every slot.
    pub slots: Vec<Slot>,
}

impl Catalogue {
    pub(crate) fn check(&self) -> Result<()> {
        let fits = |quantity: u32, labels: &[Label]| {
            self.quantities.get(quantity as usize).is_some_and(|it| it.axes.len() == labels.len())
        };
        let is_sound = |slot: &Slot| {
            (slot.grid as usize) < self.grids.len()
                && fits(slot.quantity, &slot.labels)
                && slot.profile.as_ref().is_none_or(|profile| fits(profile.quantity, &profile.labels))
        };
        if self.slots.iter().all(is_sound) {
            Ok(())
        } else {
            Err(damaged("its catalogue contradicts itself"))
        }
    }
}

impl Snapshot {
    /// For each slot of a vector's component, the slots of the other component, unless both have the same runs.
    pub(crate) fn other_components(&self) -> HashMap<u32, Vec<u32>> {
        let (slots, holdings) = (&self.catalogue.slots, &self.summary.holdings);
        let vectors: Vec<_> = self.catalogue.quantities.iter().map(Quantity::vector).collect();
        let mut pairs = HashMap::<_, [Vec<u32>; 2]>::default();
        for ((number, slot), times) in (0..).zip(slots).zip(holdings) {
            if let Some((vector, side)) = vectors[slot.quantity as usize].as_ref().filter(|_| times.is_some())
            {
                pairs.entry((vector, slot.grid, json_key(&slot.labels))).or_default()[*side].push(number);
            }
        }
        let digest = |&slot: &u32| Some((holdings[slot as usize]?.digest?, slots[slot as usize].preliminary));
        let mut others = HashMap::default();
        for [first, second] in pairs.values() {
            let digests = [first, second].map(|side| side.iter().map(digest).collect::<Option<Vec<_>>>());
            if digests[0].is_none() || digests[0] != digests[1] {
                others.extend(first.iter().map(|&slot| (slot, second.clone())));
                others.extend(second.iter().map(|&slot| (slot, first.clone())));
            }
        }
        others
    }
}

/// Labels hold floats, so their JSON stands in for them as a hash key.
fn json_key(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}

fn quantity_key(quantity: &Quantity) -> Vec<u8> {
    json_key(&(&quantity.facets, &quantity.axes))
}

fn slot_key(slot: &Slot) -> Vec<u8> {
    json_key(&(slot.quantity, slot.grid, &slot.labels, slot.preliminary))
}

/// Gives numbers to what a scan finds, appending to a catalogue what is new.
pub(crate) struct Interner {
    pub(crate) tables: Tables,
    /// Each identity with its slot, by the number that rows call `series`.
    pub(crate) identities: Vec<(Identity, u32)>,
    geometries: Vec<Grid>,
    /// How many of the grids the index had before this update.
    old_grids: usize,
    grid_numbers: HashMap<(u16, GridDefinition), u32>,
    centres_grids: HashSet<(u16, u32)>,
    identity_numbers: HashMap<Identity, u32>,
    quantity_numbers: HashMap<Vec<u8>, u32>,
    slot_numbers: HashMap<Vec<u8>, u32>,
    /// How many of the identities, from the first, were named by other tables than today's.
    named_by_old_tables: usize,
}

impl Interner {
    pub(crate) fn new(
        Snapshot { catalogue, names, .. }: &Snapshot,
        identities: Vec<(Identity, u32)>,
        tables: Tables,
    ) -> Result<Self> {
        let uses: HashSet<_> = identities.iter().map(|(it, _)| (it.series.centre, it.grid)).collect();
        let definition_of = |&(centre, number): &(u16, u32)| {
            Some(((centre, catalogue.grids.get(number as usize)?.clone()), number))
        };
        Ok(Self {
            tables,
            geometries: catalogue.grids.iter().map(Grid::new).collect::<Result<_>>()?,
            old_grids: catalogue.grids.len(),
            grid_numbers: uses.iter().filter_map(definition_of).collect(),
            centres_grids: uses,
            identity_numbers: identities.iter().map(|(identity, _)| identity.clone()).zip(0..).collect(),
            quantity_numbers: catalogue.quantities.iter().map(quantity_key).zip(0..).collect(),
            slot_numbers: catalogue.slots.iter().map(slot_key).zip(0..).collect(),
            named_by_old_tables: if names.began_in_format_1 { identities.len() } else { 0 },
            identities,
        })
    }

    /// The number of a centre's grid.
    ///
    /// One centre's fields share a grid whichever way they run and, if it is global, wherever it starts.
    /// Another centre keeps its own direction and longitudes.
    pub(crate) fn grid(
        &mut self,
        catalogue: &mut Catalogue,
        centre: u16,
        definition: &GridDefinition,
    ) -> Result<u32> {
        let key = (centre, definition.clone());
        if let Some(&number) = self.grid_numbers.get(&key) {
            return Ok(number);
        }
        let grid = Grid::new(definition)?;
        let alike = (0..self.geometries.len()).filter(|&at| self.geometries[at].same_geometry(&grid));
        let is_own = |at: usize| self.centres_grids.contains(&(centre, at as u32));
        let fits = alike.map(|at| (is_own(at), self.geometries[at].runs_like(&grid), Reverse(at)));
        let known = fits.max().filter(|&(is_own, runs_like, _)| is_own || runs_like).map(|(.., at)| at.0);
        // The order of the files must not decide a new grid's longitudes, and no update may change an old one's.
        if let Some(at) =
            known.filter(|&at| at >= self.old_grids && grid.labels_outrank(&self.geometries[at]))
        {
            (catalogue.grids[at], self.geometries[at]) = (definition.clone(), grid.clone());
        }
        let number = known.unwrap_or_else(|| {
            catalogue.grids.push(definition.clone());
            self.geometries.push(grid);
            self.geometries.len() - 1
        });
        if number >= MAX_GRIDS {
            return Err(Error::limit(format!(
                "the collection has over {MAX_GRIDS} grids; index it in pieces"
            )));
        }
        self.grid_numbers.insert(key, number as u32);
        self.centres_grids.insert((centre, number as u32));
        Ok(number as u32)
    }

    /// Refuses tables that would change what is indexed, whose later fields would then go elsewhere.
    pub(crate) fn check_agreement(&self, tables: &Tables) -> Result<()> {
        for (Identity { series, .. }, _) in &self.identities {
            let known = self.tables.meaning(series);
            if known != tables.meaning(series) {
                let name = known.quantity.base;
                return Err(Error::usage(format!(
                    "the tables change {name}, which the index has already; index into a new output with them"
                )));
            }
        }
        Ok(())
    }

    /// The identity's number and its slot's.
    pub(crate) fn identity(&mut self, catalogue: &mut Catalogue, identity: Identity) -> (u32, u32) {
        if let Some(&number) = self.identity_numbers.get(&identity) {
            return (number, self.identities[number as usize].1);
        }
        self.learn_old_quantities(catalogue);
        let Meaning { quantity, labels, preliminary, profile } = self.meaning(&identity);
        let mut number_of = |it: Quantity| {
            intern(&mut self.quantity_numbers, &mut catalogue.quantities, quantity_key(&it), it)
        };
        let quantity = number_of(quantity);
        let profile = profile.map(|it| ProfileLevel { quantity: number_of(it.quantity), labels: it.labels });
        if let Some((name, keys)) = identity.series.key_list_attribute() {
            catalogue.quantities[quantity as usize].attributes.insert(name, keys.into());
        }
        let slot = Slot { quantity, grid: identity.grid, labels, preliminary, profile };
        let slot = intern(&mut self.slot_numbers, &mut catalogue.slots, slot_key(&slot), slot);
        let number = self.identities.len() as u32;
        self.identity_numbers.insert(identity.clone(), number);
        self.identities.push((identity, slot));
        (number, slot)
    }

    /// What the tables say, and for a vector's component which axes it follows.
    fn meaning(&self, identity: &Identity) -> Meaning {
        let mut meaning = self.tables.meaning(&identity.series);
        let profile = meaning.profile.as_mut().map(|profile| &mut profile.quantity);
        for quantity in profile.into_iter().chain([&mut meaning.quantity]).filter(|it| it.vector_component) {
            let axes = if identity.winds_follow_grid { "grid_relative" } else { "earth_relative" };
            quantity.facets.push(("components".into(), axes.into()));
            if let Some(grid) = self.geometries.get(identity.grid as usize) {
                grid.describe_component(identity.winds_follow_grid, &mut quantity.attributes);
            }
        }
        meaning
    }

    /// Lets a new level or member join the variable that older tables made for its siblings.
    fn learn_old_quantities(&mut self, catalogue: &Catalogue) {
        for at in 0..std::mem::take(&mut self.named_by_old_tables) {
            let (identity, slot) = &self.identities[at];
            let (today, slot) = (self.meaning(identity), &catalogue.slots[*slot as usize]);
            if today.labels == slot.labels {
                self.quantity_numbers.entry(quantity_key(&today.quantity)).or_insert(slot.quantity);
            }
        }
    }
}

fn intern<T>(numbers: &mut HashMap<Vec<u8>, u32>, items: &mut Vec<T>, key: Vec<u8>, item: T) -> u32 {
    *numbers.entry(key).or_insert_with(|| {
        items.push(item);
        items.len() as u32 - 1
    })
}
