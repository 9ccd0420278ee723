//! Reading fields to find their seek points.

use std::sync::Arc;

use crate::Result;
use crate::fetch::Fetcher;
use crate::index::{FieldRef, Index, Row, RowBatch, seek_record};
use crate::parallel::{self, Monitor};

/// The GRIB bytes behind one file of records, which is built in memory.
const BYTES_PER_FILE: u64 = 8 << 30;

/// Reads the batch's fields that have not been read for seek points, and writes their records.
pub(super) fn add(index: &Index, batch: &mut RowBatch, monitor: &dyn Monitor) -> Result<()> {
    batch.sort_by_file();
    let files: Vec<_> = batch.files.iter().cloned().map(Arc::new).collect();
    let runs = batch.rows.chunk_by_mut(|a, b| a.file == b.file);
    let mut runs = runs.filter(|run| files[run[0].file as usize].seek_size.is_none()).peekable();
    while runs.peek().is_some() {
        let (mut rows, mut size) = (Vec::new(), 0);
        while let Some(run) = runs.next_if(|_| size < BYTES_PER_FILE) {
            size += run.iter().map(Row::length).sum::<u64>();
            rows.extend(run.iter_mut().map(|row| (row, Vec::new())));
        }
        let workers = index.workers(files.iter().map(|file| &**file));
        let progress = (monitor, "Finding seek points");
        parallel::for_each(rows.iter_mut(), workers, progress, |(row, out), fetcher: &mut Fetcher, _| {
            let field = FieldRef { file: Arc::clone(&files[row.file as usize]), row: row.clone() };
            *out =
                fetcher.with_headers(index, &field, true, |headers, held| seek_record(headers, held, row))?;
            Ok(())
        })?;
        let mut bytes = Vec::new();
        for (row, record) in rows.iter_mut().filter(|(_, record)| !record.is_empty()) {
            row.seek = bytes.len() as u64..(bytes.len() + record.len()) as u64;
            bytes.append(record);
        }
        if !bytes.is_empty() {
            let size = bytes.len() as u64;
            let name = index.store_seek_points(bytes)?;
            for (row, _) in &rows {
                let file = &mut batch.files[row.file as usize];
                file.seek_file.clone_from(&name);
                file.seek_size = Some(size);
            }
        }
    }
    batch.files.iter_mut().for_each(|file| file.seek_size = file.seek_size.or(Some(0)));
    Ok(())
}
