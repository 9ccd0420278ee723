//! A collection at a glance, as `gribzarr info` and an `Index`'s repr give it.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::{count, date};
use crate::Result;
use crate::dataset::{Array, Content, Dataset, OVERLAP_ATTRIBUTE, Variable, duration};
use crate::index::{Problem, Snapshot};
use crate::options::TimeAxis;
use crate::read::Reader;

/// Counting each variable's fields reads every row, so an overview does it only up to this many.
const COUNTED_FIELDS: u64 = 1 << 18;
const LISTED_LABELS: usize = 8;
const LISTED_PROBLEMS: usize = 10;
const LISTED_GRIDS: usize = 20;

/// A collection's counts, variables, axes, grids and problems.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Overview {
    /// The index's location; `None` if it is in memory.
    pub index: Option<String>,
    /// The files that hold GRIB.
    pub files: u64,
    /// The files that do not.
    pub passed_over: u64,
    /// The GRIB fields, repeats included.
    pub fields: u64,
    /// The data variables.
    pub variables: Vec<VariableOverview>,
    /// The dimensions that are not a grid's.
    pub axes: Vec<AxisOverview>,
    /// The grids.
    pub grids: Vec<GridOverview>,
    /// What was skipped or is in doubt.
    pub problems: Vec<Problem>,
    /// Advice on options.
    pub notes: Vec<String>,
}

/// One data variable.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct VariableOverview {
    /// Its name in the dataset.
    pub name: String,
    /// What it is.
    pub long_name: String,
    /// Its units.
    pub units: String,
    /// The names of its dimensions.
    pub dimensions: Vec<String>,
    /// Their lengths.
    pub shape: Vec<usize>,
    /// The places that have a field; `None` in an index too large to count at a glance.
    pub fields: Option<u64>,
    /// The places that have none, and read as NaN.
    pub missing: Option<u64>,
    /// Whether the windows of successive steps overlap.
    pub windows_overlap: bool,
}

/// One dimension.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct AxisOverview {
    /// Its name in the dataset.
    pub name: String,
    /// Its length.
    pub length: usize,
    /// Its labels or, of a long axis, the first and last few.
    pub labels: String,
}

/// One grid.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct GridOverview {
    /// The names of its dimensions in the dataset.
    pub dimensions: Vec<String>,
    /// Its kind and size.
    pub summary: String,
}

fn text<'a>(array: &'a Array, attribute: &str) -> &'a str {
    array.attributes.get(attribute).and_then(|value| value.as_str()).unwrap_or_default()
}

impl VariableOverview {
    fn of(reader: &Reader, array: &Array, variable: &Variable) -> Result<Self> {
        let mut fields = (reader.index().snapshot().fields() <= COUNTED_FIELDS).then_some(0);
        if let Some(fields) = &mut fields {
            reader.visit_placed(variable, &mut |_, _| {
                *fields += 1;
                Ok(())
            })?;
        }
        let places = array.shape[..variable.leading_rank()].iter().product::<usize>() as u64;
        Ok(Self {
            name: array.name.clone(),
            long_name: text(array, "long_name").into(),
            units: text(array, "units").into(),
            dimensions: array.dimensions.clone(),
            shape: array.shape.clone(),
            fields,
            missing: fields.map(|fields| places - fields),
            windows_overlap: array.attributes.contains_key(OVERLAP_ATTRIBUTE),
        })
    }
}

impl AxisOverview {
    fn of(dataset: &Dataset, array: &Array) -> Option<Self> {
        let length = *array.shape.first().filter(|_| array.dimensions == [array.name.as_str()])?;
        let side = |word: &str| match &dataset.array(&format!("{}_{word}", array.name))?.content {
            Content::Reals(sides) => Some(sides),
            _ => None,
        };
        let sides = side("top").zip(side("bottom")).or_else(|| side("lower").zip(side("upper")));
        let label = |at: usize| match &array.content {
            Content::Integers(labels) if array.attributes.contains_key("calendar") => Some(date(labels[at])),
            Content::Integers(labels) if text(array, "units") == "seconds" => Some(duration(labels[at])),
            Content::Integers(labels) => Some(labels[at].to_string()),
            Content::Reals(labels) => Some(match sides {
                Some((first, second)) => format!("{} ({}-{})", labels[at], first[at], second[at]),
                None => labels[at].to_string(),
            }),
            _ => None,
        };
        let most = if array.attributes.contains_key("calendar") { 4 } else { LISTED_LABELS };
        let labels: Vec<_> = if length <= most {
            (0..length).map(label).collect::<Option<_>>()?
        } else {
            let (first, last) = ((0..most / 2).map(label), (length - most / 4..length).map(label));
            first.chain([Some("...".into())]).chain(last).collect::<Option<_>>()?
        };
        Some(Self { name: array.name.clone(), length, labels: labels.join(" ") })
    }
}

/// Whether `time` by `step` is mostly empty, and one axis of valid times would be much fuller.
fn suits_valid_time(snapshot: &Snapshot) -> bool {
    let summary = &snapshot.summary;
    let mut steps: Vec<_> = summary.schedules.iter().flatten().map(|stamp| stamp.timing.step).collect();
    steps.sort_unstable();
    steps.dedup();
    let is_monthly = summary.schedules.iter().flatten().any(|stamp| stamp.timing.lead_month.is_some());
    let per_series = snapshot.fields() as f64 / summary.holdings.iter().flatten().count() as f64;
    let places = summary.times.len() as f64 * steps.len() as f64;
    // That view shows one field at each valid time, so it suits only series that have no more.
    let valid_times = summary.valid_times.len() as f64;
    !is_monthly && places >= 2.0 * valid_times && per_series <= valid_times
}

impl Overview {
    /// Sums up a collection. It reads no GRIB.
    pub(crate) fn of(reader: &Reader) -> Result<Self> {
        let (snapshot, dataset) = (reader.index().snapshot(), reader.dataset());
        let variables =
            dataset.variables().map(|(array, variable)| VariableOverview::of(reader, array, variable));
        let mut variables: Vec<_> = variables.collect::<Result<_>>()?;
        variables.sort_by(|a, b| a.name.cmp(&b.name));
        let mut grids = BTreeMap::new();
        for (array, variable) in dataset.variables() {
            grids.entry(variable.grid).or_insert_with(|| GridOverview {
                dimensions: array.dimensions[variable.leading_rank()..].to_vec(),
                summary: dataset.grids()[&variable.grid].summary(),
            });
        }
        let passed_over = snapshot.total(|part| part.passed_over);
        Ok(Self {
            index: reader.index().base().map(str::to_owned),
            files: snapshot.grib_files(),
            passed_over,
            fields: snapshot.fields(),
            variables,
            axes: dataset.arrays().iter().filter_map(|array| AxisOverview::of(dataset, array)).collect(),
            grids: grids.into_values().collect(),
            problems: reader.index().problems()?,
            notes: Self::notes(reader),
        })
    }

    /// Advice on options that would suit the collection better.
    pub(crate) fn notes(reader: &Reader) -> Vec<String> {
        let is_by_step = reader.dataset().view().time_axis != Some(TimeAxis::Valid);
        let note = "most places on time and step are empty; --time-axis valid (time_axis=\"valid\") gives one dense axis";
        (is_by_step && suits_valid_time(reader.index().snapshot())).then(|| note.into()).into_iter().collect()
    }

    fn write_variables(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        self.variables
            .iter()
            .for_each(|variable| groups.entry(&variable.dimensions).or_default().push(variable));
        for (dimensions, variables) in groups {
            writeln!(f, "\nVariables on ({})", dimensions.join(", "))?;
            let width = variables.iter().map(|variable| variable.name.len()).max().unwrap_or(0);
            for variable in variables {
                write!(f, "  {:width$}  {} [{}]", variable.name, variable.long_name, variable.units)?;
                if let (Some(fields), Some(missing @ 1..)) = (variable.fields, variable.missing) {
                    write!(f, "; {missing} of {} fields missing", fields + missing)?;
                }
                writeln!(f, "{}", if variable.windows_overlap { "; its windows overlap" } else { "" })?;
            }
        }
        Ok(())
    }
}

/// Writes the first few items, and counts the rest.
fn write_some<T>(
    f: &mut fmt::Formatter<'_>,
    items: &[T],
    most: usize,
    line: impl Fn(&T) -> String,
) -> fmt::Result {
    items.iter().take(most).try_for_each(|item| writeln!(f, "  {}", line(item)))?;
    if items.len() > most {
        writeln!(f, "  and {} more, which --json lists", items.len() - most)
    } else {
        Ok(())
    }
}

impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.index.iter().try_for_each(|index| write!(f, "{index}: "))?;
        let variables = count(self.variables.len() as u64, "variable");
        write!(f, "{} in {}, as {variables}", count(self.fields, "field"), count(self.files, "file"))?;
        if self.passed_over > 0 {
            write!(f, "; {} passed over as not GRIB", count(self.passed_over, "other file"))?;
        }
        writeln!(f, "\n\nAxes")?;
        let width = self.axes.iter().map(|axis| axis.name.len()).max().unwrap_or(0);
        for axis in &self.axes {
            writeln!(f, "  {:width$} {:>5}  {}", axis.name, axis.length, axis.labels)?;
        }
        writeln!(f, "\nGrids")?;
        write_some(f, &self.grids, LISTED_GRIDS, |grid| {
            format!("({})  {}", grid.dimensions.join(", "), grid.summary)
        })?;
        self.write_variables(f)?;
        if self.variables.iter().any(|variable| variable.fields.is_none()) {
            writeln!(
                f,
                "\nMissing fields are not counted in an index this large; `gribzarr verify` finds gaps."
            )?;
        }
        if !self.problems.is_empty() {
            writeln!(f, "\nProblems")?;
            write_some(f, &self.problems, LISTED_PROBLEMS, Problem::to_string)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "\nNote: {note}"))
    }
}
