//! Stands in for `remote` in a build without that feature.
#![allow(clippy::unused_self, clippy::unnecessary_wraps, reason = "the signatures are those of `remote`")]

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::{Access, Entry, Folder, Source};
use crate::{Error, Result};

pub(crate) struct Remote;

fn unavailable<T>() -> Result<T> {
    Err(Error::unsupported("this build cannot read URLs; enable the `remote` feature"))
}

pub(super) fn normalise(_: &str) -> Result<String> {
    unavailable()
}

impl Remote {
    pub(super) fn new(_: &BTreeMap<String, String>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self))
    }

    pub(super) fn locate(&self, _: &str) -> Result<String> {
        unavailable()
    }

    pub(crate) fn hides_choice(&self, _: &str) -> bool {
        false
    }

    pub(crate) fn check_storable<'a>(&self, _: impl Iterator<Item = &'a str>) -> Result<()> {
        Ok(())
    }

    pub(crate) fn option_warning(&self) -> Option<String> {
        None
    }

    pub(super) fn list(&self, _: &[&str]) -> Result<Vec<Vec<Entry>>> {
        unavailable()
    }

    pub(super) fn open(&self, _: &Entry, _: Access<'_>) -> Result<Arc<dyn Source>> {
        unavailable()
    }

    pub(super) fn stat(&self, _: &str, _: Access<'_>) -> Result<Option<Entry>> {
        unavailable()
    }

    pub(super) fn folder(&self, _: &str) -> Result<Arc<dyn Folder>> {
        unavailable()
    }

    pub(crate) fn disconnect(&self) {}

    pub(crate) fn is_rate_limited(&self, _: &dyn Source) -> bool {
        false
    }

    pub(crate) fn sidecars(&self, _: &dyn Source, _: &[fn(&str) -> String]) -> Result<Vec<Bytes>> {
        unavailable()
    }
}
