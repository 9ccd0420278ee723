//! The keys and statistics of chosen fields.

use serde::Serialize;

use super::{WAVE_FIELDS, in_waves};
use crate::Result;
use crate::fetch::{Fetcher, FieldQuery};
use crate::index::FieldRef;
use crate::inventory::{Filter, HeaderKeys, header_keys};
use crate::parallel::Monitor;
use crate::read::{Listed, Reader};

/// What to read of each field.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Inspection<'a> {
    /// The header keys to give, in any case; all of them if the list is empty.
    pub keys: Option<&'a [String]>,
    /// Whether to decode the values.
    pub statistics: bool,
}

/// What an [`Inspection`] read of one field.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inspected {
    /// Those of the wanted keys that the field has, spelled as they were asked for.
    pub keys: Option<HeaderKeys>,
    /// Of its values in double precision.
    pub statistics: Option<Statistics>,
}

/// A summary of values. With none that is not missing, the last three are NaN.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Statistics {
    /// How many there are.
    pub points: usize,
    /// How many are missing.
    pub missing: usize,
    /// The mean of the rest, not weighted by area.
    pub mean: f64,
    /// The least.
    pub min: f64,
    /// The greatest.
    pub max: f64,
}

impl Statistics {
    fn of(values: &[f64]) -> Self {
        const LANES: usize = 8;
        let (mut sums, mut counts) = ([0.0; LANES], [0.0; LANES]);
        let (mut lows, mut highs) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
        let (blocks, rest) = values.as_chunks::<LANES>();
        let last = std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(f64::NAN));
        // Separate sums for each lane, and comparisons in place of `min` and `max`, let the compiler vectorise this.
        let mut add = |block: &[f64; LANES]| {
            for (lane, &value) in block.iter().enumerate() {
                sums[lane] += if value.is_nan() { 0.0 } else { value };
                counts[lane] += if value.is_nan() { 0.0 } else { 1.0 };
                lows[lane] = if value < lows[lane] { value } else { lows[lane] };
                highs[lane] = if value > highs[lane] { value } else { highs[lane] };
            }
        };
        blocks.iter().for_each(&mut add);
        add(&last);
        let count: f64 = counts.iter().sum();
        let extreme = |lanes: [f64; LANES], pick| {
            lanes.into_iter().reduce(pick).filter(|_| count > 0.0).unwrap_or(f64::NAN)
        };
        Self {
            points: values.len(),
            missing: values.len() - count as usize,
            mean: sums.iter().sum::<f64>() / count,
            min: extreme(lows, f64::min as fn(f64, f64) -> f64),
            max: extreme(highs, f64::max),
        }
    }
}

impl Inspection<'_> {
    /// Gives `emit` what was read of each field that passes a filter, with the field's `note`, in file order.
    pub(crate) fn run<N: Send>(
        &self,
        reader: &Reader,
        filter: &Filter,
        monitor: &dyn Monitor,
        note: impl Fn(&Listed<'_>) -> N,
        mut emit: impl FnMut(N, Inspected) -> Result<()>,
    ) -> Result<()> {
        if self.keys.is_none() && !self.statistics {
            return reader.list(filter, &mut |listed| emit(note(&listed), Inspected::default()));
        }
        let work = |field: &FieldRef, fetcher: &mut Fetcher, values: &mut Vec<f64>| {
            let keys = self.keys.map(|names| {
                fetcher.with_headers(reader.index(), field, false, |headers, _| {
                    Ok(chosen(header_keys(headers)?, names))
                })
            });
            let statistics = self.statistics.then(|| statistics(reader, field, fetcher, values));
            Ok(Inspected { keys: keys.transpose()?, statistics: statistics.transpose()? })
        };
        in_waves(reader, filter, (monitor, "Reading"), note, work, emit)
    }
}

fn chosen(all: HeaderKeys, names: &[String]) -> HeaderKeys {
    if names.is_empty() {
        return all;
    }
    // A few keys differ only in case, such as `Dx` and `dx`.
    let find = |name: &String| {
        all.get(name).or_else(|| Some(all.iter().find(|(own, _)| own.eq_ignore_ascii_case(name))?.1))
    };
    names.iter().filter_map(|name| Some((name.clone(), find(name)?.clone()))).collect()
}

fn statistics(
    reader: &Reader,
    field: &FieldRef,
    fetcher: &mut Fetcher,
    values: &mut Vec<f64>,
) -> Result<Statistics> {
    let index = reader.index();
    let catalogue = &index.snapshot().catalogue;
    let slot = &catalogue.slots[field.row.slot as usize];
    let grid = &reader.dataset().grids()[&slot.grid];
    crate::decode::make_room(values, grid.values())?;
    let masks = reader.dataset().view().mask_sentinels != Some(false);
    let sentinels = if masks { &catalogue.quantities[slot.quantity as usize].sentinels[..] } else { &[] };
    let query = FieldQuery { sentinels, fields_at_once: WAVE_FIELDS, ..FieldQuery::default() };
    fetcher.decode(index, field, &query, values)?;
    Ok(Statistics::of(values))
}
