//! Turning vectors from a grid's axes to east and north.

use super::{Points, Real, count_fields, for_batches};
use crate::grid::Grid;
use crate::grid::geometry::Geometry;
use crate::{Error, Result};

/// The cosine and sine of the angle clockwise from north to the y axis of `grid`, at each of `points`.
pub fn turns(grid: &Grid, points: &Points) -> Result<Vec<[f32; 2]>> {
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
pub fn turn<T: Real>([x, y]: [&[T]; 2], turns: &[[f32; 2]], [east, north]: [&mut [T]; 2]) -> Result<()> {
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
