//! Finding the field at each position of a variable, and the position of each field.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::Reader;
use super::pick::{Pick, flat_positions};
use crate::dataset::{Rank, Variable, duration, round, unravel};
use crate::index::{FieldRef, Index, Row, step_and_span};
use crate::{Error, Result};

/// A row, and the part that it is in.
pub type PartRow = (usize, Row);

/// Hears of a position, and of every copy of the field there.
type VisitPlaced<'a> = dyn FnMut(&[usize], &[PartRow]) -> Result<()> + 'a;

/// For one dimension, the first place in a pick of each index that it has.
fn first_places(pick: &Pick) -> HashMap<usize, usize> {
    (0..pick.count()).rev().map(|place| (pick.at(place), place)).collect()
}

impl Reader {
    /// The field, if any, at each combination of `leading`, which picks along the dimensions before the grid's.
    pub fn locate(&self, variable: &Variable, leading: &[Pick]) -> Result<Vec<Option<FieldRef>>> {
        let (time_picks, label_picks) = leading.split_at(variable.time_rank());
        let (none, mut time_picks) = (Pick::range(0..1), time_picks.iter());
        let [times, steps] = [&variable.time.times, &variable.time.steps]
            .map(|axis| axis.as_ref().and_then(|_| time_picks.next()).unwrap_or(&none));
        let (Some(first), Some(last)) = (times.indices().min(), times.indices().max()) else {
            return Ok(Vec::new());
        };
        let reference_times = variable.reference_times(first..=last);
        let (time_places, step_places) = (first_places(times), first_places(steps));

        let label_count: usize = label_picks.iter().map(Pick::count).product();
        let mut fields = vec![None; times.count() * steps.count() * label_count];
        let mut best: Vec<Option<(Rank, PartRow)>> = vec![None; times.count() * steps.count()];
        for (label_place, labels) in flat_positions(label_picks, false, &variable.label_lengths).enumerate() {
            best.fill(None);
            for member in variable.members_at(labels) {
                self.index.visit(member.slot, &reference_times, &mut |part, row| {
                    let Some(([time, step], rank)) = variable.place(member, row) else { return };
                    if let (Some(time), Some(step)) = (time_places.get(&time), step_places.get(&step)) {
                        let best = &mut best[time * steps.count() + step];
                        let wins = |(known, copy): &(Rank, PartRow)| {
                            rank < *known || (rank == *known && self.gives_way(copy, (part, row.file)))
                        };
                        if best.as_ref().is_none_or(wins) {
                            *best = Some((rank, (part, row.clone())));
                        }
                    }
                })?;
            }
            let cells = times.indices().flat_map(|time| steps.indices().map(move |step| (time, step)));
            for (place, (time, step)) in cells.enumerate() {
                if let Some((_, (part, row))) = &best[time_places[&time] * steps.count() + step_places[&step]]
                {
                    fields[place * label_count + label_place] = Some(self.index.field(*part, row.clone())?);
                }
            }
        }
        Ok(fields)
    }

    /// Whether to read a later file's copy of a field, since that may be the earlier file under a new name.
    fn gives_way(&self, (part, row): &PartRow, later_file: (usize, u32)) -> bool {
        let has_gone = |field: FieldRef| self.index.has_lost(&field.file);
        (*part, row.file) != later_file && self.index.field(*part, row.clone()).is_ok_and(has_gone)
    }

    /// Visits each position of a variable that has a field, with every copy of it, the one to read first.
    ///
    /// Positions are along the dimensions before the grid's, and come by label first and then by time.
    pub fn visit_placed(&self, variable: &Variable, visit: &mut VisitPlaced<'_>) -> Result<()> {
        let (mut found, mut copies, mut position) = (Vec::new(), Vec::new(), Vec::new());
        for members in variable.members.chunk_by(|a, b| a.labels == b.labels) {
            found.clear();
            for member in members {
                self.index.visit(member.slot, &(i64::MIN..=i64::MAX), &mut |part, row| {
                    found.extend(
                        variable.place(member, row).map(|(cell, rank)| (cell, rank, part, row.clone())),
                    );
                })?;
            }
            found.sort_by_key(|(cell, rank, ..)| (*cell, *rank));
            let labels = unravel(members[0].labels, &variable.label_lengths);
            for rivals in found.chunk_by(|a, b| a.0 == b.0) {
                let ([time, step], best, ..) = rivals[0];
                position.clear();
                position.extend(variable.time.times.as_ref().map(|_| time));
                position.extend(variable.time.steps.as_ref().map(|_| step));
                position.extend(&labels);
                copies.clear();
                copies.extend(
                    rivals
                        .iter()
                        .take_while(|rival| rival.1 == best)
                        .map(|(.., part, row)| (*part, row.clone())),
                );
                for later in 1..copies.len() {
                    if self.gives_way(&copies[0], (copies[later].0, copies[later].1.file)) {
                        copies.swap(0, later);
                    }
                }
                visit(&position, &copies)?;
            }
        }
        Ok(())
    }
}

/// Refuses a rounding that would give two fields one place, among those near a range of reference times.
pub(crate) fn check_rounding(index: &Index, rounding: i64, near: &RangeInclusive<i64>) -> Result<()> {
    let near = near.start().saturating_sub(rounding)..=near.end().saturating_add(rounding);
    let pairs =
        index.snapshot().summary.times.windows(2).filter(|pair| rounding > 1 && near.contains(&pair[0]));
    let mut merged = pairs.filter(|pair| round(pair[0], rounding) == round(pair[1], rounding));
    let Some(first) = merged.next() else { return Ok(()) };
    let times = first[0]..=merged.next_back().unwrap_or(first)[1];
    for slot in 0..index.snapshot().catalogue.slots.len() as u32 {
        let (mut seen, mut conflict) = (HashMap::<_, PartRow>::default(), None);
        index.visit(slot, &times, &mut |part, row| {
            let key = (row.timing.reference.map(|time| round(time, rounding)), step_and_span(&row.timing));
            let known = seen.entry(key).or_insert_with(|| (part, row.clone()));
            if known.1.timing.reference != row.timing.reference {
                conflict.get_or_insert_with(|| [known.clone(), (part, row.clone())]);
            }
        })?;
        if let Some([(part, row), (other_part, other_row)]) = conflict {
            let (one, other) = (index.field(part, row)?, index.field(other_part, other_row)?);
            let cause = format!(
                "round_time={} would merge this field with the one in {}, offset {}; choose a shorter round_time",
                duration(rounding),
                index.location_of(&other.file),
                other.row.extent.message_offset(),
            );
            return Err(Error::usage(cause)
                .in_file(index.location_of(&one.file))
                .at(one.row.extent.message_offset()));
        }
    }
    Ok(())
}
