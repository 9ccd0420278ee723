//! An index in memory with those fields of another that pass a filter.

use foldhash::HashMap;

use super::revision::Revision;
use crate::index::names::no_field_passes;
use crate::index::{Index, Names, Row, RowBatch, Settings};
use crate::inventory::{Filter, Filters};
use crate::parallel::Monitor;
use crate::{Result, source};

impl Index {
    /// The fields that pass the filters, as an index in memory.
    pub(crate) fn filtered(&self, filters: &Filters, monitor: &dyn Monitor) -> Result<Self> {
        let filter = Filter::new(filters)?;
        let mut index = Self::empty(source::folder_in_memory(), self.base(), &self.storage);
        index.origin = self.origin().map(|mut origin| {
            origin.filters.push(filters.clone());
            origin
        });
        index.snapshot.settings = Settings { seek_points: false, ..self.snapshot.settings.clone() };
        index.snapshot.names = Names::for_part_of(&self.snapshot, filters);
        index.snapshot.catalogue.clone_from(&self.snapshot.catalogue);
        index.identities = self.identities()?.to_vec().into();
        let mut revision = Revision::new(index, None)?;
        let catalogue = &self.snapshot.catalogue;
        let others =
            if filters.variables.is_empty() { HashMap::default() } else { self.snapshot.other_components() };
        let other_component = |row: &Row| {
            let other = &catalogue.slots[*others.get(&row.slot)?.first()? as usize];
            Some(&catalogue.quantities[other.quantity as usize])
        };
        for part in 0..self.snapshot.parts.len() {
            let RowBatch { mut files, rows } = self.load_part(part)?;
            let mut kept = Vec::new();
            for row in rows {
                if filter.needs(&self.listing(&row)?, other_component(&row)) {
                    kept.push(Row { seek: 0..0, ..row });
                }
            }
            for file in &mut files {
                file.seek_file.clear();
                file.seek_size = None;
            }
            let mut batch = RowBatch { files, rows: kept };
            revision.index.snapshot.summary.add(&batch.rows)?;
            revision.write_part(&mut batch, None)?;
            monitor.tick("Filtering", part as u64, self.snapshot.parts.len() as u64)?;
        }
        if !revision.has_fields() {
            let error = no_field_passes(&self.unmatched_terms(filters)?);
            return Err(error.in_file(self.base().unwrap_or_default()));
        }
        revision.publish()?;
        Ok(revision.index)
    }
}
