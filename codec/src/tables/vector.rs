//! Which two quantities are the components of one vector.

use super::{Quantity, Tables};
use crate::product::Series;

/// The words by which the tables tell a vector's two components apart.
const COMPONENT_WORDS: [[&str; 2]; 4] =
    [["u", "v"], ["eastward", "northward"], ["zonal", "meridional"], ["x", "y"]];

impl Quantity {
    /// For a vector's component: what it has in common with the other one, and whether it is number 0 or 1.
    pub fn vector(&self) -> Option<(String, usize)> {
        let name = self.attributes.get("GRIB_name")?.as_str()?.to_lowercase();
        let mut words: Vec<_> =
            name.split(|letter: char| !letter.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
        let side_of =
            |word: &str| COMPONENT_WORDS.iter().find_map(|pair| pair.iter().position(|known| *known == word));
        let (at, side) = words.iter().enumerate().find_map(|(at, word)| Some((at, side_of(word)?)))?;
        words.remove(at);
        let facets: Vec<_> =
            self.facets.iter().filter(|(key, _)| key != "name" && key != "parameter").collect();
        Some((format!("{words:?} {facets:?}"), side))
    }
}

impl Tables {
    /// The other component of a series' vector. Tables give the two neighbouring numbers.
    pub fn other_component(&self, series: &Series) -> Option<Quantity> {
        let (vector, side) = self.meaning(series).quantity.vector()?;
        let neighbour = series.with_parameter_moved(if side == 0 { 1 } else { -1 })?;
        Some(self.meaning(&neighbour).quantity).filter(|other| other.vector() == Some((vector, 1 - side)))
    }
}
