//! A field's identity, as the octets that remain when its times are taken out.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::layout::{Role, Template};
use super::{Keys, Runs, grib2, local, translate};

pub(super) const ECMWF: u16 = 98;
pub(super) const DWD: u16 = 78;
pub(super) const JMA: u16 = 34;

/// Everything in the headers that tells fields apart, except grid and [`Timing`](super::Timing).
///
/// An index stores each distinct one once. Its serialised form is a file format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Series {
    /// 1 or 2.
    pub edition: u8,
    /// The originating centre.
    pub centre: u16,
    /// The sub-centre, which can choose the local tables.
    pub sub_centre: u16,
    /// GRIB2's discipline.
    pub discipline: u8,
    /// The version of GRIB2's master tables.
    pub tables_version: u8,
    /// The version of GRIB2's local tables.
    pub local_tables_version: u8,
    /// GRIB2's production status, which marks datasets such as TIGGE.
    pub status: u8,
    /// GRIB2's product template.
    pub template: u16,
    /// For an unknown template, the known one that its first octets follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) read_as: Option<u16>,
    /// A digest of the template's octets that no layout describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unparsed: Option<u32>,
    /// The digits `YYYYMMDDhhmm` of a placeholder date that still says something.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nominal_date: Option<i64>,
    /// On an unstructured grid, whether values lie at cells, edges or vertices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) mesh_element: Option<u8>,
    /// The statistic that the producer means, where it codes another or none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) statistic: Option<i64>,
    /// For a statistic over many runs, what it takes from each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs: Option<Runs>,
    /// For NDFD's coded weather and hazards, the key that each value stands for: one on each line, from value 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_list: Option<Box<str>>,
    /// GRIB2's template, or GRIB1's PDS from octet 4, with times and varying keys zeroed.
    #[serde(with = "hex")]
    pub(super) product: SmallVec<[u8; 64]>,
    /// The local definition of ECMWF or NCEP, likewise.
    #[serde(with = "hex", skip_serializing_if = "SmallVec::is_empty")]
    pub(super) local: SmallVec<[u8; 32]>,
}

impl Series {
    /// The MARS classes of ERA5 and ERA5-Land.
    pub(super) const ERA5: u16 = 23;
    const ERA5_LAND: u16 = 33;

    /// The same series for a parameter whose number is near this one's.
    pub(crate) fn with_parameter_moved(&self, by: i8) -> Option<Self> {
        let mut other = self.clone();
        let number = other.product.get_mut(if self.edition == 1 { 5 } else { 1 })?;
        *number = number.checked_add_signed(by)?;
        Some(other)
    }

    /// A key near the start of ECMWF's local definition, read without interpreting the rest.
    fn mars_key(&self, name: &str) -> Option<u16> {
        let mut value = None;
        local::layout(self, &self.local)?.walk(&self.local, |item, at| {
            if item.name == name {
                value = item.read(&self.local[at..at + item.width]).value.try_into().ok();
            }
        });
        value
    }

    pub(super) fn mars_class(&self) -> Option<u16> {
        self.mars_key("marsClass")
    }

    pub(super) fn mars_stream(&self) -> Option<u16> {
        self.mars_key("marsStream")
    }

    pub(super) fn is_era5(&self) -> bool {
        matches!(self.mars_class(), Some(Self::ERA5 | Self::ERA5_LAND))
    }

    /// Whether ECMWF's local definitions and tables apply.
    pub fn follows_ecmwf(&self) -> bool {
        self.centre == ECMWF || self.sub_centre == ECMWF
    }

    /// Whether NCEP's local codes apply, as they do at the centres that write with its tables.
    pub fn follows_ncep(&self) -> bool {
        matches!(self.centre, 7..=9 | 59)
    }

    /// Whether GRIB1's time ranges 118 to 122 are extremes and the like over one window, and not what WMO says.
    pub(super) fn has_local_time_ranges(&self) -> bool {
        self.follows_ecmwf() || self.centre == DWD
    }

    /// The layouts of its product and of its local definition.
    pub fn layouts(&self) -> [Option<&'static Template>; 2] {
        let product = if self.edition == 1 { Template::get("pds", 0) } else { grib2::layout(self) };
        [product, local::layout(self, &self.local)]
    }

    /// Its keys by their ecCodes names. A GRIB1 field has their GRIB2 equivalents too.
    pub fn keys(&self) -> Keys {
        let mut keys = Keys::default();
        for (layout, octets) in self.layouts().into_iter().zip([&*self.product, &*self.local]) {
            let Some(layout) = layout else { continue };
            layout.read(octets, |role, key| {
                use Role::{End, ForecastMonth, ForecastTime, Run, Varying, VerifyingMonth};
                if !matches!(role, Varying | End | Run | ForecastTime | VerifyingMonth | ForecastMonth) {
                    keys.push(key);
                }
            });
        }
        if let Some(element) = self.mesh_element {
            keys.set("numberOfGridInReference", element.into());
        }
        if self.edition == 1 {
            translate::add_grib2_keys(self, &mut keys);
        }
        translate::add_intended_statistic(self, &mut keys);
        keys
    }
}

mod hex {
    use std::fmt::Write;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(octets: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        let mut text = String::with_capacity(octets.len() * 2);
        octets.iter().try_for_each(|octet| write!(text, "{octet:02x}")).map_err(serde::ser::Error::custom)?;
        serializer.serialize_str(&text)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>, T: FromIterator<u8>>(
        from: D,
    ) -> Result<T, D::Error> {
        let text = String::deserialize(from)?;
        let octet = |at: usize| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
        let octets: Option<T> = (0..text.len()).step_by(2).map(octet).collect();
        octets.ok_or_else(|| D::Error::custom("a series' octets are not hexadecimal"))
    }
}
