//! Files that a caller lends: bytes and open file objects, which have no path or URL.
//!
//! Each gets a location by which the rest of gribzarr can name it for as long as the loan lasts.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::{Entry, Lock, Source};
use crate::{Error, Result};

const PREFIX: &str = "<lent/";

/// The loans of this process by location. Copies of one file share a location.
static LOANS: Lock<BTreeMap<String, Vec<Weak<Loan>>>> = Lock::new(BTreeMap::new());

/// Whether `location` is that of a lent file, to which nothing that is stored may refer.
pub(crate) fn is_lent(location: &str) -> bool {
    location.starts_with(PREFIX) && location.ends_with('>')
}

/// One lent file. It lasts while the lender, or any [`super::Storage`] that has located it, holds it.
pub(crate) struct Loan {
    pub(super) source: Arc<dyn Source>,
    /// What the lender needs in order to lend the file again in another process.
    pub original: Box<dyn Any + Send + Sync>,
}

impl Loan {
    /// The location for a file of some `kind`. Two files may share an `identity` only if they are equal.
    pub(crate) fn location_for(kind: &str, identity: u128) -> String {
        format!("{PREFIX}{kind}-{identity:032x}>")
    }

    /// Lends `source`, whose name is from [`Self::location_for`].
    pub(crate) fn new(source: Arc<dyn Source>, original: Box<dyn Any + Send + Sync>) -> Arc<Self> {
        let loan = Arc::new(Self { source, original });
        LOANS.with(|loans| loans.entry(loan.location().into()).or_default().push(Arc::downgrade(&loan)));
        loan
    }

    /// What to give as a source.
    pub(crate) fn location(&self) -> &str {
        self.source.name()
    }

    /// The newest loan, since an older one may have come from the parent of a fork.
    pub(super) fn find(location: &str) -> Result<Arc<Self>> {
        let found = LOANS.with(|loans| loans.get(location)?.iter().rev().find_map(Weak::upgrade));
        let cause =
            "bytes and file objects can be scanned only by the process that has them; leave out the executor";
        found.ok_or_else(|| Error::usage(cause).in_file(location))
    }

    pub(super) fn entry(&self) -> Entry {
        let (size, validator) = (self.source.size(), self.source.validator().into());
        Entry { location: self.location().into(), size, validator }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        LOANS.with(|loans| {
            let copies = loans.entry(self.location().into()).or_default();
            copies.retain(|copy| copy.strong_count() > 0);
            if copies.is_empty() {
                loans.remove(self.location());
            }
        });
    }
}
