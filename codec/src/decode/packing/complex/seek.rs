//! Seek points: the start of a group, and the state of the differences there.

use std::ops::Range;

use super::batch::{Batch, Position};
use super::differences::State;
use super::walk::{Groups, Walk};
use crate::decode::seek::Table;
use crate::decode::sink::Job;
use crate::{Error, Result};

/// Rows of value, group, bit, last value and last difference, the last two in zigzag form.
pub(super) type Points<'a> = Table<'a, 5>;

/// The bytes of budget for each place that is considered, of which the most even are kept.
const BYTES_PER_CANDIDATE: usize = 3;
/// Stands for the number of values before a seek point, which only needs to be past the first ones.
const SEEDED: usize = 3;

fn row(position: Position, state: State) -> [usize; 5] {
    let zigzag = |sum: u32| (sum << 1 ^ (sum as i32 >> 31) as u32) as usize;
    [position.value, position.group, position.bit, zigzag(state.sums[0]), zigzag(state.sums[1])]
}

fn place([value, group, bit, last, slope]: [usize; 5]) -> (Position, State) {
    let sum = |zigzag: usize| (zigzag as u32 >> 1) ^ (zigzag as u32 & 1).wrapping_neg();
    (Position { value, group, bit }, State { sums: [sum(last), sum(slope), 0], present: SEEDED })
}

/// The groups from one seek point to another.
pub(super) struct Stretch {
    pub(super) start: Position,
    pub(super) state: State,
    pub(super) end_group: usize,
    pub(super) end_bit: usize,
    /// The indices of the job's wanted ranges that lie in it.
    pub(super) wanted: Range<usize>,
}

/// The shortest stretches that hold the wanted values: one for the whole field, with no seek points.
pub(super) fn stretches(job: &Job<'_>, groups: usize, first_bit: usize) -> Result<Vec<Stretch>> {
    let points = Points::open(job.seek_points);
    let field_start = (Position { value: 0, group: 0, bit: first_bit }, State::default());
    let field_end = Position { value: job.count, group: groups, bit: 8 * job.length() };
    let (mut stretches, mut reach) = (Vec::<Stretch>::new(), Position::default());
    for (index, wanted) in job.wanted.iter().enumerate() {
        let continues = wanted.start < reach.value;
        if wanted.end > reach.value {
            // The last value is read with all the groups that follow it, even empty ones.
            let next = points.at_or_after(wanted.end).filter(|row| row[0] < job.count);
            reach = next.map_or(field_end, |row| place(row).0);
        }
        if !continues {
            let (start, state) = points.at_or_before(wanted.start).map_or(field_start, place);
            stretches.push(Stretch { start, state, end_group: 0, end_bit: 0, wanted: index..index });
        }
        if let Some(last) = stretches.last_mut() {
            (last.end_group, last.end_bit, last.wanted.end) = (reach.group, reach.bit, index + 1);
            if last.start.group > reach.group || reach.group > groups || last.start.bit > reach.bit {
                return Err(Error::damaged("the seek points do not fit the field"));
            }
        }
    }
    Ok(stretches)
}

/// Seek points in at most `budget` bytes, evenly spaced in the data.
pub(super) fn points(
    groups: &Groups<'_>,
    job: &Job<'_>,
    budget: usize,
    table_bits: usize,
) -> Result<Vec<u8>> {
    let step = groups.count.div_ceil((budget / BYTES_PER_CANDIDATE).max(1));
    let (mut walk, mut rows) = (Walk::new(groups, job, None), Vec::new());
    let (mut position, mut state) = (groups.start(), State::default());
    while position.group < groups.count {
        (position, state) = walk.skip(position, state, groups.count.min(position.group + step))?;
        if state.present >= groups.differencing.order {
            rows.push(row(position, state));
        }
    }
    Ok(Points::pack_within(&rows, budget, |[_, group, bit, ..]| group * table_bits + bit - groups.first_bit))
}

/// A seek point shortly before each of `starts`, which rise.
///
/// Differencing is linear, so the pool sums pieces from zero and their states are chained afterwards.
pub(super) fn split_points(groups: &Groups<'_>, job: &Job<'_>, starts: &[usize]) -> Result<Vec<u8>> {
    let last = starts.last().copied().unwrap_or(0);
    // Cuts between the starts as well, so that every thread has a piece to sum.
    let mut cuts: Vec<usize> = (1..starts.len()).map(|piece| piece * last / starts.len()).collect();
    cuts.extend(starts);
    cuts.sort_unstable();

    let (mut batch, mut position, mut bounds) = (Batch::new(), groups.start(), vec![groups.start()]);
    let mut cuts = cuts.into_iter().peekable();
    while position.group < groups.count && cuts.peek().is_some() {
        let end = batch.read(groups, job, position, groups.count)?;
        if std::iter::from_fn(|| cuts.next_if(|&cut| cut < end.value)).count() > 0 && position.group > 0 {
            bounds.push(position);
        }
        position = end;
    }

    let pieces = crate::threads::map(bounds.windows(2), |piece| {
        let unseen = if piece[0].group == 0 { 0 } else { SEEDED };
        let state = State { present: unseen, ..State::default() };
        let (_, state) = Walk::new(groups, job, None).skip(piece[0], state, piece[1].group)?;
        Ok(State { present: state.present - unseen, ..state })
    })?;
    let (mut state, mut rows) = (State::default(), Vec::new());
    for (piece, &end) in pieces.into_iter().zip(&bounds[1..]) {
        state = state.then(piece);
        if state.present < groups.differencing.order {
            // The first values lie further on, where they were not expected.
            return Ok(Vec::new());
        }
        rows.push(row(end, state));
    }
    Ok(Points::pack(&rows))
}
