//! How a field's statistics change its parameter: the accumulation of a rate is no rate, and a variance is squared.

use super::{Parameter, STATISTIC};
use crate::product::{Keys, Series};
use crate::tables::concept::Concept;
use crate::tables::{statistic, units};

const COMPARISON: &str = "typeOfRelationToReferenceDataset";

/// One step from a parameter's values to a field's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change {
    /// A mean, an extreme or the like, which is still the same quantity.
    Typical,
    /// An accumulation over time.
    Integral,
    /// An accumulation that the table's row is meant for, so that its units should include it already.
    TabulatedIntegral,
    /// Another quantity in the same units, such as a difference or a standard deviation.
    SameUnits,
    Square,
    Dimensionless,
    UnknownUnits,
}

impl Change {
    /// For a code of table 4.10.
    fn of_statistic(process: i64) -> Self {
        match (process, statistic::words(process).1) {
            (1, _) => Self::Integral,
            (9 | 10, _) => Self::Dimensionless,
            (12 | 100 | 102, _) => Self::UnknownUnits,
            (255, _) | (_, "mean" | "maximum" | "minimum" | "median" | "mode") => Self::Typical,
            (_, "variance") => Self::Square,
            _ => Self::SameUnits,
        }
    }

    /// For a code of table 4.101, which compares a forecast with a climate.
    fn of_comparison(relation: i64) -> Self {
        match relation {
            0 => Self::SameUnits,
            3 => Self::Typical,
            1 | 20 | 21 | 23 => Self::Dimensionless,
            _ => Self::UnknownUnits,
        }
    }
}

/// The changes between a table's row and a field, innermost first.
#[derive(Clone, Debug, Default)]
pub(super) struct Measure(Vec<Change>);

impl Measure {
    /// For a row that describes the parameter under no statistic.
    pub(super) fn of_bare_parameter(keys: &Keys) -> Self {
        let mut changes: Vec<_> = keys.all(STATISTIC).map(Change::of_statistic).collect();
        changes.reverse();
        // A sum over an area is no integral over time.
        let over_area = keys.get("statisticalProcess").map(Change::of_statistic);
        changes.extend(
            over_area.map(|change| if change == Change::Integral { Change::SameUnits } else { change }),
        );
        // Of the scores in table 4.120, only errors and the continuous ranked probability score have units.
        let score = keys.get("verificationScore");
        changes.extend(score.map(|score| if score <= 3 { Change::SameUnits } else { Change::UnknownUnits }));
        changes.extend(keys.get(COMPARISON).map(Change::of_comparison));
        Self(changes)
    }

    /// For a parameter that `concept` names, whose row may be that of one statistic already.
    pub(super) fn new(series: &Series, keys: &Keys, parameter: &Parameter, concept: Option<Concept>) -> Self {
        let Self(mut changes) = Self::of_bare_parameter(keys);
        if parameter.implied.mention(COMPARISON) {
            changes.pop();
        }
        let is_tabulated = parameter.implies(series, keys, STATISTIC)
            || ["stepType", "timeRangeIndicator"].iter().any(|key| parameter.implied.mention(key));
        // ECMWF's own tables give the units of what it accumulates, whether or not they say so.
        let is_ecmwfs = concept.is_some_and(|concept| concept.is_ecmwfs());
        if let Some(innermost) = changes.first_mut().filter(|_| keys.get(STATISTIC).is_some()) {
            *innermost = match *innermost {
                Change::Integral if is_tabulated || is_ecmwfs => Change::TabulatedIntegral,
                _ if is_tabulated => Change::Typical,
                change => change,
            };
        }
        Self(changes)
    }

    /// The field's units, given the parameter's in CF's spelling.
    pub(super) fn units(&self, units: Option<&str>) -> Option<String> {
        self.0.iter().fold(units.map(String::from), |units, change| match change {
            Change::Typical | Change::SameUnits => units,
            Change::Integral => units.map(|units| units::integrated(&units).unwrap_or(units)),
            // Some of ecCodes' rows for accumulations have kept the units of the flux.
            Change::TabulatedIntegral => units
                .map(|units| units::integrated(&units).filter(|_| units::is_flux(&units)).unwrap_or(units)),
            Change::Square => units::squared(&units?),
            Change::Dimensionless => Some("1".into()),
            Change::UnknownUnits => None,
        })
    }

    /// Whether the field is still the quantity that the parameter's standard name stands for.
    pub(super) fn keeps_quantity(&self, standard_name: &str) -> bool {
        let is_amount = standard_name.ends_with("_amount") || standard_name.starts_with("integral_wrt_time");
        self.0.iter().all(|change| match change {
            Change::Typical => true,
            Change::Integral | Change::TabulatedIntegral => is_amount,
            _ => false,
        })
    }
}
