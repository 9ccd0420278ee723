//! Finding a coordinate between two points of a line.

use crate::grid::rows::Row;

/// A line goes right round the earth unless its widest gap is this many times any other.
const WIDEST_STEP: f64 = 1.5;
/// A hole is this many times the steps beside it. Above 2, so that strides of one and two may alternate.
const HOLE: f64 = 2.5;

/// The indices on either side of a coordinate, and how far it is towards the second.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bracket {
    pub ends: [usize; 2],
    pub fraction: f64,
}

impl Bracket {
    fn on(index: usize) -> Self {
        Self { ends: [index; 2], fraction: 0.0 }
    }

    pub(super) fn nearer(self) -> usize {
        self.ends[usize::from(self.fraction > 0.5)]
    }
}

/// A stretch that was cut out of a line.
#[derive(Debug)]
struct Hole {
    /// The number of the mark before it.
    after: usize,
    /// The line's step beside it.
    step: f64,
}

/// Coordinates in any order and at any spacing.
#[derive(Debug)]
pub(super) struct Ruler {
    /// Rising, with the first repeated a period later if the line is closed.
    marks: Vec<f64>,
    indices: Vec<usize>,
    period: Option<f64>,
    holes: Vec<Hole>,
    /// The steps at the two ends.
    end_steps: [f64; 2],
    /// Coordinates past the ends that count as on them.
    caps: [f64; 2],
    pub is_closed: bool,
}

impl Ruler {
    /// `values` must not be empty. `cell` is the step of a line of one point.
    pub(super) fn new(values: &[f64], period: Option<f64>, cell: f64) -> Self {
        let reduced = |value: f64| period.map_or(value, |period| value.rem_euclid(period));
        let mut sorted: Vec<_> = values.iter().map(|&value| reduced(value)).zip(0..).collect();
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        sorted.dedup_by(|later, earlier| later.0 - earlier.0 < 1e-9);
        let is_closed = period.is_some_and(|period| cut_or_close(&mut sorted, period));
        let (marks, indices): (Vec<_>, Vec<_>) = sorted.into_iter().unzip();
        let last = marks.len() - 1;
        let steps: Vec<_> = marks.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let holes = find_holes(&steps);
        let step = |after: usize| hole_after(&holes, after).map_or(steps[after], |hole| hole.step);
        let end_steps = if last == 0 { [cell; 2] } else { [step(0), step(last - 1)] };
        Self { caps: [marks[0], marks[last]], marks, indices, period, holes, end_steps, is_closed }
    }

    /// Lets a line of latitudes that ends within about a step of a pole reach it.
    pub(super) fn reach_poles(&mut self) {
        /// `HEALPix`'s coarsest rings need the most.
        const STEPS: f64 = 1.2;
        for ((cap, step), pole) in self.caps.iter_mut().zip(self.end_steps).zip([-90.0_f64, 90.0]) {
            if (pole - *cap).abs() <= STEPS * step {
                *cap = f64::INFINITY.copysign(pole);
            }
        }
    }

    /// `None` if `value` is more than `reach` steps past an end or into a hole.
    pub(super) fn bracket(&self, value: f64, reach: f64) -> Option<Bracket> {
        let (low, high) =
            (self.caps[0] - reach * self.end_steps[0], self.caps[1] + reach * self.end_steps[1]);
        let start = if self.is_closed { self.marks[0] } else { low };
        let value = self.period.map_or(value, |period| start + (value - start).rem_euclid(period));
        if !(low..=high).contains(&value) {
            return None;
        }
        let above = self.marks.partition_point(|&mark| mark <= value);
        if above == 0 || above == self.marks.len() {
            return Some(Bracket::on(self.indices[above.saturating_sub(1)]));
        }
        if let Some(hole) = hole_after(&self.holes, above - 1) {
            let is_in_reach = |&edge: &usize| (value - self.marks[edge]).abs() <= reach * hole.step;
            return [above - 1, above]
                .into_iter()
                .find(is_in_reach)
                .map(|edge| Bracket::on(self.indices[edge]));
        }
        let fraction = (value - self.marks[above - 1]) / (self.marks[above] - self.marks[above - 1]);
        Some(Bracket { ends: [self.indices[above - 1], self.indices[above]], fraction })
    }
}

/// The steps that are far wider than those beside them. A line that is uneven elsewhere too has no holes.
fn find_holes(steps: &[f64]) -> Vec<Hole> {
    let (mut holes, mut others) = (Vec::new(), Vec::new());
    for (after, &width) in steps.iter().enumerate() {
        let beside = [after.checked_sub(1), Some(after + 1)].into_iter().filter_map(|at| steps.get(at?));
        match beside.copied().reduce(f64::max) {
            Some(step) if width > HOLE * step => holes.push(Hole { after, step }),
            _ => others.push(width),
        }
    }
    let is_even = others.windows(2).all(|pair| pair[0].max(pair[1]) <= HOLE * pair[0].min(pair[1]));
    if is_even && others.len() > holes.len() { holes } else { Vec::new() }
}

fn hole_after(holes: &[Hole], mark: usize) -> Option<&Hole> {
    holes.binary_search_by_key(&mark, |hole| hole.after).ok().map(|at| &holes[at])
}

/// Closes a circle that has no gap, or else starts it after its gap. Returns whether it is closed.
fn cut_or_close(sorted: &mut Vec<(f64, usize)>, period: f64) -> bool {
    let count = sorted.len();
    let gap_before = |at: usize| {
        if at == 0 { sorted[0].0 + period - sorted[count - 1].0 } else { sorted[at].0 - sorted[at - 1].0 }
    };
    let widest = (0..count).max_by(|&a, &b| gap_before(a).total_cmp(&gap_before(b))).unwrap_or(0);
    let is_closed = (0..count).any(|at| at != widest && gap_before(at) * WIDEST_STEP >= gap_before(widest));
    if is_closed {
        sorted.push((sorted[0].0 + period, sorted[0].1));
    } else {
        sorted[..widest].iter_mut().for_each(|(mark, _)| *mark += period);
        sorted.rotate_left(widest);
    }
    is_closed
}

/// Whether an evenly spaced row goes right round the earth.
pub(super) fn is_closed(row: &Row, period: f64) -> bool {
    row.len > 0 && period / row.step.abs() - (row.len - 1) as f64 <= WIDEST_STEP
}

/// As [`Ruler::bracket`], in an evenly spaced row.
pub(super) fn bracket_in_row(row: &Row, period: Option<f64>, value: f64, reach: f64) -> Option<Bracket> {
    let last = row.len.checked_sub(1)?;
    let mut steps = (value - row.first) / row.step;
    if let Some(period) = period {
        let circle = period / row.step.abs();
        steps = steps.rem_euclid(circle);
        if steps > last as f64 && is_closed(row, period) {
            return Some(Bracket {
                ends: [last, 0],
                fraction: (steps - last as f64) / (circle - last as f64),
            });
        } else if steps > last as f64 + reach {
            steps -= circle;
        }
    }
    (-reach..=last as f64 + reach).contains(&steps).then(|| {
        let steps = steps.clamp(0.0, last as f64);
        Bracket { ends: [steps as usize, last.min(steps as usize + 1)], fraction: steps.fract() }
    })
}
