//! Python's keywords as [`Options`].

use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::errors::{Exception, Raises};
use crate::{Error, Options};

const NAMES: [&str; 19] = [
    "time_axis",
    "round_time",
    "full_names",
    "dtype",
    "mask_sentinels",
    "variables",
    "levels",
    "steps",
    "members",
    "times",
    "match",
    "strict",
    "seek_points",
    "rescan",
    "prune",
    "exclude",
    "tables",
    "storage_options",
    "allow",
];

/// An argument that is a dict of options, as `gribzarr._options.plain` gives it.
pub(super) struct Keywords(pub(super) Options);

impl<'py> FromPyObject<'_, 'py> for Keywords {
    type Error = Exception;

    fn extract(given: Borrowed<'_, 'py, PyAny>) -> Raises<Self> {
        let mut options = Options::default();
        for (name, value) in given.cast::<PyDict>()?.iter() {
            Keyword { name: name.extract()?, value }.set(&mut options)?;
        }
        Ok(Self(options))
    }
}

struct Keyword<'py> {
    name: String,
    value: Bound<'py, PyAny>,
}

impl<'py> Keyword<'py> {
    fn set(&self, options: &mut Options) -> Raises<()> {
        let Options { view, filters, .. } = options;
        match self.name.as_str() {
            "time_axis" => view.time_axis = Some(self.typed::<String>()?.parse()?),
            "round_time" => view.round_time = self.typed()?,
            "full_names" => view.full_names = self.typed()?,
            "dtype" => view.dtype = Some(self.typed::<String>()?.parse()?),
            "mask_sentinels" => view.mask_sentinels = self.typed()?,
            "variables" => filters.variables = self.typed()?,
            "levels" => filters.levels = self.typed()?,
            "steps" => filters.steps = self.typed()?,
            "members" => filters.members = self.typed()?,
            "times" => filters.times = self.typed()?,
            "match" => filters.pattern = self.typed()?,
            "strict" => options.strict = self.typed()?,
            "seek_points" => options.seek_points = self.typed()?,
            "rescan" => options.rescan = self.typed()?,
            "prune" => options.prune = self.typed()?,
            "exclude" => options.exclude = texts(self.typed()?),
            "tables" => options.tables = texts(self.typed()?),
            "storage_options" => options.storage_options = self.typed()?,
            "allow" => options.allow = texts(self.typed()?),
            name => {
                let cause = format!("there is no option {name:?}; the options are {}", NAMES.join(", "));
                return Err(Error::usage(cause).into());
            }
        }
        Ok(())
    }

    fn typed<T: FromPyObjectOwned<'py>>(&self) -> Raises<T> {
        self.value.extract().map_err(|error: T::Error| {
            let error: PyErr = error.into();
            Error::usage(format!("{}: {}", self.name, error.value(self.value.py()))).into()
        })
    }
}

/// Paths and URLs as text, also where a name is not UTF-8.
pub(super) fn texts(typed: Vec<std::ffi::OsString>) -> Vec<String> {
    typed.into_iter().map(crate::source::typed_text).collect()
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("OPTION_NAMES", NAMES)
}
