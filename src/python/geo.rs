//! Interpolation and winds.

use pyo3::prelude::*;

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("DEFINITION_ATTRIBUTE", crate::grid::DEFINITION_ATTRIBUTE)
}
