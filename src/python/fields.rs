//! The table of an index's fields, as columns.

use foldhash::HashMap;
use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::Result;
use crate::dataset::NOT_A_TIME;
use crate::inventory::Filter;
use crate::parallel::check_stop;
use crate::python::errors::Raises;
use crate::read::{Listed, Reader};
use crate::source::to_path;

/// A column of few distinct texts.
#[derive(Default)]
struct Texts {
    numbers: HashMap<String, usize>,
    rows: Vec<usize>,
}

impl Texts {
    fn push(&mut self, text: &str) {
        let next = self.numbers.len();
        let number = self.numbers.get(text).copied();
        self.rows.push(number.unwrap_or_else(|| *self.numbers.entry(text.into()).or_insert(next)));
    }

    fn into_list(self, py: Python<'_>) -> Raises<Bound<'_, PyList>> {
        // A name that is not UTF-8 becomes text as `os.listdir` gives it.
        let text = |(text, number): (&String, _)| Ok((number, to_path(text).as_os_str().into_pyobject(py)?));
        let texts = self.numbers.iter().map(text).collect::<Raises<HashMap<_, _>>>()?;
        Ok(PyList::new(py, self.rows.iter().map(|number| &texts[number]))?)
    }
}

const INTEGERS: [&str; 7] = ["offset", "length", "message", "subfield", "time", "step", "window"];

/// One row for each field.
#[derive(Default)]
pub(super) struct Columns {
    sources: Texts,
    variables: Texts,
    positions: Vec<Option<Box<[usize]>>>,
    integers: [Vec<i64>; INTEGERS.len()],
    lines: Vec<String>,
}

impl Columns {
    pub(super) fn of(reader: &Reader, filter: &Filter) -> Result<Self> {
        let mut columns = Self::default();
        reader.list(filter, &mut |Listed { field, source, listing, position }| {
            check_stop()?;
            columns.sources.push(source);
            columns.variables.push(listing.variable.unwrap_or_default());
            columns.positions.push(position.map(Into::into));
            columns.lines.push(listing.line());
            let timing = listing.timing;
            let (offset, length) = (listing.offset as i64, field.row.length() as i64);
            let time = timing.reference.unwrap_or(NOT_A_TIME);
            let row = [
                offset,
                length,
                listing.message.into(),
                listing.part.into(),
                time,
                timing.step,
                timing.window,
            ];
            columns.integers.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
            Ok(())
        })?;
        Ok(columns)
    }

    pub(super) fn into_dict(self, py: Python<'_>) -> Raises<Bound<'_, PyDict>> {
        super::arrays::load_numpy(py)?;
        let columns = PyDict::new(py);
        columns.set_item("source", self.sources.into_list(py)?)?;
        for (name, values) in INTEGERS.into_iter().zip(self.integers) {
            columns.set_item(name, values.into_pyarray(py))?;
        }
        columns.set_item("variable", self.variables.into_list(py)?)?;
        let positions = self
            .positions
            .iter()
            .map(|position| position.as_deref().map(|it| PyTuple::new(py, it)).transpose());
        columns.set_item("position", positions.collect::<PyResult<Vec<_>>>()?)?;
        columns.set_item("inventory", self.lines)?;
        Ok(columns)
    }
}
