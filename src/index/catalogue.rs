//! The distinct quantities, grids and identities of an index, which rows refer to by number.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::damaged;
use crate::grid::{Grid, GridDefinition};
use crate::product::Series;
use crate::tables::{Label, Meaning, Quantity, Tables};
use crate::{Error, Result};

/// Each new grid is compared with all earlier ones.
const MAX_GRIDS: usize = 20_000;

/// One quantity at one set of labels on one grid: a series of fields through time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    /// Its number in [`Catalogue::quantities`].
    pub quantity: u32,
    /// Its number in [`Catalogue::grids`].
    pub grid: u32,
    /// Its label on each of the quantity's axes.
    pub labels: Vec<Label>,
    /// Whether final data replaces it.
    pub preliminary: bool,
}

/// A raw identity. Several share a slot if they differ only in facts that merely vary.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    /// What the product's headers say.
    pub series: Series,
    /// Its grid's number.
    pub grid: u32,
    /// Whether vector components follow the grid's axes.
    pub winds_follow_grid: bool,
}

/// What a dataset's layout needs. Entries are only ever appended, so their numbers last.
#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    /// Names and axes as the tables gave them at the scan, so that later tables rename nothing.
    pub quantities: Vec<Quantity>,
    /// The first definition seen of each geometry.
    pub grids: Vec<GridDefinition>,
    /// Every slot.
    pub slots: Vec<Slot>,
}

impl Catalogue {
    pub(super) fn check(&self) -> Result<()> {
        let is_sound = |slot: &Slot| {
            let quantity = self.quantities.get(slot.quantity as usize);
            (slot.grid as usize) < self.grids.len()
                && quantity.is_some_and(|it| it.axes.len() == slot.labels.len())
        };
        if self.slots.iter().all(is_sound) {
            Ok(())
        } else {
            Err(damaged("its catalogue contradicts itself"))
        }
    }
}

/// Labels hold floats, so their JSON stands in for them as a hash key.
fn json_key(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}

fn quantity_key(quantity: &Quantity) -> Vec<u8> {
    json_key(&(&quantity.facets, &quantity.axes))
}

/// Gives numbers to what a scan finds, appending to a catalogue what is new.
pub(super) struct Interner {
    pub(super) tables: Tables,
    /// Each identity with its slot, by the number that rows call `series`.
    pub(super) identities: Vec<(Identity, u32)>,
    geometries: Vec<Grid>,
    grid_numbers: HashMap<(u16, GridDefinition), u32>,
    centres_grids: HashSet<(u16, u32)>,
    identity_numbers: HashMap<Identity, u32>,
    quantity_numbers: HashMap<Vec<u8>, u32>,
    slot_numbers: HashMap<Vec<u8>, u32>,
}

impl Interner {
    pub(super) fn new(
        catalogue: &Catalogue,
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
            grid_numbers: uses.iter().filter_map(definition_of).collect(),
            centres_grids: uses,
            identity_numbers: identities.iter().map(|(identity, _)| identity.clone()).zip(0..).collect(),
            quantity_numbers: catalogue.quantities.iter().map(quantity_key).zip(0..).collect(),
            slot_numbers: catalogue.slots.iter().map(json_key).zip(0..).collect(),
            identities,
        })
    }

    /// The number of a centre's grid.
    ///
    /// One centre's fields share a grid whichever way they run. Another centre keeps its own direction.
    pub(super) fn grid(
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
        let alike: Vec<_> = alike.collect();
        let own = alike.iter().find(|&&at| self.centres_grids.contains(&(centre, at as u32)));
        let known =
            own.or_else(|| alike.iter().find(|&&at| self.geometries[at].direction() == grid.direction()));
        let number = known.copied().unwrap_or_else(|| {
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
    pub(super) fn check_agreement(&self, tables: &Tables) -> Result<()> {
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
    pub(super) fn identity(&mut self, catalogue: &mut Catalogue, identity: Identity) -> (u32, u32) {
        let number = *self.identity_numbers.entry(identity).or_insert_with_key(|identity| {
            let Meaning { mut quantity, labels, preliminary } = self.tables.meaning(&identity.series);
            if quantity.vector_component {
                let axes = if identity.winds_follow_grid { "grid_relative" } else { "earth_relative" };
                quantity.facets.push(("components".into(), axes.into()));
                self.geometries[identity.grid as usize]
                    .describe_component(identity.winds_follow_grid, &mut quantity.attributes);
            }
            let quantity = intern(
                &mut self.quantity_numbers,
                &mut catalogue.quantities,
                quantity_key(&quantity),
                quantity,
            );
            let slot = Slot { quantity, grid: identity.grid, labels, preliminary };
            let slot = intern(&mut self.slot_numbers, &mut catalogue.slots, json_key(&slot), slot);
            self.identities.push((identity.clone(), slot));
            self.identities.len() as u32 - 1
        });
        (number, self.identities[number as usize].1)
    }
}

fn intern<T>(numbers: &mut HashMap<Vec<u8>, u32>, items: &mut Vec<T>, key: Vec<u8>, item: T) -> u32 {
    *numbers.entry(key).or_insert_with(|| {
        items.push(item);
        items.len() as u32 - 1
    })
}
