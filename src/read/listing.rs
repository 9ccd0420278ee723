//! Every field of an index in file order, with its place in the dataset.

use std::sync::Arc;

use foldhash::HashMap;

use super::Reader;
use crate::Result;
use crate::dataset::Array;
use crate::index::FieldRef;
use crate::inventory::{Filter, Listing};

/// One GRIB field, and where to find it in the file and in the dataset.
pub(crate) struct Listed<'a> {
    /// Its file and row.
    pub field: FieldRef,
    /// The absolute path or URL of its file.
    pub source: &'a str,
    /// What its headers say. `variable` is set even if the field has no position.
    pub listing: Listing<'a>,
    /// Its indices along the variable's dimensions before the grid's; `None` if another field was chosen.
    pub position: Option<&'a [usize]>,
}

/// The first place in the dataset that a field has.
struct Placed<'a> {
    array: &'a Array,
    position: Box<[usize]>,
    /// Whether it is the copy that is read there.
    is_read: bool,
}

impl Reader {
    /// Visits each field that passes a filter. Repeats are included, except under the old name of a renamed file.
    pub(crate) fn list(
        &self,
        filter: &Filter,
        visit: &mut dyn FnMut(Listed<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut places = HashMap::<_, Placed<'_>>::default();
        let mut plainest = HashMap::default();
        for (array, variable) in self.dataset.variables() {
            for variable_slot in &variable.slots {
                plainest.entry(variable_slot.slot).or_insert(array);
            }
            self.visit_placed(variable, &mut |position, copies| {
                for (number, (part, row)) in copies.iter().enumerate() {
                    places.entry((*part, row.file, row.extent.own.start)).or_insert_with(|| Placed {
                        array,
                        position: position.into(),
                        is_read: number == 0,
                    });
                }
                Ok(())
            })?;
        }
        for part in 0..self.index.snapshot().parts.len() {
            let mut batch = self.index.load_part(part)?;
            batch.sort_by_file();
            let files: Vec<_> =
                batch.files.into_iter().map(|file| (self.index.location_of(&file), Arc::new(file))).collect();
            for row in batch.rows {
                let place = places.get(&(part, row.file, row.extent.own.start));
                // A scan may keep fields of variables that its filter turns out not to name.
                let Some(array) = place.map(|place| &place.array).or_else(|| plainest.get(&row.slot)) else {
                    continue;
                };
                let listing = Listing { variable: Some(&array.name), ..self.index.listing(&row)? };
                if filter.accepts(&listing) {
                    let (source, file) = &files[row.file as usize];
                    let field = FieldRef { file: Arc::clone(file), row };
                    if place.is_some_and(|place| place.is_read) || !self.index.is_superseded(&field)? {
                        visit(Listed {
                            field,
                            source,
                            listing,
                            position: place.map(|place| &*place.position),
                        })?;
                    }
                }
            }
        }
        Ok(())
    }
}
