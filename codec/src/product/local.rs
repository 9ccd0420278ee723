//! The local definitions of ECMWF (both editions) and NCEP's GRIB1 ensemble extension.

use super::Series;
use super::calendar::CodedDate;
use super::layout::{Role, Template};

const NCEP: u16 = 7;
const NCEP_ENSEMBLE_PRODUCTS: u16 = 2;

/// The month that a seasonal product describes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Season {
    pub(super) month: CodedDate,
    /// The lead as coded; 0 if it is not.
    pub(super) lead: i64,
}

/// The layout of a local definition, whose `octets` start with its number.
pub(super) fn layout(series: &Series, octets: &[u8]) -> Option<&'static Template> {
    let (family, number) = match (series.edition, octets) {
        (1, &[number, ..]) if series.follows_ecmwf() => ("ecmwf1", u16::from(number)),
        (1, &[1, ..]) if (series.centre, series.sub_centre) == (NCEP, NCEP_ENSEMBLE_PRODUCTS) => ("ncep1", 1),
        // Destination Earth's climate runs.
        (2, &[0, 1, 0, 1, ..]) if matches!(series.status, 12 | 13) => ("destine", 1),
        // TIGGE, UERRA and their like put their own keys here.
        (2, _) if matches!(series.status, 4 | 5 | 8..=17) => return None,
        (2, &[high, low, ..]) if series.follows_ecmwf() => ("ecmwf2", u16::from_be_bytes([high, low])),
        _ => return None,
    };
    (number != 0).then(|| Template::get(family, number).or_else(|| Template::get(family, 0)))?
}

/// Puts a local definition in `series`, with zeros for the keys that change from run to run.
pub(super) fn parse(series: &mut Series, octets: &[u8], reference: CodedDate) -> Option<Season> {
    let (mut month, mut lead) = (0, 0);
    layout(series, octets)?.walk(octets, |item, at| {
        let own = &octets[at..at + item.width];
        let lasts = match item.role {
            Role::VerifyingMonth => {
                month = item.read(own).value;
                false
            }
            Role::ForecastMonth => {
                lead = item.read(own).value;
                false
            }
            // Outside hindcasts it follows the run.
            Role::ReferenceDate => item.read(own).value / 10_000 > reference.year,
            role => role != Role::Varying,
        };
        series.local.extend(own.iter().map(|&octet| if lasts { octet } else { 0 }));
    });
    let month = CodedDate::from_digits(month * 100 + 1);
    month.seconds().map(|_| Season { month, lead })
}
