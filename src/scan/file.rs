//! Scanning a stored file of any form: plain, compressed, a container, or one of these inside another.

use std::sync::Arc;

use super::other::{describe_other_file, promises_grib, promises_only_a_wrapper};
use super::{Found, scan};
use crate::source::{
    self, CompressedFile, Compression, Container, Encoding, HEAD_BYTES, INNER_STRIDE, InnerFile,
    MAX_INFLATED_BYTES, Method, ReadAhead, Slice, Source, Wrapper,
};
use crate::{Error, ErrorKind, Result, parallel};

/// A gzip in a tar in a gzip in a zip has four wrappers, and the zip's own compression is a fifth.
const MAX_WRAPPERS: usize = 8;
const MAX_INNER_FILES: u32 = 1_000_000;
/// A container may inflate to this many times its size, besides [`MAX_INFLATED_BYTES`]. It is the most
/// that deflate can reach, so only compression within compression gets there.
const MAX_INFLATION_RATIO: u64 = 1032;

/// Takes each field and each fault of a scan.
pub(crate) type Visit<'a> = dyn FnMut(Found<'_>) -> Result<()> + 'a;

/// Finds every field in a file, and gives what a read must inflate to reach them.
///
/// `scan_plain` does the work if the file has no wrapper. `visit` also gets the words with which a problem
/// should start, such as "in january.grib: ". They are empty outside a container.
pub(crate) fn scan_file(
    stored: &Arc<dyn Source>,
    scan_plain: impl FnOnce(&mut Visit<'_>) -> Result<()>,
    visit: &mut dyn FnMut(Found<'_>, &str) -> Result<()>,
) -> Result<Compression> {
    let head = source::head(&**stored, HEAD_BYTES)?;
    if Wrapper::of(&head).is_none() {
        let mut has_nothing = true;
        scan_plain(&mut |found| {
            has_nothing = false;
            visit(found, "")
        })?;
        // Such as an error page that was saved as download.zip.
        if has_nothing && promises_only_a_wrapper(stored.name()) {
            visit(Found::Damage(Error::unsupported(describe_other_file(&head)).at(0)), "")?;
        }
        return Ok(Compression::None);
    }
    let mut unpacker = Unpacker::new(stored, visit);
    unpacker.run()?;
    Ok(match unpacker.whole {
        Some(method) => Compression::Whole(method),
        None if unpacker.compressed.is_empty() => Compression::None,
        None => Compression::Inner(unpacker.compressed.into()),
    })
}

/// What a file is, if [`scan_file`] finds no field in it, and what to do.
pub(crate) fn why_no_fields(stored: &Arc<dyn Source>) -> Result<String> {
    let mut stop_at_a_field = |found: Found<'_>, _: &str| match found {
        Found::Field { .. } => Err(Error::usage("the file has fields")),
        Found::Damage(_) => Ok(()),
    };
    let mut unpacker = Unpacker::new(stored, &mut stop_at_a_field);
    unpacker.run()?;
    Ok(unpacker.description())
}

/// Where a file lies within the stored one.
#[derive(Clone, Default)]
struct Place {
    /// Its path through the containers; empty outside any.
    name: String,
    /// The offset that its first byte has in the index.
    offset: u64,
    /// How many wrappers are around it.
    depth: usize,
}

impl Place {
    fn prefix(&self) -> String {
        if self.name.is_empty() { String::new() } else { format!("in {}: ", self.name) }
    }
}

struct Unpacker<'a> {
    stored: &'a Arc<dyn Source>,
    visit: &'a mut dyn FnMut(Found<'_>, &str) -> Result<()>,
    /// Set if the file is plain GRIB that has been compressed once.
    whole: Option<Method>,
    compressed: Vec<CompressedFile>,
    /// The outermost container.
    container: Option<Container>,
    /// What the first file without GRIB is.
    first_other: Option<String>,
    messages: u32,
    fields: u64,
    faults: u64,
    inner_files: u32,
    inflated_bytes: u64,
}

impl<'a> Unpacker<'a> {
    fn new(stored: &'a Arc<dyn Source>, visit: &'a mut dyn FnMut(Found<'_>, &str) -> Result<()>) -> Self {
        Self {
            stored,
            visit,
            whole: None,
            compressed: Vec::new(),
            container: None,
            first_other: None,
            messages: 0,
            fields: 0,
            faults: 0,
            inner_files: 0,
            inflated_bytes: 0,
        }
    }

    fn run(&mut self) -> Result<()> {
        let top = Place::default();
        match self.file(self.stored, &top) {
            Err(error) if error.kind() == ErrorKind::Limit && self.is_past_a_limit() => {
                self.fault(&top, &error.at(self.stored.size()))
            }
            Ok(()) if self.fields + self.faults == 0 && promises_grib(self.stored.name()) => {
                self.fault(&top, &Error::unsupported(self.description()))
            }
            outcome => outcome,
        }
    }

    fn description(&self) -> String {
        match (self.container, self.first_other.clone()) {
            (Some(container), Some(first)) => format!("the {} holds no GRIB ({first})", container.name()),
            (Some(container), None) => format!("the {} holds no file", container.name()),
            (None, other) => other.unwrap_or_else(|| "the file holds no GRIB message".into()),
        }
    }

    fn is_past_a_limit(&self) -> bool {
        self.inner_files > MAX_INNER_FILES
            || self.inflated_bytes
                > self.stored.size().saturating_mul(MAX_INFLATION_RATIO).saturating_add(MAX_INFLATED_BYTES)
    }

    fn file(&mut self, source: &Arc<dyn Source>, place: &Place) -> Result<()> {
        let head = source::head(&**source, HEAD_BYTES)?;
        match Wrapper::of(&head) {
            None => self.plain(&**source, &head, place),
            Some(_) if place.depth >= MAX_WRAPPERS => {
                let cause = format!("it is packed more than {MAX_WRAPPERS} times over; unpack it first");
                self.fault(place, &Error::limit(cause))
            }
            Some(Wrapper::Compressed(method)) => self.compressed_file(source, method.into(), place),
            Some(Wrapper::Container(container)) => self.container(source, container, place),
            Some(Wrapper::Unreadable(what)) => {
                let cause = format!(
                    "the file is {what}; unpack it first (zip, tar, gzip, bzip2, xz and zstd are read as they are)"
                );
                self.first_other.get_or_insert_with(|| place.prefix() + &cause);
                self.fault(place, &Error::unsupported(cause))
            }
        }
    }

    fn plain(&mut self, source: &dyn Source, head: &[u8], place: &Place) -> Result<()> {
        let (prefix, earlier_messages, earlier_fields) = (place.prefix(), self.messages, self.fields);
        scan(source, &mut |found| match found {
            Found::Damage(error) => self.fault(place, &error),
            Found::Field { headers, extent, message, part } => {
                self.fields += 1;
                self.messages = earlier_messages.saturating_add(message);
                let (headers, extent) = (&headers.shifted(place.offset), extent.shifted(place.offset));
                (self.visit)(Found::Field { headers, extent, message: self.messages, part }, &prefix)
            }
        })?;
        if self.fields == earlier_fields {
            self.first_other.get_or_insert_with(|| prefix + describe_other_file(head));
        }
        Ok(())
    }

    fn compressed_file(&mut self, source: &Arc<dyn Source>, encoding: Encoding, place: &Place) -> Result<()> {
        let first_free = self.compressed.last().map_or(self.stored.size(), |last| last.offset + 1);
        let file = CompressedFile {
            name: place.name.clone(),
            offset: first_free.next_multiple_of(INNER_STRIDE),
            stored: place.offset..place.offset + source.size(),
            encoding,
            is_chunk: false,
        };
        let plain = match encoding.inflate(&**source, place.offset) {
            Err(error) if error.kind() == ErrorKind::Limit => {
                self.inflated_bytes += MAX_INFLATED_BYTES;
                return self.fault(place, &error);
            }
            plain => plain?,
        };
        self.inflated_bytes += plain.size();
        let is_plain = Wrapper::of(&source::head(&*plain, HEAD_BYTES)?).is_none();
        if place.depth == 0 && is_plain {
            self.whole = Some(encoding.method);
            return self.file(&plain, &Place { depth: 1, ..Place::default() });
        }
        let inside = Place { name: place.name.clone(), offset: file.offset, depth: place.depth + 1 };
        let (position, fields, faults) = (self.compressed.len(), self.fields, self.faults);
        self.compressed.push(file);
        self.file(&plain, &inside)?;
        match (self.fields - fields, self.faults - faults) {
            (0, 0) => self.compressed.truncate(position),
            (1, 0) => self.compressed[position].is_chunk = is_plain && encoding.method.has_signature(),
            _ => {}
        }
        Ok(())
    }

    fn container(&mut self, source: &Arc<dyn Source>, container: Container, place: &Place) -> Result<()> {
        self.container.get_or_insert(container);
        let source = if place.depth == 0 { ReadAhead::over(Arc::clone(source)) } else { Arc::clone(source) };
        container.list(&*source, &mut |name, file| {
            parallel::check_stop()?;
            self.inner_files += 1;
            if self.is_past_a_limit() {
                let cause = format!("it holds over {MAX_INNER_FILES} files, or inflates over {MAX_INFLATION_RATIO}-fold; the rest is left out, so unpack it first");
                return Err(Error::limit(cause));
            }
            let names = [&*place.name, name].into_iter().filter(|name| !name.is_empty());
            let name = names.collect::<Vec<_>>().join("/");
            let InnerFile { stored, encoding } = match file {
                Ok(file) => file,
                Err(fault) => return self.fault(&Place { name, ..*place }, &fault),
            };
            let offset = place.offset + stored.start.min(source.size());
            let slice = Slice::new(&source, &stored, CompressedFile::full_name(self.stored.name(), &name));
            let (slice, inside) = (Arc::new(slice) as Arc<dyn Source>, Place { name, offset, depth: place.depth + 1 });
            match encoding {
                Some(encoding) => self.compressed_file(&slice, encoding, &inside),
                None => self.file(&slice, &inside),
            }
        })
    }

    /// Reports an error whose offset, if it has one, counts from `place`.
    fn fault(&mut self, place: &Place, error: &Error) -> Result<()> {
        self.faults += 1;
        let offset = place.offset + error.offset().unwrap_or(0);
        let error = Error::new(error.kind(), error.cause()).in_file(self.stored.name()).at(offset);
        (self.visit)(Found::Damage(error), &place.prefix())
    }
}
