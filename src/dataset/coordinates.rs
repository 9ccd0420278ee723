//! The coordinates of label axes and grids, each made once for all variables that share it.

use std::cmp::Ordering;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::array::{Array, Content, Dimension};
use super::family::Family;
use super::naming::Namespace;
use super::time::time_attributes;
use crate::grid::Grid;
use crate::index::Catalogue;
use crate::tables::{Axis, Label};

/// The coordinates made so far, and the names in use.
pub(super) struct Coordinates {
    pub(super) arrays: Vec<Array>,
    pub(super) namespace: Namespace,
}

/// Some of a variable's dimensions, and the other coordinates that go with them.
#[derive(Clone, Debug, Default)]
pub(super) struct Frame {
    pub(super) dimensions: Vec<Dimension>,
    pub(super) auxiliary: Vec<String>,
}

impl Frame {
    pub(super) fn extend(&mut self, other: &Self) {
        self.dimensions.extend_from_slice(&other.dimensions);
        self.auxiliary.extend_from_slice(&other.auxiliary);
    }
}

impl Coordinates {
    /// Adds a dimension and its labels.
    pub(super) fn axis(
        &mut self,
        wanted: &str,
        length: usize,
        labels: Content,
        attributes: Map<String, Value>,
    ) -> Dimension {
        let dimension = (self.namespace.claim(wanted), length);
        self.arrays.push(Array::coordinate(
            &dimension.0,
            std::slice::from_ref(&dimension),
            labels,
            attributes,
        ));
        dimension
    }

    /// Adds a coordinate over existing dimensions, and gives its name.
    pub(super) fn auxiliary(
        &mut self,
        wanted: &str,
        over: &[Dimension],
        content: Content,
        attributes: Map<String, Value>,
    ) -> String {
        let name = self.namespace.claim(wanted);
        self.arrays.push(Array::coordinate(&name, over, content, attributes));
        name
    }

    /// Adds a grid. The last of the frame's auxiliary coordinates is the grid mapping.
    pub(super) fn grid(&mut self, number: u32, grid: &Grid) -> Frame {
        let suffixed =
            |name: &str| if number == 0 { name.to_owned() } else { format!("{name}_{}", number + 1) };
        let own = grid.dimensions();
        let dimensions: Vec<_> =
            own.iter().map(|&(name, length)| (self.namespace.claim(&suffixed(name)), length)).collect();
        let mut auxiliary = Vec::new();
        for coordinate in grid.coordinates() {
            let over: Vec<_> = coordinate.dimensions.iter().map(|&at| dimensions[at].clone()).collect();
            let content = Content::Grid(number, coordinate.name);
            if own.iter().any(|(name, _)| *name == coordinate.name) {
                self.arrays.push(Array::coordinate(&over[0].0, &over, content, coordinate.attributes));
            } else {
                auxiliary.push(self.auxiliary(
                    &suffixed(coordinate.name),
                    &over,
                    content,
                    coordinate.attributes,
                ));
            }
        }
        auxiliary.push(self.auxiliary(
            &suffixed("crs"),
            &[],
            Content::Integers([0].into()),
            grid.mapping_attributes(),
        ));
        Frame { dimensions, auxiliary }
    }
}

/// The union of the labels that all variables have on one axis.
pub(super) struct SharedAxis<'a> {
    axis: &'a Axis,
    labels: Vec<&'a Label>,
    pub(super) frame: Frame,
}

fn compare(axis: &Axis, a: &Label, b: &Label) -> Ordering {
    let order = a.partial_cmp(b).unwrap_or(Ordering::Equal);
    if axis.descending { order.reverse() } else { order }
}

impl SharedAxis<'_> {
    pub(super) fn position(&self, label: &Label) -> usize {
        self.labels.partition_point(|known| compare(self.axis, known, label).is_lt())
    }

    pub(super) fn len(&self) -> usize {
        self.labels.len()
    }
}

/// Adds every label axis, and gives for each family the positions of its own among them.
pub(super) fn label_axes<'a>(
    catalogue: &'a Catalogue,
    families: &[Family],
    coordinates: &mut Coordinates,
) -> (Vec<SharedAxis<'a>>, Vec<Vec<usize>>) {
    let (mut shared, mut by_family) = (Vec::<SharedAxis<'_>>::new(), Vec::new());
    for family in families {
        let mut own = Vec::new();
        for (at, axis) in catalogue.quantities[family.quantity as usize].axes.iter().enumerate() {
            let known = (0..shared.len()).find(|known| shared[*known].axis == axis && !own.contains(known));
            let number = known.unwrap_or_else(|| {
                shared.push(SharedAxis { axis, labels: Vec::new(), frame: Frame::default() });
                shared.len() - 1
            });
            shared[number]
                .labels
                .extend(family.slots.iter().map(|&slot| &catalogue.slots[slot as usize].labels[at]));
            own.push(number);
        }
        by_family.push(own);
    }
    for SharedAxis { axis, labels, frame } in &mut shared {
        labels.sort_by(|a, b| compare(axis, a, b));
        labels.dedup();
        *frame = label_frame(axis, labels, coordinates);
    }
    (shared, by_family)
}

fn sides(label: &Label) -> [f64; 2] {
    match *label {
        Label::Integer(whole) | Label::Time(whole) => [whole as f64; 2],
        Label::Real(value) => [value; 2],
        Label::Between(first, second) => [first, second],
    }
}

fn label_frame(axis: &Axis, labels: &[&Label], coordinates: &mut Coordinates) -> Frame {
    let mut attributes = axis.attributes.clone();
    let whole = |label: &&Label| {
        if let Label::Integer(whole) | Label::Time(whole) = label { Some(*whole) } else { None }
    };
    if let Some(integers) = labels.iter().map(whole).collect::<Option<Arc<[i64]>>>() {
        if matches!(labels[0], Label::Time(_)) {
            attributes.extend(time_attributes(&[]));
        }
        let dimension = coordinates.axis(&axis.name, labels.len(), Content::Integers(integers), attributes);
        return Frame { dimensions: vec![dimension], auxiliary: Vec::new() };
    }
    let [first, second] =
        [0, 1].map(|side| labels.iter().map(|label| sides(label)[side]).collect::<Arc<[f64]>>());
    let unique = Content::Reals(unique_labels(&first, &second).unwrap_or_else(|| {
        attributes.insert("units".into(), "1".into());
        (0..labels.len()).map(|at| at as f64).collect()
    }));
    let dimensions = vec![coordinates.axis(&axis.name, labels.len(), unique, attributes)];
    let mut auxiliary = Vec::new();
    if labels.iter().any(|label| matches!(label, Label::Between(..))) {
        let is_vertical = axis.name.contains("Layer") || axis.attributes.contains_key("positive");
        let words = if is_vertical { ["top", "bottom"] } else { ["lower", "upper"] };
        for (word, values) in words.into_iter().zip([first, second]) {
            let mut attributes: Map<_, _> = axis
                .attributes
                .get_key_value("units")
                .map(|(key, units)| (key.clone(), units.clone()))
                .into_iter()
                .collect();
            attributes.insert("long_name".into(), format!("{word} bound of {}", axis.name).into());
            let name = format!("{}_{word}", dimensions[0].0);
            auxiliary.push(coordinates.auxiliary(&name, &dimensions, Content::Reals(values), attributes));
        }
    }
    Frame { dimensions, auxiliary }
}

/// The first sides if they tell the layers apart; else the second sides, or the middles.
fn unique_labels(first: &Arc<[f64]>, second: &Arc<[f64]>) -> Option<Arc<[f64]>> {
    let middles = first.iter().zip(second.iter()).map(|(a, b)| f64::midpoint(*a, *b)).collect();
    let is_unique = |values: &Arc<[f64]>| {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        sorted.is_sorted_by(|a, b| a < b)
    };
    let candidates = [Arc::clone(first), Arc::clone(second), middles];
    candidates.into_iter().find(is_unique)
}
