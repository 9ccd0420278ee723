//! Turning vectors from a grid's axes to east and north.

use super::{FrameNames, Placing, Points, Real, count_fields, for_batches, grid_of};
use crate::grid::Grid;
use crate::grid::geometry::Geometry;
use crate::{Error, Result};

/// What stands for the definition of a grid whose axes point in unknown directions.
pub(crate) const UNKNOWN_GRID: &str = "unknown";

/// The definition of the grid that a grid-relative component follows; `None` if its axes run east and north.
///
/// That is the frame's own, unless the component has been moved and has `stated` another.
pub(crate) fn followed_grid<'a>(stated: Option<&'a str>, frame: &'a FrameNames) -> Result<Option<&'a str>> {
    let definition = match stated.or(frame.definition.as_deref()) {
        None if frame.placing == Placing::Geographic => return Ok(None),
        None | Some(UNKNOWN_GRID) => return Ok(Some(UNKNOWN_GRID)),
        Some(definition) => definition,
    };
    let grid = grid_of(definition)?;
    let is_unplaced = matches!(grid.geometry(), Geometry::Unplaced);
    Ok((!grid.is_upright()).then_some(if is_unplaced { UNKNOWN_GRID } else { definition }))
}

/// The cosine and sine of the angle clockwise from north to the y axis of `grid`, at each of `points`.
pub(crate) fn turns(grid: &Grid, points: &Points) -> Result<Vec<[f32; 2]>> {
    if matches!(grid.geometry(), Geometry::Unplaced) {
        return Err(Error::usage(format!(
            "the directions of the grid's axes are unknown ({})",
            grid.summary()
        )));
    }
    let projection = grid.geometry().projection();
    let mut turns = vec![[0.0; 2]; points.count()];
    super::fill(&mut turns, |position| {
        let (sin, cos) = projection.convergence(points.place(position)).sin_cos();
        [cos as f32, sin as f32]
    })?;
    Ok(turns)
}

/// The eastward and northward components of fields whose components follow a grid.
pub(crate) fn turn<T: Real>(
    [x, y]: [&[T]; 2],
    turns: &[[f32; 2]],
    [east, north]: [&mut [T]; 2],
) -> Result<()> {
    let points = turns.len();
    for length in [y.len(), east.len(), north.len()] {
        count_fields(x.len(), points, length, points)?;
    }
    let component = |out: &mut [T], along: &[T], across: &[T], sign: f32| {
        for_batches(out, points, |field, first, batch| {
            let pairs = along[field * points + first..].iter().zip(&across[field * points + first..]);
            for ((slot, (&along, &across)), &[cos, sin]) in batch.iter_mut().zip(pairs).zip(&turns[first..]) {
                *slot = along * T::from(cos) + across * T::from(sign * sin);
            }
        })
    };
    component(east, x, y, 1.0)?;
    component(north, y, x, -1.0)
}

/// A variable that is one component of a vector.
#[derive(Clone, Debug)]
pub(crate) struct Component {
    /// Its name, and its long name.
    pub names: [String; 2],
    /// Equal for variables that have the same dimensions.
    pub dimensions: String,
}

/// The positions of each u and its v, matched by their names or else by their long names.
///
/// The name of v is that of u with one letter changed. An ambiguous match is no match.
pub(crate) fn pair_components(components: &[Component]) -> Vec<[usize; 2]> {
    let mut pairs: Vec<[usize; 2]> = Vec::new();
    for which in 0..2 {
        let names: Vec<_> =
            components.iter().map(|component| component.names[which].to_lowercase()).collect();
        for (u, name) in names.iter().enumerate() {
            let is_free = |at: &usize| {
                !pairs.as_flattened().contains(at) && components[*at].dimensions == components[u].dimensions
            };
            let called = |wanted: &[String]| -> Vec<_> {
                (0..names.len()).filter(|at| wanted.contains(&names[*at]) && is_free(at)).collect()
            };
            let with_v = |(at, _)| format!("{}v{}", &name[..at], &name[at + 1..]);
            let partners = called(&name.match_indices('u').map(with_v).collect::<Vec<_>>());
            if let [v] = partners[..]
                && called(std::slice::from_ref(name)) == [u]
            {
                pairs.push([u, v]);
            }
        }
    }
    pairs
}
