//! From an index's catalogue and summary to variables, axes and Zarr metadata. No I/O.

mod array;
mod codec;
mod coordinates;
mod family;
mod naming;
mod time;
mod variable;
mod zarr;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use array::{Array, Content, DataType, NOT_A_TIME, unravel};
pub use codec::{CODEC_NAME, CodecConfig, ScanningMode};
use coordinates::{Coordinates, Frame, SharedAxis};
pub use family::duration;
use family::{Family, Share};
use foldhash::HashMap;
use naming::Namespace;
use serde_json::{Map, Value};
pub use variable::{Member, Rank, TimeAxes, Variable, round};
pub use zarr::{METADATA, Node};

use crate::grid::Grid;
use crate::index::{Names, Snapshot};
use crate::options::{FloatType, View};
use crate::{Error, Result};

/// The attribute that a variable has if its windows overlap.
pub const OVERLAP_ATTRIBUTE: &str = "windows_overlap";
const OVERLAP_NOTE: &str = "The windows of successive steps overlap, so do not add steps up.";

/// A whole collection as one flat group of arrays.
#[derive(Debug)]
pub struct Dataset {
    arrays: Vec<Array>,
    positions: HashMap<String, usize>,
    grids: BTreeMap<u32, Grid>,
    names: Names,
    view: View,
}

impl Dataset {
    /// Lays out an index.
    pub fn new(snapshot: &Snapshot, view: &View) -> Result<Self> {
        let families = family::families(snapshot);
        let shares: Vec<_> = families.iter().map(|family| family.shares(snapshot)).collect();
        let mut coordinates = Coordinates { arrays: Vec::new(), namespace: Namespace::of(&snapshot.names) };
        let time_axes = time::time_axes(&snapshot.summary, view, &families, &mut coordinates)?;
        let (label_axes, axes_by_family) =
            coordinates::label_axes(&snapshot.catalogue, &families, &mut coordinates);
        let numbers: std::collections::BTreeSet<_> = families.iter().map(|family| family.grid).collect();
        let parse = |number: u32| Ok((number, Grid::new(&snapshot.catalogue.grids[number as usize])?));
        let grids: BTreeMap<_, _> = numbers.into_iter().map(parse).collect::<Result<_>>()?;
        let grid_frames: BTreeMap<_, _> =
            grids.iter().map(|(&number, grid)| (number, coordinates.grid(number, grid))).collect();
        let names = naming::name_variables(snapshot, &families, &shares, coordinates.namespace.clone());

        let (mut arrays, mut window_starts) = (Vec::new(), time::WindowStarts::default());
        for (((family, shares), time), axes) in
            families.iter().zip(shares).zip(&time_axes).zip(&axes_by_family)
        {
            let axes: Vec<_> = axes.iter().map(|&number| &label_axes[number]).collect();
            let plan = Plan {
                snapshot,
                view,
                family,
                time,
                axes,
                grid: (&grids[&family.grid], &grid_frames[&family.grid]),
            };
            for share in shares {
                let name = &names[&naming::key(family, &share)][usize::from(view.full_names == Some(true))];
                let variable = Arc::new(plan.variable(&share)?);
                let window_start = window_starts.of(name, &variable, &time.1, &mut coordinates);
                arrays.push(plan.array(name, &share, variable, window_start)?);
            }
        }
        arrays.append(&mut coordinates.arrays);
        let positions = arrays.iter().map(|array| array.name.clone()).zip(0..).collect();
        Ok(Self { arrays, positions, grids, names, view: view.clone() })
    }

    /// The data variables, plainest of each kind first, and then the coordinates.
    pub fn arrays(&self) -> &[Array] {
        &self.arrays
    }

    /// The data variables, each with its layout.
    pub fn variables(&self) -> impl Iterator<Item = (&Array, &Variable)> {
        self.arrays.iter().filter_map(|array| Some((array, array.variable()?)))
    }

    /// The array of this name.
    pub fn array(&self, name: &str) -> Option<&Array> {
        self.positions.get(name).map(|&at| &self.arrays[at])
    }

    /// The grids in use, by number.
    pub fn grids(&self) -> &BTreeMap<u32, Grid> {
        &self.grids
    }

    /// The names given so far, for the index to keep.
    pub fn names(&self) -> &Names {
        &self.names
    }

    /// The choices behind this layout.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// The group's attributes.
    pub fn attributes(&self) -> Map<String, Value> {
        [("Conventions".to_owned(), "CF-1.11".into())].into_iter().collect()
    }
}

/// What the variables of one family have in common.
struct Plan<'a> {
    snapshot: &'a Snapshot,
    view: &'a View,
    family: &'a Family,
    time: &'a (TimeAxes, Frame),
    axes: Vec<&'a SharedAxis<'a>>,
    grid: (&'a Grid, &'a Frame),
}

/// Positions must fit the signed indices of `NumPy` and Zarr.
fn check_size(mut lengths: impl Iterator<Item = usize>) -> Result<()> {
    let size = lengths.try_fold(1_isize, |size, length| size.checked_mul(length.try_into().ok()?));
    size.map(drop).ok_or_else(|| {
        Error::limit("a variable would have over 2^63 elements; index the collection in pieces")
    })
}

impl Plan<'_> {
    fn quantity(&self) -> &crate::tables::Quantity {
        &self.snapshot.catalogue.quantities[self.family.quantity as usize]
    }

    fn variable(&self, share: &Share) -> Result<Variable> {
        let label_lengths: Vec<_> = self.axes.iter().map(|axis| axis.len()).collect();
        check_size(label_lengths.iter().copied())?;
        let member = |&number: &u32| {
            let slot = &self.snapshot.catalogue.slots[number as usize];
            let labels = self
                .axes
                .iter()
                .zip(&slot.labels)
                .fold(0, |flat, (axis, label)| flat * axis.len() + axis.position(label));
            (slot.preliminary || !share.preliminary_only).then_some(Member {
                labels,
                slot: number,
                is_preliminary: slot.preliminary,
            })
        };
        let mut members: Vec<_> = self.family.slots.iter().filter_map(member).collect();
        members.sort_unstable();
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
            members,
            codec: CodecConfig { direction: self.grid.0.direction(), sentinels, ..CodecConfig::default() },
            is_overflow: share.version > 0 || share.preliminary_only,
            calendar: self.family.calendar,
            version: share.version,
            windows: share.windows.clone(),
            steps: steps().min().unwrap_or(0)..=steps().max().unwrap_or(0),
        })
    }

    fn array(
        &self,
        name: &str,
        share: &Share,
        variable: Arc<Variable>,
        window_start: Option<String>,
    ) -> Result<Array> {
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
        if let Some(window_start) = window_start {
            attributes.insert("window_start".into(), window_start.as_str().into());
            frame.auxiliary.push(window_start);
        }
        if share.windows_overlap() {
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
