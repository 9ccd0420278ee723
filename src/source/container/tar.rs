//! The inner files of a tar (POSIX ustar and pax, GNU and V7), found by skipping from header to header.

use std::io;

use tar::{Archive, Entry, EntryType, Header};

use super::{Container, InnerFile, VisitInner, cut_short};
use crate::source::Source;
use crate::source::stream::Stream;
use crate::{Error, Result};

const BLOCK: u64 = 512;

/// The oldest tars have no signature, but all have a checksum.
pub(super) fn is_header(head: &[u8]) -> bool {
    head.get(..BLOCK as usize).map(Header::from_byte_slice).is_some_and(|header| {
        let has_checksum = |stated| {
            let mut copy = header.clone();
            copy.set_cksum();
            copy.cksum().ok() == Some(stated)
        };
        header.as_ustar().is_some() || header.as_gnu().is_some() || header.cksum().is_ok_and(has_checksum)
    })
}

pub(super) fn list(source: &dyn Source, visit: &mut VisitInner<'_>) -> Result<()> {
    let mut archive = Archive::new(Stream::new(source, BLOCK));
    // Tars that were joined with `cat` have end markers between them.
    archive.set_ignore_zeros(true);
    let mut last_name = String::new();
    // Where the data of the last entry ends.
    let mut end = 0;
    let mut fault = None;
    for entry in archive.entries_with_seek().map_err(|error| Error::io("read the tar", error))? {
        let mut entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                fault = Some(error);
                break;
            }
        };
        let start = entry.raw_file_position();
        let is_sparse = is_sparse(&mut entry);
        // The size of a sparse file counts its holes.
        let stored_size = if is_sparse { entry.header().entry_size().unwrap_or(0) } else { entry.size() };
        end = start.saturating_add(stored_size);
        last_name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let kind = entry.header().entry_type();
        if is_sparse {
            let cause = "it is stored as a sparse file; unpack the tar first";
            visit(&last_name, Err(Error::unsupported(cause).at(start)))?;
        } else if matches!(kind, EntryType::Regular | EntryType::Continuous) {
            visit(&last_name, Ok(InnerFile { stored: start..end, encoding: None }))?;
            if end > source.size() {
                return archive.into_inner().check();
            }
        }
    }
    archive.into_inner().check()?;
    let next = end.checked_next_multiple_of(BLOCK).unwrap_or(u64::MAX);
    let has_next_block = next.saturating_add(BLOCK) <= source.size();
    match fault.filter(|_| has_next_block) {
        Some(error) => {
            let cause =
                "the tar has a damaged header, so only plain GRIB is read from here on; fetch it again";
            visit("", Err(Error::damaged(cause).caused_by(error).at(next)))?;
            visit("", Ok(InnerFile { stored: next + BLOCK..source.size(), encoding: None }))
        }
        // A whole tar ends with blocks of zeros.
        None if has_next_block && source.flaw().is_none() => Ok(()),
        None => visit("", Err(cut_short(source, Container::Tar, &last_name))),
    }
}

fn is_sparse(entry: &mut Entry<'_, impl io::Read>) -> bool {
    let kind = entry.header().entry_type();
    let mut keys =
        kind.is_file().then(|| entry.pax_extensions().ok()).flatten().flatten().into_iter().flatten();
    kind.is_gnu_sparse() || keys.any(|key| key.is_ok_and(|key| key.key_bytes().starts_with(b"GNU.sparse.")))
}
