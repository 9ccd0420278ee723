//! From an index's catalogue and summary to variables, axes and Zarr metadata. No I/O.

mod array;
mod codec;
mod coordinates;
mod family;
mod naming;
#[cfg(test)]
mod tests;
mod time;
mod variable;
mod windows;
mod zarr;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use array::{Array, Content, DataType, Fact, NOT_A_TIME, unravel};
pub(crate) use codec::{CODEC_NAME, CodecConfig, ScanningMode};
use coordinates::{Coordinates, Frame, SharedAxis};
pub(crate) use family::duration;
use family::{Branch, Family};
use foldhash::HashMap;
use naming::{Namespace, Selection};
use serde_json::{Map, Value};
pub(crate) use variable::{Rank, TimeAxes, Variable, VariableSlot, round};
pub(crate) use zarr::{METADATA, Node};

use crate::grid::Grid;
use crate::index::{Names, Snapshot};
use crate::options::{FloatType, View};
use crate::tables::{Label, Quantity};
use crate::{Error, ErrorKind, Result};

/// The attribute that a variable has if its windows overlap.
pub(crate) const OVERLAP_ATTRIBUTE: &str = "windows_overlap";
const OVERLAP_NOTE: &str = "The windows of successive steps overlap, so do not add steps up.";

/// A whole collection as one flat group of arrays.
#[derive(Debug)]
pub(crate) struct Dataset {
    arrays: Vec<Array>,
    positions: HashMap<String, usize>,
    grids: BTreeMap<u32, Grid>,
    names: Names,
    view: View,
}

impl Dataset {
    /// Lays out an index.
    pub(crate) fn new(snapshot: &Snapshot, view: &View) -> Result<Self> {
        let (catalogue, mut names) = (&snapshot.catalogue, snapshot.names.clone());
        let (families, branches) = named_families(snapshot, &mut names)?;
        let mut coordinates = Coordinates { arrays: Vec::new(), namespace: Namespace::of(&names) };
        let time_axes = time::time_axes(&snapshot.summary, view, &families, &mut coordinates)?;
        let label_axes = coordinates::label_axes(catalogue, &names, &families, &mut coordinates);
        let in_use: BTreeSet<_> = families.iter().map(|family| family.grid).collect();
        let (mut grids, mut grid_frames) = (BTreeMap::new(), BTreeMap::new());
        for (place, &number) in names.grids.iter().enumerate().filter(|(_, number)| in_use.contains(number)) {
            let grid = Grid::new(&catalogue.grids[number as usize])?;
            grid_frames.insert(number, coordinates.grid(number, place, &grid));
            grids.insert(number, grid);
        }

        let mut arrays = Vec::new();
        for ((family, branches), time) in families.iter().zip(branches).zip(&time_axes) {
            let dimensions = coordinates::dimensions_of(catalogue, &names, family);
            let axes = dimensions.iter().map(|dimension| &label_axes[dimension]).collect();
            let grid = (&grids[&family.grid], &grid_frames[&family.grid]);
            let layout = FamilyLayout { snapshot, view, family, time, axes, grid };
            for branch in branches {
                let both = &names.variables[&naming::key(family, &branch)];
                let name = &both[usize::from(view.full_names == Some(true))];
                let variable = Arc::new(layout.variable(&branch)?);
                arrays.push(layout.array(name, &branch, variable)?);
            }
        }
        arrays.append(&mut coordinates.arrays);
        time::describe(snapshot, view, &mut arrays);
        let positions = arrays.iter().map(|array| array.name.clone()).zip(0..).collect();
        Ok(Self { arrays, positions, grids, names, view: view.clone() })
    }

    /// The data variables, plainest of each kind first, and then the coordinates.
    pub(crate) fn arrays(&self) -> &[Array] {
        &self.arrays
    }

    /// The data variables, each with its layout.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (&Array, &Variable)> {
        self.arrays.iter().filter_map(|array| Some((array, array.variable()?)))
    }

    /// The array of this name.
    pub(crate) fn array(&self, name: &str) -> Option<&Array> {
        self.positions.get(name).map(|&at| &self.arrays[at])
    }

    /// The grids in use, by number.
    pub(crate) fn grids(&self) -> &BTreeMap<u32, Grid> {
        &self.grids
    }

    /// The names given so far, for the index to keep.
    pub(crate) fn names(&self) -> &Names {
        &self.names
    }

    /// The choices behind this layout.
    pub(crate) fn view(&self) -> &View {
        &self.view
    }

    /// The group's attributes.
    pub(crate) fn attributes(&self) -> Map<String, Value> {
        time::group_attributes(&self.arrays)
    }
}

/// The families that the dataset shows, and the variables of each. It completes `names`.
fn named_families(snapshot: &Snapshot, names: &mut Names) -> Result<(Vec<Family>, Vec<Vec<Branch>>)> {
    let families = family::families(snapshot);
    let mut branches: Vec<_> = families.iter().map(|family| family.branches(snapshot, names)).collect();
    naming::complete(names, &snapshot.catalogue, &families, &branches)?;
    let selection = Selection::new(snapshot, names)?;
    for (family, branches) in families.iter().zip(&mut branches) {
        let has_fields = !family.slots.is_empty() || !family.borrowed.is_empty();
        branches.retain(|branch| has_fields && selection.shows(family, branch));
    }
    if snapshot.fields() > 0 && branches.iter().all(Vec::is_empty) {
        return Err(Error::new(
            ErrorKind::NotFound,
            "no field passes the filters; `gribzarr info` shows what there is",
        ));
    }
    Ok(families.into_iter().zip(branches).filter(|(_, branches)| !branches.is_empty()).unzip())
}

/// What the variables of one family have in common.
struct FamilyLayout<'a> {
    snapshot: &'a Snapshot,
    view: &'a View,
    family: &'a Family,
    time: &'a (TimeAxes, Frame),
    axes: Vec<&'a SharedAxis>,
    grid: (&'a Grid, &'a Frame),
}

/// Positions must fit the signed indices of `NumPy` and Zarr.
fn check_size(mut lengths: impl Iterator<Item = usize>) -> Result<()> {
    let size = lengths.try_fold(1_isize, |size, length| size.checked_mul(length.try_into().ok()?));
    size.map(drop).ok_or_else(|| {
        Error::limit("a variable would have over 2^63 elements; index the collection in pieces")
    })
}

impl FamilyLayout<'_> {
    fn quantity(&self) -> &Quantity {
        &self.snapshot.catalogue.quantities[self.family.quantity as usize]
    }

    fn variable(&self, branch: &Branch) -> Result<Variable> {
        let label_lengths: Vec<_> = self.axes.iter().map(|axis| axis.len()).collect();
        check_size(label_lengths.iter().copied())?;
        let catalogue = &self.snapshot.catalogue;
        let variable_slot = |(slot, labels): (u32, &[Label])| {
            let places = self.axes.iter().zip(labels);
            let labels = places.fold(0, |flat, (axis, label)| flat * axis.len() + axis.position(label));
            let is_preliminary = catalogue.slots[slot as usize].preliminary;
            (is_preliminary || !branch.preliminary_only).then_some(VariableSlot {
                labels,
                slot,
                is_preliminary,
            })
        };
        let mut slots: Vec<_> = self.family.labelled_slots(catalogue).filter_map(variable_slot).collect();
        slots.sort_unstable();
        let steps = || self.family.stamps.iter().map(|stamp| stamp.timing.step);
        let sentinels = if self.view.mask_sentinels == Some(false) {
            Vec::new()
        } else {
            self.quantity().sentinels.clone()
        };
        Ok(Variable {
            grid: self.family.grid,
            time: self.time.0.clone(),
            label_lengths,
            slots,
            codec: CodecConfig { direction: self.grid.0.direction(), sentinels, ..CodecConfig::default() },
            is_overflow: branch.version > 0 || branch.preliminary_only,
            calendar: self.family.calendar,
            version: branch.version,
            windows: branch.windows.clone(),
            steps: steps().min().unwrap_or(0)..=steps().max().unwrap_or(0),
        })
    }

    fn array(&self, name: &str, branch: &Branch, variable: Arc<Variable>) -> Result<Array> {
        let mut frame = self.time.1.clone();
        self.axes.iter().for_each(|axis| frame.extend(&axis.frame));
        frame.extend(self.grid.1);
        let (dimensions, lengths): (Vec<_>, Vec<_>) = frame.dimensions.into_iter().unzip();
        check_size(lengths.iter().copied())?;
        let mut chunks = lengths.clone();
        chunks[..variable.leading_rank()].fill(1);

        let mut attributes = self.quantity().attributes.clone();
        attributes.extend(self.grid.0.variable_attributes());
        attributes.extend(
            frame.auxiliary.last().map(|mapping| ("grid_mapping".to_owned(), mapping.as_str().into())),
        );
        if branch.windows_overlap() {
            attributes.insert(OVERLAP_ATTRIBUTE.into(), OVERLAP_NOTE.into());
        }
        attributes.insert("coordinates".into(), frame.auxiliary.join(" ").into());
        let data_type =
            if self.view.dtype == Some(FloatType::Float64) { DataType::Float64 } else { DataType::Float32 };
        Ok(Array {
            name: name.into(),
            dimensions,
            shape: lengths,
            chunks,
            data_type,
            attributes,
            content: Content::Fields(variable),
        })
    }
}
