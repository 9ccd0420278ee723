//! Map projections, between places and a grid's own x and y.
//!
//! The formulas are those of Snyder, *Map Projections: A Working Manual* (USGS, 1987), on a spheroid.

mod conic;
mod equal_area;
mod geostationary;
mod mercator;
mod rotation;

pub(crate) use conic::Conic;
pub(crate) use equal_area::{Albers, Azimuthal};
pub(crate) use geostationary::Geostationary;
pub(crate) use mercator::{Mercator, TransverseMercator};
pub(crate) use rotation::{Rotation, Stretch};

use super::earth::Place;

/// How a grid's x and y lie on the earth. They are degrees for the first two, and otherwise metres.
#[derive(Clone, Debug, PartialEq)]
pub enum Projection {
    Geographic,
    Rotated(Rotation),
    Mercator(Mercator),
    TransverseMercator(TransverseMercator),
    Lambert(Conic),
    PolarStereographic(Conic),
    Albers(Albers),
    Azimuthal(Azimuthal),
    Geostationary(Geostationary),
}

impl Projection {
    /// Whether x is a longitude and y a latitude.
    pub fn is_angular(&self) -> bool {
        matches!(self, Self::Geographic | Self::Rotated(_))
    }

    /// Whether x runs east and y north everywhere.
    pub(crate) fn is_upright(&self) -> bool {
        matches!(self, Self::Geographic | Self::Mercator(_))
    }

    /// The x and y of a place.
    pub fn project(&self, place: Place) -> (f64, f64) {
        match self {
            Self::Geographic => (place.longitude, place.latitude),
            Self::Rotated(rotation) => {
                let rotated = rotation.rotate(place);
                (rotated.longitude, rotated.latitude)
            }
            Self::Mercator(map) => map.project(place),
            Self::TransverseMercator(map) => map.project(place),
            Self::Lambert(map) | Self::PolarStereographic(map) => map.project(place),
            Self::Albers(map) => map.project(place),
            Self::Azimuthal(map) => map.project(place),
            Self::Geostationary(map) => map.project(place),
        }
    }

    /// The place at x and y.
    pub fn unproject(&self, x: f64, y: f64) -> Place {
        let place = match self {
            Self::Geographic => Place::new(y, x),
            Self::Rotated(rotation) => rotation.unrotate(Place::new(y, x)),
            Self::Mercator(map) => map.unproject(x, y),
            Self::TransverseMercator(map) => map.unproject(x, y),
            Self::Lambert(map) | Self::PolarStereographic(map) => map.unproject(x, y),
            Self::Albers(map) => map.unproject(x, y),
            Self::Azimuthal(map) => map.unproject(x, y),
            Self::Geostationary(map) => map.unproject(x, y),
        };
        if place.latitude.is_nan() { Place::NOWHERE } else { place }
    }

    /// The change in x that goes once round the earth, if any does.
    pub fn period(&self) -> Option<f64> {
        match self {
            Self::Mercator(map) => Some(map.circumference()),
            _ => self.is_angular().then_some(super::earth::CIRCLE),
        }
    }

    /// The radians clockwise from north to the direction of increasing y.
    pub fn convergence(&self, place: Place) -> f64 {
        /// Far above rounding error, and far below the scale on which meridians bend.
        const NUDGE: f64 = 1e-4;
        match self {
            Self::Geographic | Self::Mercator(_) => 0.0,
            Self::Rotated(rotation) => rotation.convergence(place),
            Self::Lambert(map) | Self::PolarStereographic(map) => map.bearing(place.longitude),
            _ => {
                let along_meridian = |by: f64| {
                    self.project(Place::new((place.latitude + by).clamp(-90.0, 90.0), place.longitude))
                };
                let (south, north) = (along_meridian(-NUDGE), along_meridian(NUDGE));
                (south.0 - north.0).atan2(north.1 - south.1)
            }
        }
    }
}
