//! Units as the tables spell them, in the form that CF and UDUNITS take.

/// `None` where the table gives no units.
pub(super) fn to_cf(units: &str) -> Option<String> {
    let units = units.trim();
    let lower = units.to_lowercase();
    let is_code = lower.contains("code") || lower.contains('=') || lower.starts_with("integer");
    let plain = match lower.as_str() {
        "" | "~" | "?" | "unknown" | "various" | "missing" | "reserved" => return None,
        "-" | "numeric" | "dimensionless" | "non-dim" | "proportion" | "fraction" | "(0 - 1)" | "0-1"
        | "0to1" | "(-1 to 1)" | "no unit" | "justanumber" | "categorical" | "category" | "boolean"
        | "count" | "flag" | "index" => "1",
        _ if is_code => "1",
        "gpm" | "m of water equivalent" | "m msl" | "m agl" => "m",
        "km msl" | "km agl" => "km",
        "m of water equivalent s**-1" => "m s-1",
        "c" | "deg c" | "degrees c" => "degC",
        "degree n" | "deg n" => "degrees_north",
        "degree e" | "deg e" => "degrees_east",
        "deg" | "degree" | "degrees" | "degree true" | "deg true" | "deg. true" | "degree coming from" => {
            "degree"
        }
        "psu" => "1e-3",
        "flashes/km^2/min" => "km-2 min-1",
        _ => return Some(without_power_signs(units).replace(" per day", " day-1")),
    };
    Some(plain.into())
}

/// `m s**-1` as `m s-1`. A power of a number, as in `10**-6`, keeps its sign.
fn without_power_signs(units: &str) -> String {
    units.replace("**", "^").split('^').fold(String::new(), |mut text, part| {
        if text.ends_with(|last: char| !last.is_alphabetic()) {
            text.push('^');
        }
        text + part
    })
}
