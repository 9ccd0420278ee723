//! The coordinates of label axes and grids, each made once for all variables that share it.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde_json::{Map, Value};

use super::array::{Array, Content, Dimension};
use super::family::Family;
use super::naming::{Namespace, dimension_of};
use super::time::time_attributes;
use crate::grid::Grid;
use crate::index::{Catalogue, NamedAxis, Names};
use crate::tables::Label;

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

    /// Adds a grid, by its number in the catalogue and its place in [`Names::grids`].
    ///
    /// The last of the frame's auxiliary coordinates is the grid mapping.
    pub(super) fn grid(&mut self, number: u32, place: usize, grid: &Grid) -> Frame {
        let suffixed =
            |name: &str| if place == 0 { name.to_owned() } else { format!("{name}_{}", place + 1) };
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
pub(super) struct SharedAxis {
    positions: HashMap<LabelKey, usize>,
    pub(super) frame: Frame,
}

/// A label's sides as bits, and whether it is a layer or a range.
type LabelKey = ([u64; 2], bool);

fn label_key(label: &Label) -> LabelKey {
    // Adding zero makes -0 the same as 0.
    (label.sides().map(|side| (side + 0.0).to_bits()), matches!(label, Label::Between(..)))
}

impl SharedAxis {
    pub(super) fn position(&self, label: &Label) -> usize {
        self.positions[&label_key(label)]
    }

    pub(super) fn len(&self) -> usize {
        self.positions.len()
    }
}

/// The positions in [`Names::dimensions`] of a family's label dimensions.
pub(super) fn dimensions_of(catalogue: &Catalogue, names: &Names, family: &Family) -> Vec<usize> {
    let axes = &catalogue.quantities[family.quantity as usize].axes;
    (0..axes.len()).filter_map(|at| dimension_of(names, axes, at)).collect()
}

/// Adds every label axis, and gives each by its position in [`Names::dimensions`].
pub(super) fn label_axes(
    catalogue: &Catalogue,
    names: &Names,
    families: &[Family],
    coordinates: &mut Coordinates,
) -> BTreeMap<usize, SharedAxis> {
    let mut found = BTreeMap::<_, HashMap<_, _>>::new();
    for family in families {
        for (at, dimension) in dimensions_of(catalogue, names, family).into_iter().enumerate() {
            let labels = family.labelled_slots(catalogue).map(|(_, labels)| &labels[at]);
            found.entry(dimension).or_default().extend(labels.map(|label| (label_key(label), label)));
        }
    }
    let axis = |(dimension, labels): (usize, HashMap<_, _>)| {
        let labels = in_order(&names.dimensions[dimension], labels.into_values().collect());
        let positions = labels.iter().map(|(label, _)| label_key(label)).zip(0..).collect();
        (
            dimension,
            SharedAxis { positions, frame: label_frame(&names.dimensions[dimension], &labels, coordinates) },
        )
    };
    found.into_iter().map(axis).collect()
}

/// The labels in the axis' order, each with the number that stands for it in the coordinate.
fn in_order<'a>(
    NamedAxis { axis, layers, .. }: &NamedAxis,
    mut labels: Vec<&'a Label>,
) -> Vec<(&'a Label, f64)> {
    labels.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    let stored: HashMap<_, _> = layers.iter().map(|it| ([it[0], it[1]].map(f64::to_bits), it[2])).collect();
    let mut taken: HashSet<_> = stored.values().map(|number| number.to_bits()).collect();
    let number = |label: &'a Label| {
        if let Some(&number) = stored.get(&label.sides().map(f64::to_bits)) {
            return (label, number);
        }
        let [first, second] = label.sides();
        let mut number =
            if matches!(label, Label::Between(..)) { axis.label_between(first, second) } else { first };
        // Only odd sides, such as those of 0 to 100 m and 0.1 to 0 m, give one number twice.
        while !taken.insert(number.to_bits()) && number.is_finite() {
            number = number.next_up();
        }
        (label, number)
    };
    let mut numbered: Vec<_> = labels.into_iter().map(number).collect();
    if layers.is_empty() {
        numbered.sort_by(|a, b| a.1.total_cmp(&b.1));
    }
    if axis.descending {
        numbered.reverse();
    }
    numbered
}

fn label_frame(
    NamedAxis { axis, name, .. }: &NamedAxis,
    labels: &[(&Label, f64)],
    coordinates: &mut Coordinates,
) -> Frame {
    let mut attributes = axis.attributes.clone();
    let whole = |(label, _): &(&Label, f64)| {
        if let Label::Integer(whole) | Label::Time(whole) = label { Some(*whole) } else { None }
    };
    let content = labels.iter().map(whole).collect::<Option<Arc<[i64]>>>().map_or_else(
        || Content::Reals(labels.iter().map(|&(_, number)| number).collect()),
        Content::Integers,
    );
    if matches!(labels[0].0, Label::Time(_)) {
        attributes.extend(time_attributes(&[]));
    }
    let dimensions = vec![(name.clone(), labels.len())];
    coordinates.arrays.push(Array::coordinate(name, &dimensions, content, attributes));
    let mut auxiliary = Vec::new();
    if labels.iter().any(|(label, _)| matches!(label, Label::Between(..))) {
        let is_vertical = axis.name.contains("Layer") || axis.attributes.contains_key("positive");
        let words = if is_vertical { ["top", "bottom"] } else { ["lower", "upper"] };
        for (side, word) in words.into_iter().enumerate() {
            let units = axis.attributes.get("units").map(|units| ("units".to_owned(), units.clone()));
            let mut attributes: Map<_, _> = units.into_iter().collect();
            attributes.insert("long_name".into(), format!("{word} bound of {}", axis.name).into());
            let values = Content::Reals(labels.iter().map(|(label, _)| label.sides()[side]).collect());
            auxiliary.push(coordinates.auxiliary(&format!("{name}_{word}"), &dimensions, values, attributes));
        }
    }
    Frame { dimensions, auxiliary }
}
