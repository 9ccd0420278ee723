//! Published inventories (NOAA's `.idx` and `.inv`, ECMWF's `.index`) as guides to a remote file.
//!
//! A sidecar only says where to look, so that all headers can be fetched at once. What a field is
//! comes from its headers, and a wrong sidecar costs time, not fields.

use std::ops::Range;

use serde::Deserialize;

use super::messages::{Reader, scan_with_hints};
use super::window::{SHORT_ON_NETWORK, Window, look_ahead};
use super::{Found, Headers, scan};
use crate::Result;
use crate::message::FetchedBytes;
use crate::message::sections::{END_MARKER, Halt, MAGIC, Walk, find_start};
use crate::source::{Medium, Pieces, Source, Storage};

type Rename = fn(&str) -> String;
type MayDescribe<'a> = dyn Fn(&str, &Headers<'_>) -> bool + 'a;

/// The names to try: first those of NOAA and ECMWF, then the rarer ones.
const NAMES: [&[Rename]; 2] = [
    &[|path| format!("{path}.idx"), |path| format!("{}.index", stem(path))],
    &[
        |path| format!("{path}.inv"),
        |path| format!("{path}.index"),
        |path| format!("{}.inv", stem(path)),
        |path| format!("{}.idx", stem(path)),
    ],
];
/// Under a rate limit a file arrives in long blocks, of which few are kept. So all the headers of a few
/// messages are taken before the next, or each round would download the file again.
const BATCH_UNDER_RATE_LIMIT: usize = 16;
/// Headers that lie behind a bitmap or an earlier field take another round of requests. Past this many
/// rounds, the scan fetches the rest one by one.
const MAX_ROUNDS: usize = 16;
/// The most padding and bulletin header that may lie between listed messages.
const MAX_GAP: u64 = 512;

fn stem(path: &str) -> &str {
    path.rsplit_once('.').filter(|(_, extension)| !extension.contains('/')).map_or(path, |(stem, _)| stem)
}

/// What a sidecar says of one message.
#[derive(Debug, PartialEq, Eq)]
struct ListedMessage {
    offset: u64,
    continuity: Continuity,
    /// One for each field.
    lines: Vec<String>,
    wanted: bool,
}

/// What a line gives besides an offset, by which a missing line is noticed.
#[derive(Debug, PartialEq, Eq)]
enum Continuity {
    Number(usize),
    Length(u64),
}

#[derive(Deserialize)]
struct EcmwfLine {
    #[serde(rename = "_offset")]
    offset: u64,
    #[serde(rename = "_length")]
    length: u64,
}

fn parse_line(line: &str, wanted: bool) -> Option<ListedMessage> {
    if line.starts_with('{') {
        let EcmwfLine { offset, length } = serde_json::from_str(line).ok()?;
        return Some(ListedMessage {
            offset,
            continuity: Continuity::Length(length),
            lines: vec![line.to_owned()],
            wanted,
        });
    }
    let mut columns = line.split(':');
    let number = columns.next()?.split('.').next()?.parse().ok()?;
    let offset = columns.next()?.parse().ok()?;
    Some(ListedMessage {
        offset,
        continuity: Continuity::Number(number),
        lines: vec![line.to_owned()],
        wanted,
    })
}

/// The messages in file order, as far as the sidecar can be read and the file goes.
fn parse(sidecar: &[u8], size: u64, may_want: &dyn Fn(&str) -> bool) -> Vec<ListedMessage> {
    let text = String::from_utf8_lossy(sidecar);
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut listed: Vec<ListedMessage> = lines.map_while(|line| parse_line(line, may_want(line))).collect();
    // A last line without its newline may have been cut anywhere.
    if let Some(last) = listed.last_mut().filter(|_| !text.ends_with('\n')) {
        last.wanted = true;
    }
    listed.sort_by_key(|message| message.offset);
    listed.dedup_by(|field, message| {
        let same = field.offset == message.offset;
        if same {
            message.wanted |= field.wanted;
            message.lines.append(&mut field.lines);
        }
        same
    });
    listed.retain(|message| message.offset < size);
    listed
}

/// [`scan`] of a remote file, led by its published sidecar if it has a sound one.
///
/// Messages may be skipped if `may_want` refuses each of their sidecar lines, provided that the
/// lines of all messages that are read `may_describe` their fields.
pub(crate) fn scan_with_sidecar(
    storage: &Storage,
    source: &dyn Source,
    may_want: &dyn Fn(&str) -> bool,
    may_describe: &MayDescribe<'_>,
    visit: &mut dyn FnMut(Found<'_>) -> Result<()>,
) -> Result<()> {
    if source.medium() == Medium::Network && may_have_several_messages(source)? {
        for names in NAMES {
            let sidecars = storage.remote().sidecars(source, names)?;
            let mut listings = sidecars.iter().map(|sidecar| parse(sidecar, source.size(), may_want));
            if let Some(listed) = listings.find(|listed| !listed.is_empty()) {
                let is_limited = storage.remote().is_rate_limited(source);
                let batch = if is_limited { BATCH_UNDER_RATE_LIMIT } else { listed.len() };
                return scan_listed(source, &listed, batch, may_describe, visit);
            }
        }
    }
    scan(source, visit)
}

/// Whether the first message ends before the file does. This costs no request beyond the scan's first.
fn may_have_several_messages(source: &dyn Source) -> Result<bool> {
    let mut window = Window::new(source);
    let page = window.bytes(0..MAX_GAP)?;
    let Some(start) = find_start(page) else { return Ok(false) };
    let first = Walk::begin(&page, start as u64, source.size(), None);
    Ok(first.map_or(true, |walk| walk.message_end() + MAX_GAP < source.size()))
}

/// Fetches the headers of `batch` messages at a time, and then scans them.
fn scan_listed(
    source: &dyn Source,
    listed: &[ListedMessage],
    batch: usize,
    may_describe: &MayDescribe<'_>,
    visit: &mut dyn FnMut(Found<'_>) -> Result<()>,
) -> Result<()> {
    let mut hints = Pieces::default();
    if listed.iter().any(|message| !message.wanted) && has_no_hole(listed) {
        // The first and last messages show whether the sidecar is this file's, and all of it.
        let chosen: Vec<usize> =
            (0..listed.len()).filter(|&at| listed[at].wanted || at == 0 || at + 1 == listed.len()).collect();
        chosen.chunks(batch).try_for_each(|some| prefetch(source, listed, some, &mut hints))?;
        let mut reader = Reader::new(source, hints);
        if agrees(&mut reader, listed, &chosen, may_describe)? {
            for (message, number) in listed.iter().zip(1..).filter(|(message, _)| message.wanted) {
                reader.window.pieces.clear();
                let end = reader.check(message.offset)??;
                reader.report(&(message.offset..end), number, visit)?;
            }
            return Ok(());
        }
        hints = reader.window.hints;
    }
    // Short messages are quicker to read through than to ask for one by one.
    if source.size() / listed.len() as u64 >= SHORT_ON_NETWORK {
        let all: Vec<usize> = (0..listed.len()).collect();
        all.chunks(batch).try_for_each(|some| prefetch(source, listed, some, &mut hints))?;
    }
    scan_with_hints(source, hints, visit)
}

fn has_no_hole(listed: &[ListedMessage]) -> bool {
    listed[0].offset <= MAX_GAP
        && listed.iter().enumerate().all(|(at, message)| match message.continuity {
            Continuity::Number(number) => number == at + 1,
            Continuity::Length(length) => listed.get(at + 1).is_none_or(|next| {
                (next.offset - message.offset).checked_sub(length).is_some_and(|gap| gap <= MAX_GAP)
            }),
        })
}

/// Where the message at `at` must have ended.
fn limit(listed: &[ListedMessage], at: usize, size: u64) -> u64 {
    listed.get(at + 1).map_or(size, |next| next.offset)
}

/// Fetches the headers and end markers of the `chosen` messages, a round of requests at a time.
fn prefetch(
    source: &dyn Source,
    listed: &[ListedMessage],
    chosen: &[usize],
    held: &mut Pieces,
) -> Result<()> {
    let size = source.size();
    let ahead = look_ahead(size / listed.len() as u64);
    let within = |start: u64, end: u64| start..end.saturating_add(ahead).min(size);
    let boundary = |offset: u64| within(offset.saturating_sub(ahead / 4), offset);
    let edges = chosen.iter().flat_map(|&at| [listed[at].offset, limit(listed, at, size)]);
    let mut wanted: Vec<Range<u64>> = edges.map(boundary).collect();
    for _ in 0..MAX_ROUNDS {
        if wanted.is_empty() {
            break;
        }
        held.fetch(source, &wanted, 0)?;
        let needs =
            chosen.iter().filter_map(|&at| next_need(held, listed[at].offset..limit(listed, at, size)));
        wanted = needs
            .map(|range| within(range.start, range.end))
            .filter(|range| held.range(range.clone()).is_none())
            .collect();
    }
    Ok(())
}

/// What the message that starts `room` still needs, unless it is complete or unsound.
fn next_need(held: &Pieces, room: Range<u64>) -> Option<Range<u64>> {
    let walk = || {
        // Any bitmap will do for one that is reused, since only headers matter here.
        let mut walk = Walk::begin(held, room.start, room.end, Some(room.clone()))?;
        while let Some(field) = walk.next_field(held)? {
            field.headers(|range| held.range(range))?;
        }
        Ok(())
    };
    match walk() {
        Err(Halt::Needs(range)) => Some(range),
        Ok(()) | Err(Halt::Fault(_)) => None,
    }
}

/// Whether each chosen message is sound without those skipped, as described, and followed by the next.
fn agrees(
    reader: &mut Reader<'_>,
    listed: &[ListedMessage],
    chosen: &[usize],
    may_describe: &MayDescribe<'_>,
) -> Result<bool> {
    let size = reader.window.size;
    for &at in chosen {
        let (message, limit) = (&listed[at], limit(listed, at, size));
        reader.window.pieces.clear();
        reader.bitmap = None;
        let Ok(end) = reader.check(message.offset)? else { return Ok(false) };
        let (mut lines, mut is_described) = (message.lines.iter(), true);
        reader.report(&(message.offset..end), 0, &mut |found| {
            if let Found::Field { headers, .. } = found {
                is_described &= lines.next().is_some_and(|line| may_describe(line, headers));
            }
            Ok(())
        })?;
        if !is_described || limit.checked_sub(end).is_none_or(|gap| gap > MAX_GAP) {
            return Ok(false);
        }
        let after = reader.window.bytes(end..limit + MAGIC.len() as u64)?;
        let next = after.windows(MAGIC.len()).position(|word| word == MAGIC || word == END_MARKER);
        if next.map_or(size, |gap| end + gap as u64) != limit {
            return Ok(false);
        }
    }
    Ok(true)
}
