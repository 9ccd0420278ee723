//! Finding the field at each position of a variable, and the position of each field.
//!
//! Several fields may fit one place. [`Reader::choose`] alone decides which is read.

mod integers;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::Reader;
use crate::dataset::{Rank, Variable, duration, round, unravel};
use crate::decode::{Pick, flat_positions};
use crate::index::{FieldRef, Index, Row, step_and_span};
use crate::{Error, Result};

/// A selection of scattered times is looked up as at most this many ranges, each of which costs a search.
const MAX_TIME_RANGES: usize = 64;

/// A row, and the part that it is in.
pub(crate) type PartRow = (usize, Row);

/// Positions along the time and step dimensions; 0 where there is no such dimension.
type Cell = [usize; 2];

/// Hears of a position, and of every copy of the field there.
type VisitPlaced<'a> = dyn FnMut(&[usize], &[PartRow]) -> Result<()> + 'a;

/// A field that fits a cell.
struct Candidate {
    cell: Cell,
    rank: Rank,
    /// Whether it is not the variable's own, but the other component of its vector.
    is_partner: bool,
    field: PartRow,
}

/// The rank of the field that wins a cell, of candidates that are sorted by rank.
///
/// That is the best, except that both components of a vector take the best run that has them both. If no run
/// has both, only the component in the best run is given.
fn winning_rank(candidates: &[Candidate]) -> Rank {
    let is_whole_vector = |own: &&Candidate| {
        let timing = own.field.1.timing;
        !own.is_partner && candidates.iter().any(|other| other.is_partner && other.field.1.timing == timing)
    };
    let has_partners = candidates.iter().any(|candidate| candidate.is_partner);
    let whole = if has_partners { candidates.iter().find(is_whole_vector) } else { None };
    whole.unwrap_or(&candidates[0]).rank
}

/// Ranges that cover some positions, and leave out the widest gaps between them.
fn covering_ranges(mut positions: Vec<usize>) -> Vec<RangeInclusive<usize>> {
    positions.sort_unstable();
    let mut gaps: Vec<_> =
        positions.windows(2).map(|pair| pair[1] - pair[0]).filter(|&gap| gap > 1).collect();
    gaps.sort_unstable();
    let bridged = gaps.len().checked_sub(MAX_TIME_RANGES).map_or(1, |at| gaps[at]);
    positions.chunk_by(|a, b| b - a <= bridged).map(|run| run[0]..=run[run.len() - 1]).collect()
}

/// For one dimension, the first place in a pick of each index that it has.
fn first_places(pick: &Pick) -> HashMap<usize, usize> {
    (0..pick.count()).rev().map(|place| (pick.at(place), place)).collect()
}

impl Reader {
    /// The field, if any, at each combination of `leading`, which picks along the dimensions before the grid's.
    pub(crate) fn locate(&self, variable: &Variable, leading: &[Pick]) -> Result<Vec<Option<FieldRef>>> {
        self.map_chosen(variable, leading, |(part, row)| self.index.field(*part, row.clone()))
    }

    /// As [`Self::locate`], with what `map` makes of each field's row.
    fn map_chosen<T: Clone>(
        &self,
        variable: &Variable,
        leading: &[Pick],
        map: impl Fn(&PartRow) -> Result<T>,
    ) -> Result<Vec<Option<T>>> {
        let (time_picks, label_picks) = leading.split_at(variable.time_rank());
        let (none, mut time_picks) = (Pick::range(0..1), time_picks.iter());
        let [times, steps] = [&variable.time.times, &variable.time.steps]
            .map(|axis| axis.as_ref().and_then(|_| time_picks.next()).unwrap_or(&none));
        let reference_times = variable.reference_times(&covering_ranges(times.indices().collect()));
        let (time_places, step_places) = (first_places(times), first_places(steps));
        let place_of =
            |[time, step]: Cell| Some(time_places.get(&time)? * steps.count() + step_places.get(&step)?);

        let label_count: usize = label_picks.iter().map(Pick::count).product();
        let mut fields = vec![None; times.count() * steps.count() * label_count];
        for (label_place, labels) in flat_positions(label_picks, false, &variable.label_lengths).enumerate() {
            self.choose(
                variable,
                labels,
                &reference_times,
                |cell| place_of(cell).is_some(),
                |cell, copies| {
                    if let Some(place) = place_of(cell) {
                        fields[place * label_count + label_place] = Some(map(&copies[0])?);
                    }
                    Ok(())
                },
            )?;
        }
        // A pick may repeat an index, and only its first place has been filled.
        let cells = times.indices().flat_map(|time| steps.indices().map(move |step| [time, step]));
        for (place, first) in cells.filter_map(place_of).enumerate().filter(|(place, first)| place != first) {
            let (earlier, later) = fields.split_at_mut(place * label_count);
            later[..label_count].clone_from_slice(&earlier[first * label_count..][..label_count]);
        }
        Ok(fields)
    }

    /// Visits each position of a variable that has a field, with every copy of it, the one to read first.
    ///
    /// Positions are along the dimensions before the grid's, and come by label first and then by time.
    pub(crate) fn visit_placed(&self, variable: &Variable, visit: &mut VisitPlaced<'_>) -> Result<()> {
        let mut position = Vec::new();
        for slots in variable.slots.chunk_by(|a, b| a.labels == b.labels) {
            let labels = unravel(slots[0].labels, &variable.label_lengths);
            self.choose(
                variable,
                slots[0].labels,
                &[i64::MIN..=i64::MAX],
                |_| true,
                |[time, step], copies| {
                    position.clear();
                    position.extend(variable.time.times.as_ref().map(|_| time));
                    position.extend(variable.time.steps.as_ref().map(|_| step));
                    position.extend(&labels);
                    visit(&position, copies)
                },
            )?;
        }
        Ok(())
    }

    /// At one position along the label dimensions, visits each wanted cell with the copies of the field that wins it.
    fn choose(
        &self,
        variable: &Variable,
        labels: usize,
        reference_times: &[RangeInclusive<i64>],
        is_wanted: impl Fn(Cell) -> bool,
        mut visit: impl FnMut(Cell, &[PartRow]) -> Result<()>,
    ) -> Result<()> {
        let own = variable.own_slots_at(labels).iter().map(|slot| (slot, false));
        let partners = variable.partners_at(labels).iter().map(|slot| (slot, true));
        let mut candidates = Vec::new();
        for (slot, is_partner) in own.chain(partners) {
            for times in reference_times {
                self.index.visit(slot.slot, times, &mut |part, row| {
                    let placed = if is_partner {
                        variable.place_partner(slot, row)
                    } else {
                        variable.place(slot, row)
                    };
                    if let Some((cell, rank)) = placed.filter(|(cell, _)| is_wanted(*cell)) {
                        candidates.push(Candidate { cell, rank, is_partner, field: (part, row.clone()) });
                    }
                })?;
            }
        }
        // Stable, so that copies stay in the order in which they were indexed.
        candidates.sort_by_key(|candidate| (candidate.cell, candidate.rank));
        let mut copies = Vec::new();
        for rivals in candidates.chunk_by(|a, b| a.cell == b.cell) {
            let rank = winning_rank(rivals);
            let winners = rivals.iter().filter(|rival| rival.rank == rank && !rival.is_partner);
            copies.clear();
            copies.extend(winners.map(|winner| winner.field.clone()));
            for later in 1..copies.len() {
                if self.gives_way(&copies[0], &copies[later]) {
                    copies.swap(0, later);
                }
            }
            if !copies.is_empty() {
                visit(rivals[0].cell, &copies)?;
            }
        }
        Ok(())
    }

    /// Whether to read a later file's copy of a field, since that may be the earlier file under a new name.
    fn gives_way(&self, (part, row): &PartRow, (later_part, later_row): &PartRow) -> bool {
        let has_gone = |field: FieldRef| self.index.has_lost(&field.file);
        (part, row.file) != (later_part, later_row.file)
            && self.index.field(*part, row.clone()).is_ok_and(has_gone)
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
    // Final and preliminary data have a slot each, and share their places.
    let mut rivals = BTreeMap::<_, Vec<u32>>::new();
    for (number, slot) in (0..).zip(&index.snapshot().catalogue.slots) {
        rivals.entry((slot.quantity, slot.grid, format!("{:?}", slot.labels))).or_default().push(number);
    }
    for slots in rivals.values() {
        let (mut seen, mut conflict) = (HashMap::<_, PartRow>::default(), None);
        let mut note = |part, row: &Row| {
            let key = (row.timing.reference.map(|time| round(time, rounding)), step_and_span(&row.timing));
            let known = seen.entry(key).or_insert_with(|| (part, row.clone()));
            if known.1.timing.reference != row.timing.reference {
                conflict.get_or_insert_with(|| [known.clone(), (part, row.clone())]);
            }
        };
        slots.iter().try_for_each(|&slot| index.visit(slot, &times, &mut note))?;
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

#[cfg(test)]
mod tests {
    use super::{MAX_TIME_RANGES, covering_ranges};

    #[test]
    fn neighbours_and_repeats_make_one_range() {
        assert_eq!(covering_ranges(vec![900, 0, 2, 1, 1]), [0..=2, 900..=900]);
        assert!(covering_ranges(Vec::new()).is_empty());
    }

    #[test]
    fn many_scattered_times_keep_their_widest_gaps() {
        let positions: Vec<_> = (0..1000).map(|at| at * at).collect();
        let ranges = covering_ranges(positions.clone());
        assert_eq!(ranges.len(), MAX_TIME_RANGES);
        assert_eq!(ranges.last(), Some(&(998_001..=998_001)));
        assert!(positions.iter().all(|position| ranges.iter().any(|range| range.contains(position))));
    }
}
