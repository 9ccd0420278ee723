//! The index's immutable files, each named by a hash of its content, and paged lists made of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;
use zstd::zstd_safe::{self, CParameter, DCtx};

use super::{DAMAGE_REMEDY, damaged};
use crate::source::{Folder, Source};
use crate::{Error, ErrorKind, Result, output};

/// Far above any page that gribzarr writes; it stops a forged one from filling memory.
const MAX_DOCUMENT_BYTES: u64 = 1 << 28;
const HASH_DIGITS: usize = 32;
const COMPRESSION_LEVEL: i32 = 1;
/// Zstandard's mark for a frame that decoders skip. A patch names its base in one.
const SKIPPABLE_FRAME: u32 = 0x184D_2A50;

/// What one of an index's files holds.
#[derive(Clone, Copy)]
pub(super) enum FileKind {
    Snapshot,
    Page,
    Fields,
    Files,
    SeekPoints,
}

impl FileKind {
    const ALL: [Self; 5] = [Self::Snapshot, Self::Page, Self::Fields, Self::Files, Self::SeekPoints];

    /// What comes before and after the hash in a file's name.
    fn affixes(self) -> (&'static str, &'static str) {
        match self {
            Self::Snapshot => ("snapshot-", ".json.zst"),
            Self::Page => ("page-", ".json.zst"),
            Self::Fields => ("fields-", ".parquet"),
            Self::Files => ("files-", ".parquet"),
            Self::SeekPoints => ("seek-", ".bin"),
        }
    }
}

pub(super) fn content_hash(bytes: &[u8]) -> String {
    format!("{:0HASH_DIGITS$x}", xxh3_128(bytes))
}

/// The hash in a name such as `fields-HASH.parquet`. Names from an index must have that form, so
/// that none can lead out of its folder.
fn hash_in(name: &str) -> Option<&str> {
    let mut affixes = FileKind::ALL.into_iter().map(FileKind::affixes);
    let hash = affixes.find_map(|(start, end)| name.strip_prefix(start)?.strip_suffix(end))?;
    (hash.len() == HASH_DIGITS && hash.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(hash)
}

/// Whether a file has the name of a snapshot.
pub(crate) fn is_snapshot(location: &str) -> bool {
    let name = location.rsplit('/').next().unwrap_or_default();
    name.starts_with(FileKind::Snapshot.affixes().0) && hash_in(name).is_some()
}

/// Whether a file is provably the work of an index's writer, or is no longer there.
///
/// A name alone proves nothing, since other programs also put hashes in names. But only our
/// files are named by this hash of their own bytes.
pub(super) fn is_own_file(folder: &dyn Folder, name: &str) -> Result<bool> {
    Ok(match hash_in(name) {
        Some(hash) => folder.get(name)?.is_none_or(|(bytes, _)| content_hash(&bytes) == hash),
        None => output::is_draft(name),
    })
}

fn checked(name: &str) -> Result<&str> {
    hash_in(name).ok_or_else(|| damaged(format!("{name:?} is not a name that gribzarr gives")))
}

fn gone(name: &str) -> Error {
    let cause = format!(
        "the index has lost its file {name}; if it was opened over a week ago, open it again, and otherwise {DAMAGE_REMEDY}"
    );
    Error::new(ErrorKind::Index, cause)
}

/// An index's file that is missing or has another size is damage to the index, and not a changed source.
pub(super) fn as_damage(name: &str, error: Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => gone(name),
        ErrorKind::SourceChanged => damaged(format!("{name} is missing, or is not as it was written")),
        _ => error,
    }
}

pub(super) fn open_file(folder: &dyn Folder, name: &str, size: u64) -> Result<Arc<dyn Source>> {
    checked(name)?;
    folder.open(name, size).map_err(|error| as_damage(name, error))
}

fn read_verified(folder: &dyn Folder, name: &str) -> Result<Bytes> {
    let hash = checked(name)?;
    let (bytes, _) = folder.get(name)?.ok_or_else(|| gone(name))?;
    if content_hash(&bytes) == hash {
        Ok(bytes)
    } else {
        Err(damaged(format!("{name} does not match its hash")))
    }
}

/// `base` is the text that the frame was compressed against; it is empty unless the frame is a patch.
fn decompress(name: &str, frame: &[u8], base: &[u8]) -> Result<Vec<u8>> {
    let size = zstd_safe::get_frame_content_size(frame).ok().flatten();
    let size = size
        .filter(|&size| size <= MAX_DOCUMENT_BYTES)
        .ok_or_else(|| damaged(format!("{name} is too large")))?;
    let mut text = Vec::with_capacity(size as usize);
    let mut context = DCtx::create();
    let decoded = context.ref_prefix(base).and_then(|_| context.decompress(&mut text, frame));
    decoded.map_err(|code| damaged(format!("{name}: {}", zstd_safe::get_error_name(code))))?;
    Ok(text)
}

pub(super) fn encoding_failed(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::io("encode the index", error)
}

/// The whole snapshot that later ones are stored as patches to.
///
/// Every version is kept for a week, so a patch makes an update cost what it changed, and not the
/// size of the index.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct PatchBase {
    pub(crate) base: String,
    /// The bytes of all patches to it so far. Once they outweigh it, a new base is cheaper.
    spent: u64,
}

impl PatchBase {
    /// Splits a stored snapshot into the header of a patch, if it is one, and its frame.
    fn split(mut bytes: &[u8]) -> Option<(Self, &[u8])> {
        bytes.try_get_u32_le().ok().filter(|&mark| mark == SKIPPABLE_FRAME)?;
        let length = bytes.try_get_u32_le().ok()?;
        let (header, frame) = bytes.split_at_checked(length as usize)?;
        Some((serde_json::from_slice(header).ok()?, frame))
    }

    /// `json` as a patch, unless it is time for a new base.
    fn patch(&self, folder: &dyn Folder, json: &[u8]) -> Result<Option<(Self, Vec<u8>)>> {
        let stored = read_verified(folder, &self.base)?;
        let base = decompress(&self.base, &stored, &[])?;
        let compress = || {
            let mut compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
            compressor.set_parameter(CParameter::EnableLongDistanceMatching(true))?;
            compressor.compress_with_prefix(json, &base)
        };
        let frame = compress().map_err(encoding_failed)?;
        let next = Self { base: self.base.clone(), spent: self.spent.saturating_add(frame.len() as u64) };
        let header = serde_json::to_vec(&next).map_err(encoding_failed)?;
        let mut bytes = Vec::new();
        bytes.put_u32_le(SKIPPABLE_FRAME);
        bytes.put_u32_le(header.len() as u32);
        bytes.extend(header.into_iter().chain(frame));
        Ok((next.spent <= stored.len() as u64).then_some((next, bytes)))
    }
}

/// A snapshot's document, and the base for the patch of its successor.
pub(super) fn read_snapshot<T: DeserializeOwned>(folder: &dyn Folder, name: &str) -> Result<(T, PatchBase)> {
    let stored = read_verified(folder, name)?;
    let (json, base) = match PatchBase::split(&stored) {
        Some((header, frame)) => {
            let whole = decompress(&header.base, &read_verified(folder, &header.base)?, &[])?;
            (decompress(name, frame, &whole)?, header)
        }
        None => (decompress(name, &stored, &[])?, PatchBase { base: name.to_owned(), spent: 0 }),
    };
    Ok((serde_json::from_slice(&json).map_err(damaged)?, base))
}

/// Files that wait to be written together.
#[derive(Default)]
pub(crate) struct Writes(Vec<(String, Bytes)>);

impl Writes {
    /// Queues a file and gives its name.
    pub(super) fn add_file(&mut self, kind: FileKind, bytes: Vec<u8>) -> String {
        let (start, end) = kind.affixes();
        let name = format!("{start}{}{end}", content_hash(&bytes));
        self.0.push((name.clone(), bytes.into()));
        name
    }

    /// Queues a document, whole, and gives its name.
    pub(super) fn add_document(
        &mut self,
        kind: FileKind,
        value: &(impl Serialize + ?Sized),
    ) -> Result<String> {
        let json = serde_json::to_vec(value).map_err(encoding_failed)?;
        Ok(self.add_file(kind, zstd::bulk::compress(&json, COMPRESSION_LEVEL).map_err(encoding_failed)?))
    }

    /// Queues a snapshot as a patch if that pays, and gives its name and the base for its successor.
    pub(super) fn add_patch(
        &mut self,
        folder: &dyn Folder,
        base: &PatchBase,
        document: &impl Serialize,
    ) -> Result<Option<(String, PatchBase)>> {
        let patch = base.patch(folder, &serde_json::to_vec(document).map_err(encoding_failed)?)?;
        Ok(patch.map(|(base, bytes)| (self.add_file(FileKind::Snapshot, bytes), base)))
    }

    /// Queues a whole snapshot, which is the base for its successor.
    pub(super) fn add_base(&mut self, document: &impl Serialize) -> Result<(String, PatchBase)> {
        let name = self.add_document(FileKind::Snapshot, document)?;
        Ok((name.clone(), PatchBase { base: name, spent: 0 }))
    }

    /// Writes those that are not among `present`.
    pub(crate) fn put(mut self, folder: &dyn Folder, present: &BTreeSet<String>) -> Result<()> {
        self.0.retain(|(name, _)| !present.contains(name));
        folder.put(&self.0)
    }
}

/// A list whose full pages are files of their own, so that appending rewrites only its tail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Paged<T> {
    pub(super) pages: Vec<String>,
    tail: Vec<T>,
}

impl<T> Default for Paged<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), tail: Vec::new() }
    }
}

impl<T: Clone + Serialize + DeserializeOwned> Paged<T> {
    pub(crate) fn write(items: &[T], page_items: usize, writes: &mut Writes) -> Result<Self> {
        let pages = items.chunks_exact(page_items);
        let tail = pages.remainder().to_vec();
        let pages = pages.map(|page| writes.add_document(FileKind::Page, page));
        Ok(Self { pages: pages.collect::<Result<_>>()?, tail })
    }

    /// Adds items to the end, without reading the pages.
    pub(crate) fn append(&mut self, items: Vec<T>, page_items: usize, writes: &mut Writes) -> Result<()> {
        self.tail.extend(items);
        let end = Self::write(&self.tail, page_items, writes)?;
        self.pages.extend(end.pages);
        self.tail = end.tail;
        Ok(())
    }

    pub(crate) fn read(&self, folder: &dyn Folder) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for page in &self.pages {
            let json = decompress(page, &read_verified(folder, page)?, &[])?;
            items.append(&mut serde_json::from_slice(&json).map_err(damaged)?);
            if items.len() > super::MAX_AXIS_LENGTH {
                return Err(super::axis_too_long("a list in the index"));
            }
        }
        items.extend_from_slice(&self.tail);
        Ok(items)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::folder_in_memory;

    #[test]
    fn a_growing_snapshot_reads_back_from_patches_that_are_far_smaller() -> Result<()> {
        let (folder, mut random) = (folder_in_memory(), fastrand::Rng::with_seed(1));
        let mut document: Vec<_> = (0..20_000).map(|_| random.u32(..)).collect();
        let mut writes = Writes::default();
        let (_, mut base) = writes.add_base(&document)?;
        let whole = writes.0[0].1.len();
        writes.put(&*folder, &BTreeSet::new())?;
        for patches in 0.. {
            document.extend((0..50).map(|_| random.u32(..)));
            let mut writes = Writes::default();
            let Some((name, _)) = writes.add_patch(&*folder, &base, &document)? else {
                assert!(patches > 15, "a new base after only {patches} patches");
                break;
            };
            assert!(writes.0[0].1.len() < whole / 8);
            writes.put(&*folder, &BTreeSet::new())?;
            let stored: Vec<u32>;
            (stored, base) = read_snapshot(&*folder, &name)?;
            assert_eq!(stored, document);
        }
        Ok(())
    }

    #[test]
    fn only_its_bytes_prove_a_file_to_be_the_indexs_own() -> Result<()> {
        let (folder, mut writes) = (folder_in_memory(), Writes::default());
        let own = writes.add_file(FileKind::Fields, b"rows".into());
        writes.put(&*folder, &BTreeSet::new())?;
        let others =
            [own.replace("fields", "backup"), format!("old/{own}"), format!("fields-{:032}.parquet", 0)];
        folder.put(&others.clone().map(|name| (name, "rows".into())))?;
        assert!(is_own_file(&*folder, &own)?);
        for name in others {
            assert!(!is_own_file(&*folder, &name)?, "{name}");
        }
        Ok(())
    }
}
