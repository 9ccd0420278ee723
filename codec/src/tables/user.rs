//! The user's own parameter tables: CSV with a header row, as docs/names.md describes.

use csv::{ReaderBuilder, StringRecord, Trim};
use foldhash::HashMap;

use super::code_word;
use super::parameter::{Code, Parameter, word};
use crate::product::{Keys, Series};
use crate::{Error, Result};

const COLUMNS: [&str; 9] =
    ["centre", "discipline", "category", "table", "number", "name", "long_name", "units", "missing"];

/// Columns for the user's own use. Any other is refused, since it may be a misspelling.
const REMARKS: [&str; 6] = ["comment", "comments", "note", "notes", "remark", "remarks"];

#[derive(Clone, Debug)]
struct UserRow {
    name: String,
    long_name: String,
    units: String,
    missing: Vec<f64>,
}

/// Rows by centre, in lower case and empty for any, and code.
#[derive(Clone, Debug, Default)]
pub(super) struct UserTable(HashMap<(String, Code), UserRow>);

impl UserTable {
    pub(super) fn add(&mut self, bytes: &[u8]) -> Result<()> {
        // No column's name has a delimiter in it, so the header row shows which one is used.
        let rows = bytes.split(|&byte| byte == b'\n').filter(|row| !row.starts_with(b"#"));
        let delimiter = rows.flatten().find(|byte| b",;\t".contains(byte));
        let mut reader = ReaderBuilder::new()
            .delimiter(delimiter.copied().unwrap_or(b','))
            .trim(Trim::All)
            .flexible(true)
            .has_headers(false)
            .comment(Some(b'#'))
            .from_reader(bytes);
        let mut columns = None;
        for record in reader.records() {
            let record =
                record.map_err(|error| Error::usage(format!("{error}; save the table as CSV in UTF-8")))?;
            if record.iter().all(str::is_empty) {
                continue;
            }
            let line = record.position().map_or(0, csv::Position::line);
            let at_line = |cause: String| Error::usage(format!("line {line}: {cause}"));
            match &columns {
                None => columns = Some(header(&record).map_err(at_line)?),
                Some(columns) => self.0.extend([entry(columns, &record).map_err(at_line)?]),
            }
        }
        columns.map(drop).ok_or_else(|| Error::usage("the table is empty"))
    }

    pub(super) fn find(&self, series: &Series, keys: &Keys) -> Option<Parameter> {
        if self.0.is_empty() {
            return None;
        }
        let code = Code::of(series, keys);
        let centres = [series.centre.to_string(), code_word("centre", series.centre.into()), String::new()];
        let entry = centres.into_iter().find_map(|centre| self.0.get(&(centre, code.clone())))?;
        let mut parameter = Parameter::renamed(series, keys, &entry.name, &entry.long_name, &entry.units);
        if !entry.missing.is_empty() {
            parameter.sentinels.clone_from(&entry.missing);
        }
        Some(parameter)
    }
}

/// The name of each column; empty for one that has no heading.
fn header(record: &StringRecord) -> Result<Vec<String>, String> {
    let spelled =
        |cell: &str| word(cell).to_lowercase().replace("center", "centre").replace("longname", "long_name");
    let columns: Vec<_> = record.iter().map(spelled).collect();
    let expected = format!("the first row must name the columns, from {},comment", COLUMNS.join(","));
    for (at, (column, cell)) in
        columns.iter().zip(record).enumerate().filter(|(_, (_, cell))| !cell.is_empty())
    {
        if !COLUMNS.contains(&column.as_str()) && !REMARKS.contains(&column.as_str()) {
            return Err(format!("{cell:?} is not a column; {expected}"));
        } else if columns[..at].contains(column) {
            return Err(format!("there are two columns {cell:?}"));
        }
    }
    Ok(columns)
}

fn entry(columns: &[String], record: &StringRecord) -> Result<((String, Code), UserRow), String> {
    if record
        .iter()
        .enumerate()
        .any(|(at, cell)| !cell.is_empty() && columns.get(at).is_none_or(String::is_empty))
    {
        return Err("a cell has no column; put text that has a comma in double quotes".into());
    }
    let cell = |name: &str| {
        columns.iter().position(|column| column == name).and_then(|at| record.get(at)).unwrap_or("")
    };
    let number = |name: &str| {
        let whole = cell(name)
            .parse::<f64>()
            .ok()
            .filter(|number| number.fract() == 0.0 && (0.0..256.0).contains(number));
        whole
            .map(|number| number as i64)
            .ok_or_else(|| format!("{name} is {:?}, not a number from 0 to 255", cell(name)))
    };
    let code = match (cell("table"), cell("discipline"), cell("category")) {
        ("", ..) => vec![number("discipline")?, number("category")?, number("number")?],
        (_, "", "") => vec![number("table")?, number("number")?],
        _ => return Err("give a table (GRIB1) or a discipline and category (GRIB2), not both".into()),
    };
    let name = cell("name");
    if word(name) != name || !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        return Err(format!(
            "name is {name:?}, but must be a letter and then letters, digits or underscores"
        ));
    }
    let code_of = |text: &str| text.parse().ok().filter(|code: &f64| code.is_finite());
    let missing = cell("missing").split_whitespace().map(code_of).collect::<Option<_>>();
    let missing = missing
        .ok_or_else(|| format!("missing is {:?}, not numbers with spaces between", cell("missing")))?;
    let entry = UserRow {
        name: name.into(),
        long_name: cell("long_name").into(),
        units: cell("units").into(),
        missing,
    };
    Ok(((centre(cell("centre"))?, Code(code)), entry))
}

/// A centre as [`UserTable::find`] spells it: its number, or ecCodes' four letters.
fn centre(text: &str) -> Result<String, String> {
    let lower = text.to_lowercase();
    match text.parse::<f64>() {
        Ok(number) if number.fract() == 0.0 && (0.0..65536.0).contains(&number) => {
            Ok((number as u16).to_string())
        }
        _ if text.is_empty() || (0..=400).any(|centre| code_word("centre", centre) == lower) => Ok(lower),
        _ => {
            Err(format!("centre is {text:?}; give its number, such as 98, or its four letters, such as ecmf"))
        }
    }
}
