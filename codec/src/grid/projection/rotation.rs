//! Rotated and stretched spheres.

use crate::grid::earth::Place;

/// A sphere whose south pole has been moved, and which has then been turned about its new axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Rotation {
    pub south_pole: Place,
    /// Degrees eastward: clockwise, seen from the south pole.
    pub angle: f64,
    /// The sine and cosine of the tilt of the axis.
    tilt: (f64, f64),
}

impl Rotation {
    pub(crate) fn new(south_pole: Place, angle: f64) -> Self {
        Self { south_pole, angle, tilt: (90.0 + south_pole.latitude).to_radians().sin_cos() }
    }

    /// The rotation that takes coordinates through `inner` and then through `self` to the earth's.
    pub(crate) fn after(&self, inner: &Self) -> Self {
        let south_pole = self.unrotate(inner.south_pole);
        let origin = self.unrotate(inner.unrotate(Place::new(0.0, 0.0)));
        Self::new(south_pole, Self::new(south_pole, 0.0).rotate(origin).longitude)
    }

    /// The rotated coordinates of a place.
    pub(crate) fn rotate(&self, place: Place) -> Place {
        let [x, y, z] = Place::new(place.latitude, place.longitude - self.south_pole.longitude).vector();
        let (sin, cos) = self.tilt;
        let tilted = Place::of_vector([cos * x + sin * z, y, cos * z - sin * x]);
        Place::new(tilted.latitude, tilted.longitude - self.angle)
    }

    /// The place at rotated coordinates.
    pub(crate) fn unrotate(&self, rotated: Place) -> Place {
        let [x, y, z] = Place::new(rotated.latitude, rotated.longitude + self.angle).vector();
        let (sin, cos) = self.tilt;
        let upright = Place::of_vector([cos * x - sin * z, y, cos * z + sin * x]);
        Place::new(upright.latitude, upright.longitude + self.south_pole.longitude)
    }

    /// The bearing, in radians, from a place to the rotated north pole.
    pub(super) fn convergence(&self, place: Place) -> f64 {
        let (sin_latitude, cos_latitude) = place.latitude.to_radians().sin_cos();
        let (sin_apart, cos_apart) = (place.longitude - self.south_pole.longitude).to_radians().sin_cos();
        let (sin, cos) = self.tilt;
        (sin * sin_apart).atan2(cos * cos_latitude + sin * sin_latitude * cos_apart)
    }
}

/// Schmidt's transform, which crowds latitudes towards the north pole by a factor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stretch(pub f64);

impl Stretch {
    /// The latitude on the unstretched sphere of one of the model's.
    pub(crate) fn true_latitude(self, latitude: f64) -> f64 {
        let half_colatitude = ((90.0 - latitude) / 2.0).to_radians();
        90.0 - 2.0 * half_colatitude.sin().atan2(self.0 * half_colatitude.cos()).to_degrees()
    }

    /// The inverse of [`Self::true_latitude`].
    pub fn model_latitude(self, latitude: f64) -> f64 {
        Self(self.0.recip()).true_latitude(latitude)
    }
}
