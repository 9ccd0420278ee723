//! A source as a stream, for the libraries that read containers and compressed data.

use std::io::{self, BufRead, Read, Seek, SeekFrom};

use bytes::{Buf, Bytes};

use super::Source;
use crate::{Error, Result, parallel};

pub(super) struct Stream<'a> {
    source: &'a dyn Source,
    position: u64,
    /// The bytes from `position` on that have been fetched.
    unread: Bytes,
    /// How much is fetched at a time.
    step: u64,
    /// Kept here, since a library's error cannot tell a failed read from corrupt data.
    failure: Option<Error>,
}

impl<'a> Stream<'a> {
    pub(super) fn new(source: &'a dyn Source, step: u64) -> Self {
        Self { source, position: 0, unread: Bytes::new(), step, failure: None }
    }

    /// Fails if a read has. To a library, that looked like the end of the stream.
    pub(super) fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// At least `length` unread bytes, short of the end.
    pub(super) fn peek(&mut self, length: usize) -> &[u8] {
        let size = self.source.size();
        let fetched = self.position.saturating_add(self.unread.len() as u64);
        if self.unread.len() < length && fetched < size && self.failure.is_none() {
            let range = self.position..size.min(fetched + self.step);
            match parallel::check_stop().and_then(|()| self.source.read(&[range])) {
                Ok(mut pieces) => self.unread = pieces.pop().unwrap_or_default(),
                Err(error) => self.failure = Some(error),
            }
        }
        &self.unread
    }
}

impl BufRead for Stream<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.peek(1))
    }

    fn consume(&mut self, amount: usize) {
        self.unread.advance(amount);
        self.position += amount as u64;
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.peek(1).read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl Seek for Stream<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let target = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.source.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        let target = target.ok_or(io::ErrorKind::InvalidInput)?;
        match target.checked_sub(self.position).filter(|&ahead| ahead <= self.unread.len() as u64) {
            Some(ahead) => self.unread.advance(ahead as usize),
            None => self.unread.clear(),
        }
        self.position = target;
        Ok(target)
    }
}
