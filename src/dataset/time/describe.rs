//! The coordinates that say more of each variable's fields: their windows, their runs and whether they are final.
//!
//! Variables share `time` and `step`, but not their windows or runs. So each variable names its own coordinate of
//! each kind in an attribute, and variables that agree share one.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde_json::{Map, Value};

use super::super::array::{Array, Content, Dimension, NOT_A_TIME};
use super::super::variable::Variable;
use super::{origins, vectors, windows};
use crate::index::Snapshot;
use crate::options::View;

/// The last dimension of all bounds.
const BOUNDS: &str = "bounds";

/// Adds the coordinates to `arrays`, and names them in the variables' attributes.
pub(in crate::dataset) fn describe(snapshot: &Snapshot, view: &View, arrays: &mut Vec<Array>) {
    vectors::pair(snapshot, arrays);
    let mut additions = Additions {
        names: arrays
            .iter()
            .flat_map(|array| array.dimensions.iter().chain([&array.name]))
            .cloned()
            .collect(),
        shares: view.full_names != Some(true),
        bounds: None,
        arrays: Vec::new(),
    };
    windows::add(snapshot, arrays, &mut additions);
    origins::add(snapshot, arrays, &mut additions);
    arrays.append(&mut additions.arrays);
    drop_empty_grid_mappings(arrays);
}

/// Spectral and unstructured grids have a `crs` for their GRIB definition, but it is no CF grid mapping.
fn drop_empty_grid_mappings(arrays: &mut [Array]) {
    let mappings = arrays.iter().filter(|array| array.attributes.contains_key("grid_mapping_name"));
    let mappings: HashSet<_> = mappings.map(|array| array.name.clone()).collect();
    for Array { attributes, .. } in arrays {
        if attributes.get("grid_mapping").and_then(Value::as_str).is_some_and(|it| !mappings.contains(it)) {
            attributes.shift_remove("grid_mapping");
        }
    }
}

/// The attributes of the group. Bounds are coordinates of no variable, so it is the group that names them.
pub(in crate::dataset) fn group_attributes(arrays: &[Array]) -> Map<String, Value> {
    let mut bounds: Vec<_> =
        arrays.iter().filter_map(|array| array.attributes.get("bounds")?.as_str()).collect();
    bounds.sort_unstable();
    bounds.dedup();
    let coordinates = (!bounds.is_empty()).then(|| ("coordinates".to_owned(), bounds.join(" ").into()));
    [("Conventions".to_owned(), "CF-1.11".into())].into_iter().chain(coordinates).collect()
}

/// The coordinates made so far.
pub(super) struct Additions {
    names: HashSet<String>,
    /// Whether variables may share a coordinate. With full names they do not, so that files can be joined.
    pub(super) shares: bool,
    bounds: Option<String>,
    arrays: Vec<Array>,
}

impl Additions {
    /// Takes `wanted`, or else the first free one of `wanted_2`, `wanted_3` and so on.
    fn claim(&mut self, wanted: &str) -> String {
        let mut names =
            [wanted.to_owned()].into_iter().chain((2_u64..u64::MAX).map(|at| format!("{wanted}_{at}")));
        names.find(|name| self.names.insert(name.clone())).unwrap_or_default()
    }

    /// Adds a coordinate, and gives its name.
    pub(super) fn add(
        &mut self,
        wanted: &str,
        over: &[Dimension],
        content: Content,
        attributes: Map<String, Value>,
    ) -> String {
        let name = self.claim(wanted);
        self.arrays.push(Array::coordinate(&name, over, content, attributes));
        name
    }

    /// Some dimensions, and after them that of the two ends of a window.
    pub(super) fn with_ends(&mut self, over: &[Dimension]) -> Vec<Dimension> {
        let name = self.bounds.take().unwrap_or_else(|| self.claim(BOUNDS));
        over.iter().cloned().chain([(self.bounds.insert(name).clone(), 2)]).collect()
    }

    /// Sorts the variables for which `key` gives something into groups that can share a coordinate.
    ///
    /// Each group is the positions of its variables in `arrays`. Groups come in the order of their first variables.
    pub(super) fn groups<K: Eq + std::hash::Hash>(
        &self,
        arrays: &[Array],
        key: impl Fn(&Array, &Variable) -> Option<K>,
    ) -> Vec<Vec<usize>> {
        let (mut numbers, mut groups) = (HashMap::default(), BTreeMap::<_, Vec<_>>::new());
        for (at, array) in arrays.iter().enumerate() {
            if let Some(key) = array.variable().and_then(|variable| key(array, variable)) {
                let first = if self.shares { *numbers.entry(key).or_insert(at) } else { at };
                groups.entry(first).or_default().push(at);
            }
        }
        groups.into_values().collect()
    }
}

/// Makes a coordinate one of each variable in a group, and the value of their attribute `role`.
pub(super) fn attach(arrays: &mut [Array], group: &[usize], role: &str, coordinate: &str) {
    for &at in group {
        let attributes = &mut arrays[at].attributes;
        attributes.insert(role.into(), coordinate.into());
        if let Some(Value::String(coordinates)) = attributes.get_mut("coordinates") {
            coordinates.extend([" ", coordinate]);
        }
    }
}

/// Declares the number that stands for "not a time", so that netCDF tools mask it too.
pub(super) fn with_gaps(mut attributes: Map<String, Value>) -> Map<String, Value> {
    attributes.insert("_FillValue".into(), NOT_A_TIME.into());
    attributes
}

/// A data variable's layout, and its first `rank` dimensions.
pub(super) fn layout_of(array: &Array, rank: impl Fn(&Variable) -> usize) -> (Arc<Variable>, Vec<Dimension>) {
    let Content::Fields(variable) = &array.content else { unreachable!("groups hold only data variables") };
    let dimensions = array.dimensions.iter().cloned().zip(array.shape.iter().copied());
    (Arc::clone(variable), dimensions.take(rank(variable)).collect())
}
