//! The paths that an export gives its files.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::source::{Storage, is_remote};
use crate::{Error, Result};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
/// What stands in a location for a byte that is not UTF-8.
const RAW_BYTES: std::ops::RangeInclusive<char> = '\u{10fe80}'..='\u{10feff}';

/// Replaces prefixes of locations, each a whole file or folder.
pub(super) struct Rewriter {
    /// The longest first.
    rules: Vec<Rule>,
}

struct Rule {
    old: String,
    new: String,
    is_used: bool,
}

impl Rewriter {
    pub(super) fn new(pairs: &[(String, String)], storage: &Storage) -> Result<Self> {
        let rule = |(old, new): &(String, String)| {
            if may_hold_credentials(new) {
                return Err(Error::usage(
                    "a new prefix may have no login or query: an export holds no credentials",
                ));
            }
            let old = storage.locate(old)?.trim_end_matches('/').to_owned();
            Ok(Rule { old, new: new.clone(), is_used: false })
        };
        let mut rules = pairs.iter().map(rule).collect::<Result<Vec<_>>>()?;
        rules.sort_by_key(|rule| std::cmp::Reverse(rule.old.len()));
        Ok(Self { rules })
    }

    /// The path that the export gives the file at `location`.
    pub(super) fn apply(&mut self, location: String) -> Result<String> {
        for rule in &mut self.rules {
            let rest = location.strip_prefix(&rule.old);
            let Some(rest) = rest.filter(|rest| rest.is_empty() || rest.starts_with('/')) else { continue };
            rule.is_used = true;
            // Only a web address is escaped.
            let rest = match (is_web(&location), is_web(&rule.new)) {
                (false, true) => utf8_percent_encode(&check_text(rest.to_owned())?, ESCAPED).to_string(),
                (true, false) => percent_decode_str(rest).decode_utf8_lossy().into_owned(),
                _ => rest.to_owned(),
            };
            let is_folder = rule.new.is_empty() || rule.new.ends_with('/');
            return check_text(format!("{}{}", rule.new, &rest[usize::from(is_folder).min(rest.len())..]));
        }
        check_text(location)
    }

    /// Fails if a prefix fitted no file, as a mistyped one would.
    pub(super) fn finish(self, example: &str) -> Result<()> {
        let Some(Rule { old, .. }) = self.rules.iter().find(|rule| !rule.is_used) else { return Ok(()) };
        Err(Error::usage(format!("no file is under the prefix {old}/; one is {example}")))
    }
}

fn is_web(location: &str) -> bool {
    let scheme = location.split_once("://").unwrap_or_default().0;
    scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
}

fn may_hold_credentials(prefix: &str) -> bool {
    let Some((scheme, rest)) = prefix.split_once("://").filter(|_| is_remote(prefix)) else { return false };
    // Azure writes container@account. A password may hold a slash, so it may end anywhere.
    let is_azure = matches!(scheme, "az" | "abfs" | "abfss");
    let login = rest.split_once('@').map(|(login, _)| login);
    rest.contains('?') || login.is_some_and(|login| login.contains(':') || !(is_azure || login.contains('/')))
}

/// Refuses a path that is not text, since no format can hold it.
fn check_text(path: String) -> Result<String> {
    if !path.is_ascii() && path.contains(|character| RAW_BYTES.contains(&character)) {
        return Err(Error::usage("an export cannot use a path that is not UTF-8; rename it").in_file(path));
    }
    Ok(path)
}
