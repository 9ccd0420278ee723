//! Finds the messages of a file, among padding, junk and damage.

use std::ops::Range;

use super::other::{describe_other_file, is_bystander, is_sidecar, promises_grib};
use super::window::Window;
use super::{Extent, Found};
use crate::message::FetchedBytes;
use crate::message::sections::{END_MARKER, FieldSections, INDICATOR_1, MAGIC, Walk, big_endian, find_start};
use crate::source::{Container, MAX_PREAMBLE_BYTES, Medium, Pieces, Source, Wrapper, is_padding};
use crate::{Error, ErrorKind, Result};

/// A scan gives up on a file after this many damaged messages.
const MAX_DAMAGED_MESSAGES: u32 = 100_000;
/// Damaged messages can overlap, which makes a scan read the same bytes again. So it also gives up once they
/// have cost this many times the size of the file, plus [`FREE_WASTE`] bytes.
const MAX_WASTED_PASSES: u64 = 8;
const FREE_WASTE: u64 = 256 << 20;
/// How many bytes of that cost each field of a damaged message counts as.
const FIELD_COST: u64 = 32;
/// How much of each end of a stretch of junk is examined.
const EDGE: u64 = 512;
/// Bulletin headers and record markers between messages are shorter than this.
const LONGEST_GAP: u64 = 160;
/// How many of the last places where a message may start inside another are tried.
const MAX_HIDDEN_STARTS: usize = 16;
/// A shorter message is not worth further reads to look for another inside it.
const WORTH_A_GUESS: u64 = 64 << 10;
const REMEDY: &str = "it is left out, so fetch or write the file again to recover it";

/// Finds every field in file order, reading headers only. A file that is not GRIB yields nothing.
pub(crate) fn scan(source: &dyn Source, visit: &mut dyn FnMut(Found<'_>) -> Result<()>) -> Result<()> {
    scan_with_hints(source, Pieces::default(), visit)
}

/// [`scan`], with some of the file fetched already.
pub(super) fn scan_with_hints(
    source: &dyn Source,
    hints: Pieces,
    visit: &mut dyn FnMut(Found<'_>) -> Result<()>,
) -> Result<()> {
    FileScan { reader: Reader::new(source, hints), visit, messages: 0, damaged: 0, wasted: 0 }.run()
}

/// Reads one message at a time.
pub(super) struct Reader<'a> {
    pub(super) window: Window<'a>,
    /// The fields of the last message, as far as it was sound.
    pub(super) fields: Vec<FieldSections>,
    /// The last bitmap section, unless a later one may have been missed.
    pub(super) bitmap: Option<Range<u64>>,
    /// The length of the last message whose framing was sound.
    last_length: u64,
}

impl<'a> Reader<'a> {
    pub(super) fn new(source: &'a dyn Source, hints: Pieces) -> Self {
        let mut window = Window::new(source);
        window.hints = hints;
        Self { window, fields: Vec::new(), bitmap: None, last_length: 0 }
    }

    /// Checks the message at `start` and gives its end. The outer error is a failed read; the inner, damage.
    pub(super) fn check(&mut self, start: u64) -> Result<Result<u64>> {
        self.fields.clear();
        let (size, bitmap) = (self.window.size, self.bitmap.take());
        let mut walk = match self.window.satisfy(|held| Walk::begin(held, start, size, bitmap.clone()))? {
            Ok(walk) => walk,
            Err(damage) => return Ok(Err(damage)),
        };
        let message = start..walk.message_end();
        self.window.plan_search(&message);
        let mut walked = self.window.satisfy(|held| {
            while let Some(field) = walk.next_field(held)? {
                self.fields.push(field);
            }
            Ok(walk.message_end())
        })?;
        if walked.is_ok()
            && let Some(next) = self.hidden_message(&message)?
        {
            let cause = format!("the message is cut short: another starts {} bytes into it", next - start);
            walked = Err(Error::damaged(cause));
        }
        self.bitmap = walk.reusable_bitmap.filter(|_| walked.is_ok());
        Ok(walked)
    }

    /// The start of a message that lies inside `message` and yet reaches its end.
    ///
    /// That shows `message` to be cut short, with a length that happens to lead to a later 7777.
    fn hidden_message(&mut self, message: &Range<u64>) -> Result<Option<u64>> {
        let size = self.window.size;
        let window = &mut self.window;
        let is_suspect = may_be_rest_of_message(window.bytes(message.end..message.end + LONGEST_GAP)?);
        let searched = window.starts_within(message, is_suspect)?;
        let guessed = self.guess_starts(message)?;
        let window = &mut self.window;
        for start in searched.into_iter().rev().take(MAX_HIDDEN_STARTS).chain(guessed) {
            let Ok(walk) = window.satisfy(|held| Walk::begin(held, start, size, None))? else { continue };
            let end = walk.message_end();
            if end >= message.end && window.bytes(end - END_MARKER.len() as u64..end)? == END_MARKER {
                return Ok(Some(start));
            }
        }
        Ok(None)
    }

    /// Where a message as long as one of its neighbours would start inside `message`, if one does.
    ///
    /// Simple packing gives a file few lengths, and a cutout of it reads too little to notice a cut.
    fn guess_starts(&mut self, message: &Range<u64>) -> Result<Vec<u64>> {
        let (window, length) = (&mut self.window, message.end - message.start);
        let last_length = std::mem::replace(&mut self.last_length, length);
        let is_simple = |field: &FieldSections| match (
            field.edition,
            window.pieces.range(field.representation.clone()).unwrap_or_default(),
        ) {
            (1, [_, _, _, flags, ..]) => flags & 0xc0 == 0,
            (_, section) => section.get(9..11) == Some(&[0, 0]),
        };
        if length < WORTH_A_GUESS
            || window.source.medium() != Medium::Disk
            || !self.fields.last().is_some_and(is_simple)
        {
            return Ok(Vec::new());
        }
        let next = Walk::begin(&window.pieces, message.end, window.size, None);
        let mut lengths = vec![last_length, next.map_or(0, |next| next.message_end() - message.end)];
        lengths.dedup();
        let mut starts = Vec::new();
        for other in lengths.into_iter().filter(|other| (INDICATOR_1..length).contains(other)) {
            let mut indicator = [0; INDICATOR_1 as usize];
            window.source.read_into(message.end - other, &mut indicator)?;
            starts.extend(find_start(&indicator).map(|_| message.end - other));
        }
        Ok(starts)
    }

    /// Visits the fields of the message that [`Self::check`] has just passed.
    pub(super) fn report(
        &mut self,
        range: &Range<u64>,
        message: u32,
        visit: &mut dyn FnMut(Found<'_>) -> Result<()>,
    ) -> Result<()> {
        let stands_alone = self.fields.len() == 1;
        for (field, part) in self.fields.iter().zip(u32::from(!stands_alone)..) {
            self.window.satisfy(|held| {
                let headers = &field.headers(|range| held.range(range))?;
                Ok(visit(Found::Field {
                    headers,
                    extent: Extent::new(field, range, stands_alone),
                    message,
                    part,
                }))
            })???;
        }
        Ok(())
    }
}

struct FileScan<'a> {
    reader: Reader<'a>,
    visit: &'a mut dyn FnMut(Found<'_>) -> Result<()>,
    /// The messages so far, damaged ones included.
    messages: u32,
    damaged: u32,
    /// The cost of the damaged messages, in bytes.
    wasted: u64,
}

impl FileScan<'_> {
    fn run(&mut self) -> Result<()> {
        let size = self.reader.window.size;
        // The end of the last message, or `None` if damage hides it.
        let (mut from, mut last_end) = (0, Some(0));
        while let Some(start) = self.find(from)? {
            from = start + MAGIC.len() as u64;
            if last_end != Some(start) && !has_sound_start(self.reader.window.bytes(start..start + 32)?) {
                continue;
            }
            if let Some(last_end) = last_end.filter(|&end| end < start) {
                self.examine_junk(last_end..start)?;
            }
            last_end = self.message(start)?;
            from = last_end.unwrap_or(from);
            if self.damaged >= MAX_DAMAGED_MESSAGES
                || self.wasted > FREE_WASTE + size.saturating_mul(MAX_WASTED_PASSES)
            {
                let cause = "the file is too damaged to search further; fetch or write it again";
                return self.tell(Error::limit(cause).at(from));
            }
        }
        last_end.map_or(Ok(()), |end| self.finish(end))
    }

    fn find(&mut self, from: u64) -> Result<Option<u64>> {
        let window = &mut self.reader.window;
        if self.messages == 0 && is_sidecar(window.source.name()) {
            return window.find(from, 1);
        }
        if self.messages == 0 && window.size > MAX_PREAMBLE_BYTES {
            if let Some(start) = window.find(from, MAX_PREAMBLE_BYTES)? {
                return Ok(Some(start));
            }
            if !ends_like_a_message(window.bytes(window.size - EDGE..window.size)?) {
                return Ok(None);
            }
        }
        window.find(from, window.size)
    }

    /// Reports the message at `start`, and gives its end if it is intact.
    fn message(&mut self, start: u64) -> Result<Option<u64>> {
        let fetched = self.reader.window.fetched;
        match self.reader.check(start)? {
            Ok(end) => {
                self.messages = self.messages.saturating_add(1);
                self.reader.report(&(start..end), self.messages, self.visit)?;
                let Reader { window, fields, .. } = &mut self.reader;
                let headers = fields.first().map_or(0, |first| first.representation.end - start);
                window.longest_headers = window.longest_headers.max(headers);
                window.adapt(end, self.messages.into());
                Ok(Some(end))
            }
            Err(damage) => {
                self.wasted +=
                    self.reader.window.fetched - fetched + self.reader.fields.len() as u64 * FIELD_COST;
                self.reader.window.pieces.clear();
                self.reader.window.adapt(0, 0);
                self.damage(damage.at(start)).map(|()| None)
            }
        }
    }

    /// Reports junk that is what remains of a message, or may hide some.
    fn examine_junk(&mut self, junk: Range<u64>) -> Result<()> {
        // Shorter than any message: padding or a bulletin header, and not worth a read.
        if junk.end - junk.start < 48 {
            return Ok(());
        }
        let window = &mut self.reader.window;
        let start = window.bytes(junk.start..junk.end.min(junk.start + EDGE))?;
        if junk.start > 0 && is_compressed(start) {
            self.reader.bitmap = None;
            let cause = "compressed data follows plain messages; split the file here, or unpack its parts before joining them";
            return self.damage(Error::unsupported(cause).at(junk.start));
        }
        // Text, and other WMO and ECMWF formats, may end as GRIB does.
        let is_other_format = start.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
            || start.windows(4).any(|word| matches!(word, b"BUFR" | b"CREX" | b"BUDG" | b"TIDE" | b"DIAG"));
        let end = junk.end.saturating_sub(EDGE).max(junk.start)..junk.end;
        if is_other_format || !ends_like_a_message(window.bytes(end)?) {
            return Ok(());
        }
        self.reader.bitmap = None;
        self.damage(Error::damaged("the start of a message is missing or overwritten").at(junk.start))
    }

    /// Examines what follows the last intact message, which ends at `end`.
    fn finish(&mut self, end: u64) -> Result<()> {
        let (source, size) = (self.reader.window.source, self.reader.window.size);
        if let Some(flaw) = source.flaw() {
            return self.tell(flaw.clone().at(end));
        }
        if self.messages == 0 {
            return self.examine_other_file();
        }
        let rest = self.reader.window.bytes(end..end + EDGE)?;
        if rest.len() < 8 && rest.starts_with(MAGIC) {
            let cause = format!("the message is cut short after {} bytes", rest.len());
            return self.damage(Error::damaged(cause).at(end));
        }
        // Writing over a longer file leaves the end of an old message, which is harmless. A message that has
        // lost only its start still has a section whose length leads to the end of the file.
        let leads_to_end = |(at, length): (u64, &[u8])| big_endian(length).abs_diff(size - at) <= 16;
        let is_suspect = is_compressed(rest) || (end..).zip(rest.windows(3)).any(leads_to_end);
        if is_suspect { self.examine_junk(end..size) } else { Ok(()) }
    }

    /// Reports a file with no message if it ends like one, or if its name promises GRIB.
    fn examine_other_file(&mut self) -> Result<()> {
        let (source, size) = (self.reader.window.source, self.reader.window.size);
        if is_bystander(source.name()) {
            return Ok(());
        }
        self.examine_junk(0..size)?;
        if promises_grib(source.name()) && self.messages == 0 {
            let cause = describe_other_file(self.reader.window.bytes(0..EDGE)?);
            return self.tell(Error::unsupported(cause));
        }
        Ok(())
    }

    fn damage(&mut self, error: Error) -> Result<()> {
        self.messages = self.messages.saturating_add(1);
        self.damaged += 1;
        let error = match (error.kind(), error.offset()) {
            (ErrorKind::Damaged, Some(offset)) => {
                Error::damaged(format!("{}; {REMEDY}", error.cause())).at(offset)
            }
            _ => error,
        };
        self.tell(error)
    }

    fn tell(&mut self, error: Error) -> Result<()> {
        (self.visit)(Found::Damage(error.in_file(self.reader.window.source.name())))
    }
}

/// Whether the first section is likely enough to tell a message from another format's "GRIB".
fn has_sound_start(start: &[u8]) -> bool {
    match start.get(..23) {
        Some(first) if first[7] == 1 => (24..1 << 16).contains(&big_endian(&first[8..11])),
        Some(second) => second[20] == 1 && big_endian(&second[16..20]) < 1 << 16,
        None => true,
    }
}

/// Whether the bytes after an end marker suggest that it was a chance 7777 in the data of a later message.
fn may_be_rest_of_message(after: &[u8]) -> bool {
    let gap = &after[..find_start(after).unwrap_or(after.len())];
    gap.iter()
        .rfind(|&&byte| !is_padding(byte))
        .is_some_and(|&last| last == b'7' || gap.len() as u64 == LONGEST_GAP)
}

/// Whether `bytes` end with the end marker, but for padding or a bulletin's trailer.
fn ends_like_a_message(bytes: &[u8]) -> bool {
    bytes.iter().rposition(|&byte| !is_padding(byte)).is_some_and(|last| bytes[..=last].ends_with(END_MARKER))
}

fn is_compressed(bytes: &[u8]) -> bool {
    let first = bytes.iter().position(|&byte| !is_padding(byte));
    first.is_some_and(|first| {
        matches!(
            Wrapper::of(&bytes[first..]),
            Some(Wrapper::Compressed(_) | Wrapper::Container(Container::Zip))
        )
    })
}
