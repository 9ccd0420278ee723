//! The keys of a template in octet order, from the layout tables.
//!
//! A row lists `key:width` (`key:s4` is signed; `key:ieee` and `key:ibm` are real), `@row` for
//! another row's keys, and `count( keys )` for keys that repeat as often as an earlier key says.

use foldhash::HashMap;

use super::{Key, rows};
use crate::fork_safe::{Lazy, Once};
use crate::message::Octets;

const TABLES: [&str; 2] =
    [include_str!("../../tables/layouts.tsv"), include_str!("../../tables/local-layouts.tsv")];

/// What parsing a field does with a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It stays in the series.
    Kept,
    /// It changes from run to run and says nothing of the field.
    Varying,
    /// The unit of the forecast time.
    ForecastUnit,
    /// The step, or the start of a window.
    ForecastTime,
    /// The start of the date that ends the window.
    End,
    /// The start of the date of a run that a local-time product draws on.
    Run,
    /// The statistic over a time range, which is that range's first octet.
    Statistic,
    /// The unit of a time range's length.
    RangeUnit,
    /// The length of a time range.
    RangeLength,
    /// The month that one of ECMWF's seasonal products describes, as `YYYYMM`.
    VerifyingMonth,
    /// That month's lead.
    ForecastMonth,
    /// ECMWF's date of the model version, in a hindcast.
    ReferenceDate,
}

impl Role {
    fn of(name: &str) -> Self {
        const VARYING: [&str; 15] = [
            "AfterDataCutoff",
            "OfEndOfOverallTimeInterval",
            "InLocalTime",
            "ForLocalTime",
            "numberOfMissingInStatisticalProcess",
            "wallClock",
            "OfStandardDeviation",
            "FromEnsembleMean",
            "ensembleForecastNumbers",
            "uuidOfDataGroup",
            "OfStartOfVerificationPeriod",
            "numberOfForecastsInVerification",
            "sampleSizeOfReferencePeriod",
            "numberOfRadarSitesUsed",
            "_",
        ];
        match name {
            "indicatorOfUnitForForecastTime" => Self::ForecastUnit,
            "forecastTime" => Self::ForecastTime,
            "yearOfEndOfOverallTimeInterval" => Self::End,
            "yearOfForecastUsedInLocalTime" => Self::Run,
            "typeOfStatisticalProcessing" => Self::Statistic,
            "indicatorOfUnitForTimeRange" => Self::RangeUnit,
            "lengthOfTimeRange" => Self::RangeLength,
            "verifyingMonth" => Self::VerifyingMonth,
            "forecastMonth" => Self::ForecastMonth,
            "referenceDate" => Self::ReferenceDate,
            "yearOfStartOfReferencePeriod" | "numberOfForecastsUsedInLocalTime" => Self::Kept,
            // A model climate's period slides with the run, so only its year is kept.
            _ if name.ends_with("OfStartOfReferencePeriod") => Self::Varying,
            _ if VARYING.iter().any(|part| name.contains(part)) => Self::Varying,
            _ => Self::Kept,
        }
    }
}

/// How a key's octets code its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Unsigned,
    Signed,
    Ieee,
    Ibm,
}

/// One key of a layout.
#[derive(Clone, Copy, Debug)]
pub struct Item {
    pub name: &'static str,
    pub width: usize,
    pub(crate) role: Role,
    pub form: Form,
    /// Where to remember its value, if it is the length of a list.
    counter: Option<usize>,
}

impl Item {
    /// The key, from its own octets.
    #[inline]
    pub fn read(&self, octets: &[u8]) -> Key {
        let section = Octets::new(octets, self.name);
        let value = if self.form == Form::Signed {
            section.signed(1, self.width)
        } else {
            section.unsigned(1, self.width).map(u64::cast_signed)
        };
        Key {
            name: self.name,
            value: value.unwrap_or(0),
            missing: octets.iter().all(|&octet| octet == u8::MAX),
        }
    }
}

/// Keys that occur once, or as often as a counter says.
#[derive(Debug, Default)]
struct Block {
    items: Vec<Item>,
    counter: Option<usize>,
}

/// The keys of one template or local definition, in octet order.
#[derive(Debug)]
pub struct Template {
    blocks: Vec<Block>,
}

/// More lists than any template has.
const COUNTERS: usize = 8;

/// How far a walk came.
#[derive(Clone, Copy, Debug)]
pub struct Walked {
    /// The octets that the visited keys take.
    pub length: usize,
    /// The first key that the octets lack, if they end early.
    pub(crate) lacks: Option<&'static str>,
}

impl Template {
    /// The layout in row `family.number`, read on first use.
    pub fn get(family: &'static str, number: u16) -> Option<&'static Self> {
        type Numbered = HashMap<(&'static str, u16), (&'static str, Once<Template>)>;
        static NUMBERED: Lazy<Numbered> = Lazy::new(|| {
            let numbered = |row: &'static str| {
                let (name, text) = row.split_once('\t')?;
                let (family, number) = name.split_once('.')?;
                Some(((family, number.parse().ok()?), (text, Once::new())))
            };
            TABLES.iter().flat_map(|table| table.lines()).filter_map(numbered).collect()
        });
        NUMBERED.get(&(family, number)).map(|(text, layout)| layout.get_or_init(|| Self::from_text(text)))
    }

    fn from_text(text: &'static str) -> Self {
        let mut layout = Self { blocks: vec![Block::default()] };
        layout.append(text);
        layout
    }

    fn append(&mut self, text: &'static str) {
        for token in text.split(' ') {
            if let Some(name) = token.strip_prefix('@') {
                let row = TABLES.iter().find_map(|table| rows::matching(table, name).next());
                self.append(row.expect("a layout includes only rows that exist"));
            } else if let Some((name, form)) = token.split_once(':') {
                let (form, width) = match form {
                    "ieee" => (Form::Ieee, "4"),
                    "ibm" => (Form::Ibm, "4"),
                    _ => form.strip_prefix('s').map_or((Form::Unsigned, form), |width| (Form::Signed, width)),
                };
                let width = width.parse().expect("a width is a number");
                let item = Item { name, width, role: Role::of(name), form, counter: None };
                self.blocks.last_mut().expect("there is always a block").items.push(item);
            } else {
                let counter = token.strip_suffix('(').map(|name| self.counter_for(name));
                self.blocks.push(Block { items: Vec::new(), counter });
            }
        }
    }

    fn counter_for(&mut self, name: &str) -> usize {
        let next = self.blocks.iter().filter(|block| block.counter.is_some()).count();
        let mut items = self.blocks.iter_mut().flat_map(|block| &mut block.items);
        *items.rfind(|item| item.name == name).expect("a list follows its length").counter.get_or_insert(next)
    }

    /// Visits each key that `octets` hold, with its offset.
    #[inline]
    pub fn walk(&self, octets: &[u8], mut visit: impl FnMut(&Item, usize)) -> Walked {
        let (mut length, mut counts) = (0, [0; COUNTERS]);
        for block in &self.blocks {
            for _ in 0..block.counter.map_or(1, |counter| counts[counter]) {
                for item in &block.items {
                    let Some(own) = octets.get(length..length + item.width) else {
                        return Walked { length, lacks: Some(item.name) };
                    };
                    if let Some(counter) = item.counter {
                        counts[counter] = item.read(own).value;
                    }
                    visit(item, length);
                    length += item.width;
                }
            }
        }
        Walked { length, lacks: None }
    }

    /// Visits each key that `octets` hold, with its value.
    pub(crate) fn read(&self, octets: &[u8], mut visit: impl FnMut(Role, Key)) {
        self.walk(octets, |item, at| visit(item.role, item.read(&octets[at..at + item.width])));
    }
}
