//! Whole files compressed with gzip or bzip2, inflated in memory.

mod cache;

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use cache::cache;
use serde::{Deserialize, Serialize};

use super::memory::MemoryFile;
use super::{MAX_PREAMBLE_BYTES, Medium, Source, is_padding};
use crate::{Error, ErrorKind, Result, parallel};

/// The most that a compressed file may inflate to.
pub const MAX_INFLATED_BYTES: u64 = 2 << 30;
/// How much is read, or inflated, at a time.
const INPUT_STEP: u64 = 8 << 20;
const OUTPUT_STEP: u64 = MAX_PREAMBLE_BYTES;
const SIGNATURE: usize = 4;

/// How a whole file is compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// Plain bytes.
    #[default]
    None,
    /// gzip, of one member or several.
    Gzip,
    /// bzip2, of one stream or several.
    Bzip2,
}

impl Compression {
    /// Tells the compression from the file's first bytes.
    pub fn detect(source: &dyn Source) -> Result<Self> {
        let mut signature = [0; SIGNATURE];
        if source.size() >= SIGNATURE as u64 {
            source.read_into(0, &mut signature)?;
        }
        Ok(Self::of(&signature))
    }

    /// The compression whose signature `start` has.
    pub(crate) fn of(start: &[u8]) -> Self {
        match start {
            [0x1f, 0x8b, 8, ..] => Self::Gzip,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Bzip2,
            _ => Self::None,
        }
    }

    /// The plain bytes of `source`, inflated in memory. `None` gives `source` itself.
    ///
    /// A bounded cache keeps a file from being inflated again for each of its fields.
    pub fn inflate(self, source: Arc<dyn Source>) -> Result<Arc<dyn Source>> {
        if self == Self::None {
            return Ok(source);
        }
        // Both formats end in a checksum, which tells apart versions that the validator may not.
        let checksum = || {
            let (mut checksum, length) = ([0; 8], source.size().min(8));
            source.read_into(source.size() - length, &mut checksum[..length as usize]).map(|()| checksum)
        };
        // A server compares the validator itself, so a request is needed only to confirm a hit.
        let guarded = source.medium() == Medium::Network && !source.validator().is_empty();
        let last_bytes = if guarded { [0; 8] } else { checksum()? };
        let slot = cache().slot_for((
            source.name().to_owned(),
            source.size(),
            source.validator().to_owned(),
            last_bytes,
        ));
        if guarded && slot.get().is_some() {
            checksum()?;
        }
        let inflated =
            slot.get_or_init(|| self.inflate_all(&*source, MAX_INFLATED_BYTES).map(Arc::new)).clone();
        cache().trim();
        match inflated {
            // It was another reader of the same file that gave up.
            Err(error) if error.kind() == ErrorKind::Interrupted && parallel::check_stop().is_ok() => {
                self.inflate(source)
            }
            inflated => Ok(inflated?),
        }
    }

    pub(super) fn inflate_all(self, source: &dyn Source, limit: u64) -> Result<MemoryFile> {
        let mut input = Input { source, next: 0, unread: Bytes::new(), failure: None };
        let (mut plain, mut flaw, mut next) = (Vec::new(), None, Some(self));
        loop {
            let sound = plain.len();
            let outcome = match next {
                Some(Self::Bzip2) => drain(bzip2::bufread::BzDecoder::new(&mut input), &mut plain, limit),
                Some(Self::Gzip) => drain(flate2::bufread::GzDecoder::new(&mut input), &mut plain, limit),
                // Plain messages may have been appended, which gzip itself would drop.
                _ => drain(&mut input, &mut plain, limit),
            };
            next = input.next_member();
            if let Some(failure) = input.failure {
                return Err(failure);
            }
            match outcome {
                Ok(Drained::Member) if next.is_some() => continue,
                Ok(Drained::Member | Drained::NotGrib) => {}
                Ok(Drained::TooLarge) => {
                    let cause =
                        format!("the file inflates to more than {} MiB; unpack it first", plain.len() >> 20);
                    return Err(Error::limit(cause).in_file(source.name()));
                }
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    flaw = Some(Error::damaged("the compressed file is cut short; fetch it again"));
                }
                Err(error) => {
                    // Corruption shows only some way after it starts, so none of the member is trusted.
                    plain.truncate(sound);
                    flaw = Some(Error::damaged(format!(
                        "the compressed data is corrupt ({error}); fetch it again"
                    )));
                }
            }
            plain.shrink_to_fit();
            let (name, validator) = (source.name().to_owned(), source.validator().to_owned());
            return Ok(MemoryFile { name, bytes: plain.into(), validator, flaw });
        }
    }
}

enum Drained {
    Member,
    NotGrib,
    TooLarge,
}

/// Appends one member's bytes to `plain`.
fn drain(mut member: impl Read, plain: &mut Vec<u8>, limit: u64) -> io::Result<Drained> {
    loop {
        let before = plain.len() as u64;
        if plain.try_reserve(OUTPUT_STEP as usize).is_err() {
            return Ok(Drained::TooLarge);
        }
        let added = member.by_ref().take(OUTPUT_STEP).read_to_end(plain)? as u64;
        if before + added > limit {
            return Ok(Drained::TooLarge);
        }
        if (before + 1..=before + added).contains(&MAX_PREAMBLE_BYTES)
            && !plain.windows(4).any(|word| word == b"GRIB")
        {
            return Ok(Drained::NotGrib);
        }
        if added < OUTPUT_STEP {
            return Ok(Drained::Member);
        }
    }
}

/// A source as a stream.
struct Input<'a> {
    source: &'a dyn Source,
    next: u64,
    unread: Bytes,
    /// Kept here, since a decoder's error cannot tell a failed read from corrupt data.
    failure: Option<Error>,
}

impl Input<'_> {
    /// Passes over padding, and tells how what follows it is compressed, if anything does.
    fn next_member(&mut self) -> Option<Compression> {
        loop {
            let rest = self.fill_buf().ok().filter(|rest| !rest.is_empty())?;
            match rest.iter().take_while(|byte| is_padding(**byte)).count() {
                0 => return Some(Compression::of(rest)),
                padding => self.consume(padding),
            }
        }
    }
}

impl BufRead for Input<'_> {
    /// Gives at least a signature's length, short of the end.
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unread.len() < SIGNATURE && self.next < self.source.size() && self.failure.is_none() {
            let range = self.next - self.unread.len() as u64..self.source.size().min(self.next + INPUT_STEP);
            self.next = range.end;
            match self.source.read(&[range]) {
                Ok(mut pieces) => self.unread = pieces.pop().unwrap_or_default(),
                Err(error) => self.failure = Some(error),
            }
        }
        Ok(&self.unread)
    }

    fn consume(&mut self, amount: usize) {
        self.unread.advance(amount);
    }
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}
