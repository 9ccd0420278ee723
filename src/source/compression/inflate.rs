//! Inflating one compressed file in memory, and the cache of those that have been.

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use gribzarr_codec::fork_safe::Lazy;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::source::container::Wrapper;
use crate::source::memory::MemoryFile;
use crate::source::stream::Stream;
use crate::source::{Cache, MAX_PREAMBLE_BYTES, Medium, Source, is_padding};
use crate::{Error, Result, parallel};

/// The most that one compressed file may inflate to.
pub(crate) const MAX_INFLATED_BYTES: u64 = 2 << 30;
pub(super) const SIGNATURE_BYTES: usize = 4;
/// How much is read at a time.
const INPUT_STEP: u64 = 8 << 20;
/// How much is inflated at a time. The first step shows whether the file is GRIB.
const OUTPUT_STEP: u64 = MAX_PREAMBLE_BYTES;
/// The largest dictionary of an xz file, in KiB. `xz -9` uses an eighth of this.
const MAX_XZ_DICTIONARY_KIB: u32 = 512 << 10;
/// The largest window of a zstd file, as a power of two: that of `zstd --long=31`.
const MAX_ZSTD_WINDOW_LOG: u32 = MAX_INFLATED_BYTES.ilog2();

/// The cache's capacity at first. It grows to [`MAX_INFLATED_BYTES`] if the same files keep coming back.
const CACHED_BYTES: u64 = 256 << 20;
/// What a cached file weighs besides its bytes.
const CACHE_OVERHEAD: u64 = 1 << 10;
/// For how many files the inflations are counted.
const COUNTED_FILES: u64 = 1 << 14;
/// How much of the end of a compressed file takes in its checksum.
const TRAILER_BYTES: u64 = 64;

/// How bytes are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Method {
    /// gzip.
    Gzip,
    /// bzip2.
    Bzip2,
    /// xz.
    Xz,
    /// Zstandard.
    Zstd,
    /// The bare deflate of a zip, which has no signature.
    Deflate,
    /// A zip's deflate with a larger window, which Windows uses for large files.
    Deflate64,
    /// A zip's LZMA, if its stream has an end marker.
    Lzma,
}

impl Method {
    /// The method whose signature `start` has.
    pub(crate) fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', ..] => Some(Self::Xz),
            // pzstd starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Whether [`Self::of`] knows its streams. The others are found only in zips.
    pub(crate) fn has_signature(self) -> bool {
        !matches!(self, Self::Deflate | Self::Deflate64 | Self::Lzma)
    }

    /// Reads one stream, and leaves what follows it in `input`.
    fn decoder<'a>(self, input: &'a mut Stream<'_>) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::GzDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::bufread::BzDecoder::new(input)),
            Self::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(input, false, MAX_XZ_DICTIONARY_KIB)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?.single_frame();
                decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
                Box::new(decoder)
            }
            Self::Deflate => Box::new(flate2::bufread::DeflateDecoder::new(input)),
            Self::Deflate64 => Box::new(deflate64::Deflate64Decoder::with_buffer(input)),
            Self::Lzma => {
                // A zip has a version and a length before LZMA's five bytes of properties, and no size after.
                let mut header = [0; 9];
                input.read_exact(&mut header)?;
                let stream = io::Cursor::new([&header[4..], &[0xff; 8]].concat()).chain(input);
                Box::new(lzma_rust2::LzmaReader::new_mem_limit(stream, MAX_XZ_DICTIONARY_KIB, None)?)
            }
        })
    }
}

/// A method, with the checksum of the plain bytes if a zip gives one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Encoding {
    pub(crate) method: Method,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) crc32: Option<u32>,
}

impl From<Method> for Encoding {
    fn from(method: Method) -> Self {
        Self { method, crc32: None }
    }
}

/// One version of one compressed file.
#[derive(Clone, PartialEq, Eq, Hash)]
struct CacheKey {
    name: String,
    offset: u64,
    size: u64,
    validator: String,
    encoding: Encoding,
    /// A hash of the last bytes, which tells apart versions that the validator may not.
    trailer: u64,
}

static INFLATED: Lazy<InflatedFiles> = Lazy::new(|| InflatedFiles::with_capacity(CACHED_BYTES));

struct InflatedFiles {
    files: Cache<CacheKey, Arc<MemoryFile>>,
    /// How often each file has been inflated.
    counts: Cache<CacheKey, u32>,
}

impl InflatedFiles {
    fn with_capacity(bytes: u64) -> Self {
        Self { files: Cache::new(bytes), counts: Cache::new(COUNTED_FILES) }
    }

    fn get_or_inflate(
        &self,
        key: &CacheKey,
        inflate: impl FnOnce() -> Result<MemoryFile>,
    ) -> Result<Arc<MemoryFile>> {
        self.files.get_or_load(key, || {
            let file = inflate()?;
            let weight = file.size() + CACHE_OVERHEAD;
            let earlier = self.counts.remove(key).unwrap_or(0);
            self.counts.get_or_insert(key.clone(), earlier + 1, 1);
            // Indexing a file and then reading it takes two passes. More show that Dask is going round the files.
            if earlier >= 2 {
                self.files.grow(weight + weight / 8, MAX_INFLATED_BYTES);
            }
            Ok((Arc::new(file), weight))
        })
    }
}

impl Encoding {
    /// The plain bytes of `source`, which lies at `offset` of any container.
    ///
    /// A bounded cache keeps a file from being inflated again for each of its fields.
    pub(crate) fn inflate(self, source: &dyn Source, offset: u64) -> Result<Arc<dyn Source>> {
        let size = source.size();
        let hash_trailer = || {
            let mut trailer = vec![0; size.min(TRAILER_BYTES) as usize];
            source.read_into(size - trailer.len() as u64, &mut trailer).map(|()| xxh3_64(&trailer))
        };
        // A server compares the validator itself, so a request is needed only to confirm a hit.
        let server_compares = source.medium() == Medium::Network && !source.validator().is_empty();
        let trailer = if server_compares { 0 } else { hash_trailer()? };
        let (name, validator) = (source.name().to_owned(), source.validator().to_owned());
        let key = CacheKey { name, offset, size, validator, encoding: self, trailer };
        if server_compares && INFLATED.files.get(&key).is_some() {
            hash_trailer()?;
        }
        Ok(INFLATED.get_or_inflate(&key, || self.inflate_all(source, MAX_INFLATED_BYTES))?)
    }

    /// Inflates streams for as long as one follows another, of whatever method.
    pub(in crate::source) fn inflate_all(self, source: &dyn Source, limit: u64) -> Result<MemoryFile> {
        let mut input = Stream::new(source, INPUT_STEP);
        let mut plain = Vec::new();
        let mut method = Some(self.method);
        let flaw = loop {
            let sound = plain.len();
            let outcome = match method {
                Some(method) => {
                    method.decoder(&mut input).and_then(|stream| drain(stream, &mut plain, limit))
                }
                // Plain messages may have been appended, which gzip itself would drop.
                None => drain(&mut input, &mut plain, limit),
            };
            let has_more = matches!(outcome, Ok(Drained::All))
                && method.is_none_or(Method::has_signature)
                && skip_padding(&mut input);
            method = has_more.then(|| Method::of(input.peek(SIGNATURE_BYTES))).flatten();
            input.check()?;
            match outcome {
                Ok(Drained::All) if has_more => {}
                // This decoder takes the end of its input for the end of the stream.
                Ok(Drained::All) if self.method == Method::Deflate64 && source.flaw().is_some() => {
                    break source.flaw().cloned();
                }
                Ok(Drained::All) if self.crc32.is_some_and(|stated| stated != crc32(&plain)) => {
                    plain.clear();
                    break Some(corrupt(io::Error::other("its checksum is wrong")));
                }
                Ok(Drained::All | Drained::NotGrib) => break source.flaw().cloned(),
                Ok(Drained::Stopped(error)) => return Err(error),
                Ok(Drained::TooLarge) => {
                    let cause =
                        format!("the file inflates to more than {} MiB; unpack it first", plain.len() >> 20);
                    return Err(Error::limit(cause).in_file(source.name()));
                }
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    break Some(Error::damaged("the compressed file is cut short; fetch it again"));
                }
                Err(error) => {
                    // Corruption shows only some way after it starts, so none of the stream is trusted.
                    plain.truncate(sound);
                    break Some(corrupt(error));
                }
            }
        };
        plain.shrink_to_fit();
        let (name, validator) = (source.name().to_owned(), source.validator().to_owned());
        Ok(MemoryFile { name, bytes: plain.into(), validator, flaw })
    }
}

fn corrupt(error: io::Error) -> Error {
    Error::damaged(format!("the compressed data is corrupt ({error}); fetch it again")).caused_by(error)
}

fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

/// Says whether anything follows the padding.
fn skip_padding(input: &mut Stream<'_>) -> bool {
    loop {
        let rest = input.peek(1);
        match rest.iter().take_while(|byte| is_padding(**byte)).count() {
            0 => return !rest.is_empty(),
            padding => input.consume(padding),
        }
    }
}

/// How [`drain`] ended.
enum Drained {
    All,
    NotGrib,
    TooLarge,
    Stopped(Error),
}

/// Appends one stream's bytes to `plain`.
fn drain(mut stream: impl Read, plain: &mut Vec<u8>, limit: u64) -> io::Result<Drained> {
    loop {
        let before = plain.len() as u64;
        if let Err(stopped) = parallel::check_stop() {
            return Ok(Drained::Stopped(stopped));
        }
        if plain.try_reserve(OUTPUT_STEP as usize).is_err() {
            return Ok(Drained::TooLarge);
        }
        let added = stream.by_ref().take(OUTPUT_STEP).read_to_end(plain)? as u64;
        if before + added > limit {
            return Ok(Drained::TooLarge);
        }
        if (before + 1..=before + added).contains(&MAX_PREAMBLE_BYTES)
            && Wrapper::of(plain).is_none()
            && !plain.windows(4).any(|word| word == b"GRIB")
        {
            return Ok(Drained::NotGrib);
        }
        if added < OUTPUT_STEP {
            return Ok(Drained::All);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::in_memory;

    #[test]
    fn the_cache_grows_for_a_file_that_keeps_coming_back() {
        let (cache, encoding) = (InflatedFiles::with_capacity(4 * CACHE_OVERHEAD), Method::Gzip.into());
        let inflations_in_a_round = || {
            let inflates = |&offset: &u64| {
                let (name, validator) = (String::new(), String::new());
                let key = CacheKey { name, offset, size: 0, validator, encoding, trailer: 0 };
                let mut has_inflated = false;
                let inflate = || {
                    has_inflated = true;
                    encoding.inflate_all(&*in_memory("", "".into()), 0)
                };
                cache.get_or_inflate(&key, inflate).unwrap();
                has_inflated
            };
            (0..40).filter(inflates).count()
        };
        let rounds = [(); 6].map(|()| inflations_in_a_round());
        assert!(rounds[1] > 30 && rounds[5] == 0, "{rounds:?}");
    }
}
