//! A series' keys by their ecCodes names.

/// One coded number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    /// Its ecCodes name.
    pub name: &'static str,
    /// Its value, even where that means "missing".
    pub value: i64,
    /// Whether all its bits are set.
    pub missing: bool,
}

/// Keys in octet order. Those in a list occur once for each entry.
#[derive(Clone, Debug, Default)]
pub struct Keys(Vec<Key>);

/// One side of a level.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Surface {
    /// Its code in GRIB2's table 4.5; or 1000 more than a GRIB1 code that has no equivalent.
    pub code: i64,
    /// Its value in that table's units.
    pub value: Option<f64>,
}

/// A surface, or the layer between two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level {
    /// The first surface.
    pub first: Surface,
    /// The other side of a layer.
    pub second: Option<Surface>,
}

/// The type, scale factor and scaled value of each surface.
pub const SURFACE_KEYS: [[&str; 3]; 2] = [
    ["typeOfFirstFixedSurface", "scaleFactorOfFirstFixedSurface", "scaledValueOfFirstFixedSurface"],
    ["typeOfSecondFixedSurface", "scaleFactorOfSecondFixedSurface", "scaledValueOfSecondFixedSurface"],
];

impl Keys {
    pub(crate) fn push(&mut self, key: Key) {
        self.0.push(key);
    }

    pub(crate) fn set(&mut self, name: &'static str, value: i64) {
        self.remove(name);
        self.push(Key { name, value, missing: false });
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.0.retain(|key| key.name != name);
    }

    /// Every key.
    pub fn iter(&self) -> impl Iterator<Item = Key> {
        self.0.iter().copied()
    }

    /// Each value of a key that may repeat.
    pub fn all(&self, name: &str) -> impl Iterator<Item = i64> {
        self.iter().filter(move |key| key.name == name).map(|key| key.value)
    }

    /// A key; of several, the last, as in ecCodes.
    pub fn find(&self, name: &str) -> Option<Key> {
        self.0.iter().rfind(|key| key.name == name).copied()
    }

    /// A key's value, even where that means "missing".
    pub fn get(&self, name: &str) -> Option<i64> {
        self.find(name).map(|key| key.value)
    }

    /// A key's value, unless it is coded as missing.
    pub fn given(&self, name: &str) -> Option<i64> {
        self.find(name).filter(|key| !key.missing).map(|key| key.value)
    }

    /// The number coded as `scaleFactorOf…` and `scaledValueOf…`, such as `LowerLimit`.
    pub fn scaled(&self, what: &str) -> Option<f64> {
        let part = |prefix: &str| {
            self.0.iter().rfind(|key| key.name.strip_prefix(prefix) == Some(what)).filter(|key| !key.missing)
        };
        let factor = part("scaleFactorOf").map_or(0, |key| key.value);
        // Parsing rounds once, so equal decimals give equal numbers however they were scaled.
        format!("{}e{}", part("scaledValueOf")?.value, -factor).parse().ok()
    }

    /// The level, where the template has one.
    pub fn level(&self) -> Option<Level> {
        let surface = |side: usize, what: &str| {
            let code = self.get(SURFACE_KEYS[side][0]).filter(|code| !matches!(code, 0 | 255))?;
            Some(Surface { code, value: self.scaled(what) })
        };
        let (first, second) = (surface(0, "FirstFixedSurface"), surface(1, "SecondFixedSurface"));
        let Some(first) = first else { return second.map(|first| Level { first, second: None }) };
        // Some producers repeat the type where there is no second surface.
        let second = second.filter(|second| second.code != first.code || second.value.is_some());
        Some(Level { first, second })
    }
}
