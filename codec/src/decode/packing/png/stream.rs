//! A PNG's chunks, and its image data inflated through a small window.

use fdeflate::Decompressor;

use crate::message::Octets;
use crate::{Error, Result};

const SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";
/// How far back deflate can refer.
const HISTORY: usize = 32 << 10;
/// The most that [`Inflater::take`] gives at once, and the least that is inflated at once.
pub(super) const STEP: usize = 32 << 10;
/// Large enough that moving the history is rare, and small enough for the second-level cache.
const WINDOW: usize = HISTORY + 6 * STEP;
/// No deflate stream grows by more than this.
const MAX_EXPANSION: usize = 1032;

/// The chunks that have not been read yet.
pub(super) struct Chunks<'a>(&'a [u8]);

impl<'a> Chunks<'a> {
    pub(super) fn new(png: &'a [u8]) -> Result<Self> {
        png.strip_prefix(SIGNATURE).map(Self).ok_or_else(|| Error::damaged("the data is not a PNG image"))
    }

    /// The body of the next chunk of type `name`. Its CRC is checked, because a read that stops early
    /// never reaches the checksum of the deflate stream.
    pub(super) fn find(&mut self, name: [u8; 4]) -> Result<&'a [u8]> {
        loop {
            let chunk = Octets::new(self.0, "the rest of the PNG image");
            let named_body = chunk.slice(5, (chunk.u32(1)? as usize).saturating_add(name.len()))?;
            let stored_crc = chunk.u32(5 + named_body.len())?;
            self.0 = &self.0[8 + named_body.len()..];
            if let Some(body) = named_body.strip_prefix(&name) {
                let mut crc = flate2::Crc::new();
                crc.update(named_body);
                if crc.sum() != stored_crc {
                    return Err(Error::damaged("a chunk of the PNG image fails its checksum"));
                }
                return Ok(body);
            }
        }
    }
}

/// The filtered rows of an image, as one stream of bytes.
pub(super) struct Inflater<'a> {
    chunks: Chunks<'a>,
    input: &'a [u8],
    decompressor: Box<Decompressor>,
    window: Vec<u8>,
    taken: usize,
    filled: usize,
}

impl<'a> Inflater<'a> {
    /// Opens a stream of `size` bytes.
    pub(super) fn new(chunks: Chunks<'a>, size: usize) -> Result<Self> {
        if size / MAX_EXPANSION > chunks.0.len() {
            return Err(cut_short());
        }
        let window = vec![0; size.saturating_add(1).min(WINDOW)];
        Ok(Self { chunks, input: &[], decompressor: Box::default(), window, taken: 0, filled: 0 })
    }

    /// The next `count` bytes, which are at most [`STEP`].
    #[inline]
    pub(super) fn take(&mut self, count: usize) -> Result<&[u8]> {
        while self.filled - self.taken < count {
            if self.decompressor.is_done() {
                return Err(cut_short());
            }
            self.inflate()?;
        }
        self.taken += count;
        Ok(&self.window[self.taken - count..self.taken])
    }

    /// Checks that the stream ends where the image does.
    pub(super) fn finish(mut self) -> Result<()> {
        while self.filled == self.taken {
            if self.decompressor.is_done() {
                return Ok(());
            }
            self.inflate()?;
        }
        Err(Error::damaged("the PNG image holds more data than its size allows"))
    }

    /// Fills more of the window, or moves on to the next chunk.
    fn inflate(&mut self) -> Result<()> {
        // Given less room than one match, fdeflate leaves what it writes out of its checksum.
        if self.filled + STEP > WINDOW {
            let dropped = self.filled - HISTORY.max(STEP);
            self.window.copy_within(dropped..self.filled, 0);
            self.taken -= dropped;
            self.filled -= dropped;
        }
        let end = self.window.len().min(self.filled + STEP);
        let (read, written) = self
            .decompressor
            .read(self.input, &mut self.window[..end], self.filled, false)
            .map_err(|_| Error::damaged("the compressed data of the PNG image is corrupt"))?;
        self.input = &self.input[read..];
        self.filled += written;
        if read == 0 && written == 0 && !self.decompressor.is_done() {
            self.input = self.chunks.find(*b"IDAT")?;
        }
        Ok(())
    }
}

fn cut_short() -> Error {
    Error::damaged("the PNG image holds less data than its size needs")
}
