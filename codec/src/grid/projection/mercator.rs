//! Mercator's cylinder, upright and on its side.

use std::f64::consts::TAU;

use crate::grid::earth::{Earth, Place, wrap};

#[derive(Clone, Debug, PartialEq)]
pub struct Mercator {
    earth: Earth,
    pub true_latitude: f64,
    pub meridian: f64,
    radius: f64,
}

impl Mercator {
    pub(crate) fn new(earth: Earth, true_latitude: f64, meridian: f64) -> Self {
        let radius = earth.major * earth.parallel_radius(true_latitude.to_radians());
        Self { earth, true_latitude, meridian, radius }
    }

    pub(crate) fn circumference(&self) -> f64 {
        TAU * self.radius
    }

    pub(crate) fn project(&self, place: Place) -> (f64, f64) {
        let east = wrap(place.longitude - self.meridian).to_radians();
        (self.radius * east, self.radius * self.earth.isometric(place.latitude.to_radians()))
    }

    pub(super) fn unproject(&self, x: f64, y: f64) -> Place {
        let latitude = self.earth.latitude_of_isometric(y / self.radius);
        Place::new(latitude.to_degrees(), self.meridian + (x / self.radius).to_degrees())
    }
}

/// Krüger's series in the third flattening, good to a millimetre 3,000 km from the meridian.
#[derive(Clone, Debug, PartialEq)]
pub struct TransverseMercator {
    earth: Earth,
    pub origin: Place,
    pub scale: f64,
    /// The x and y of the origin.
    pub false_origin: (f64, f64),
    /// Metres on the map for each radian of the meridian.
    radius: f64,
    /// The y of the equator.
    equator: f64,
    from_sphere: [f64; 3],
    to_sphere: [f64; 3],
}

impl TransverseMercator {
    pub(crate) fn new(earth: Earth, origin: Place, scale: f64, false_origin: (f64, f64)) -> Self {
        let n = (earth.major - earth.minor) / (earth.major + earth.minor);
        let (n2, n3) = (n * n, n * n * n);
        let mut map = Self {
            earth,
            origin,
            scale,
            false_origin,
            radius: scale * earth.major / (1.0 + n) * (1.0 + n2 / 4.0 + n2 * n2 / 64.0),
            equator: 0.0,
            from_sphere: [
                n / 2.0 - 2.0 * n2 / 3.0 + 5.0 * n3 / 16.0,
                13.0 * n2 / 48.0 - 3.0 * n3 / 5.0,
                61.0 * n3 / 240.0,
            ],
            to_sphere: [
                -n / 2.0 + 2.0 * n2 / 3.0 - 37.0 * n3 / 96.0,
                -n2 / 48.0 - n3 / 15.0,
                -17.0 * n3 / 480.0,
            ],
        };
        map.equator = false_origin.1 - map.project(origin).1;
        map
    }

    pub(super) fn project(&self, place: Place) -> (f64, f64) {
        let isometric = self.earth.isometric(place.latitude.to_radians());
        let (sin, cos) = (place.longitude - self.origin.longitude).to_radians().sin_cos();
        let sphere = ((sin / isometric.cosh()).atanh(), isometric.sinh().atan2(cos));
        let (east, north) = add_series(sphere, self.from_sphere);
        (self.false_origin.0 + self.radius * east, self.equator + self.radius * north)
    }

    pub(super) fn unproject(&self, x: f64, y: f64) -> Place {
        let map = ((x - self.false_origin.0) / self.radius, (y - self.equator) / self.radius);
        let (east, north) = add_series(map, self.to_sphere);
        let latitude = self.earth.latitude_of_isometric((north.sin() / east.cosh()).atanh());
        Place::new(latitude.to_degrees(), self.origin.longitude + east.sinh().atan2(north.cos()).to_degrees())
    }
}

/// Adds a sine series in the complex number `north + i * east` to that number.
fn add_series((east, north): (f64, f64), coefficients: [f64; 3]) -> (f64, f64) {
    coefficients.into_iter().zip([2.0, 4.0, 6.0]).fold((east, north), |sum, (coefficient, multiple)| {
        let ((sin, cos), across) = ((multiple * north).sin_cos(), multiple * east);
        (sum.0 + coefficient * cos * across.sinh(), sum.1 + coefficient * sin * across.cosh())
    })
}
