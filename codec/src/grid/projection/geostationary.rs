//! The view of a spinning satellite over the equator, as in CGMS 03, section 4.4.

use crate::grid::earth::{Earth, Place};

/// x and y are scan angles times the satellite's height.
#[derive(Clone, Debug, PartialEq)]
pub struct Geostationary {
    earth: Earth,
    pub longitude: f64,
    /// From the earth's centre, in equatorial radii.
    distance: f64,
}

impl Geostationary {
    pub(crate) fn new(earth: Earth, longitude: f64, distance: f64) -> Self {
        Self { earth, longitude, distance }
    }

    /// Metres above the surface.
    pub(crate) fn height(&self) -> f64 {
        (self.distance - 1.0) * self.earth.major
    }

    fn squared_oblateness(&self) -> f64 {
        (self.earth.major / self.earth.minor).powi(2)
    }

    pub(super) fn project(&self, place: Place) -> (f64, f64) {
        let latitude = place.latitude.to_radians();
        let across = self.earth.parallel_radius(latitude);
        let (sin, cos) = (place.longitude - self.longitude).to_radians().sin_cos();
        // The horizon is where the plane at this distance from the centre cuts the spheroid.
        if across * cos < self.distance.recip() {
            return (f64::NAN, f64::NAN);
        }
        let north = across * latitude.tan() / self.squared_oblateness();
        let (ahead, east) = (self.distance - across * cos, across * sin);
        (self.height() * east.atan2(ahead), self.height() * north.atan2(ahead.hypot(east)))
    }

    pub(super) fn unproject(&self, x: f64, y: f64) -> Place {
        let ((sin_x, cos_x), (sin_y, cos_y)) = ((x / self.height()).sin_cos(), (y / self.height()).sin_cos());
        // The nearer root of the quadratic for where the ray meets the spheroid; NaN if it misses.
        let leading = cos_y * cos_y + self.squared_oblateness() * sin_y * sin_y;
        let ahead = self.distance * cos_x * cos_y;
        let range = (ahead - (ahead * ahead - leading * (self.distance.powi(2) - 1.0)).sqrt()) / leading;
        let normal = Place::of_vector([
            self.distance - range * cos_x * cos_y,
            range * sin_x * cos_y,
            range * sin_y * self.squared_oblateness(),
        ]);
        Place::new(normal.latitude, self.longitude + normal.longitude)
    }
}
