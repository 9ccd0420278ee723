//! Lambert's conformal cone, and the polar stereographic plane that is its limit.

use crate::grid::earth::{Earth, Place, wrap};

/// Standard parallels nearer than this, in degrees, leave the secant formulas with no precision.
const TANGENT: f64 = 1e-3;

#[derive(Clone, Debug, PartialEq)]
pub struct Conic {
    earth: Earth,
    pub parallels: [f64; 2],
    pub origin: Place,
    /// The angle on the map for each unit of longitude; negative for a cone over the south pole.
    cone: f64,
    /// The signed distance on the map from the apex to the equator.
    equator: f64,
    /// The same to the origin.
    origin_radius: f64,
}

impl Conic {
    pub(crate) fn lambert(earth: Earth, parallels: [f64; 2], origin: Place) -> Self {
        let [first, second] = parallels.map(f64::to_radians);
        let cone = if (parallels[0] - parallels[1]).abs() < TANGENT {
            first.midpoint(second).sin()
        } else {
            (earth.parallel_radius(first) / earth.parallel_radius(second)).ln()
                / (earth.isometric(second) - earth.isometric(first))
        };
        Self::new(earth, parallels, origin, cone)
    }

    /// The plane over the pole of the hemisphere of `true_latitude`, where its scale is true.
    pub(crate) fn polar(earth: Earth, true_latitude: f64, meridian: f64) -> Self {
        let cone = true_latitude.signum();
        let map = Self::new(earth, [true_latitude; 2], Place::new(90.0 * cone, meridian), cone);
        Self { origin_radius: 0.0, ..map }
    }

    fn new(earth: Earth, parallels: [f64; 2], origin: Place, cone: f64) -> Self {
        // At a pole one factor should be 0 and the other infinite. Their rounding errors cancel in the product.
        let parallel = parallels[0].to_radians();
        let equator =
            earth.major * earth.parallel_radius(parallel) * (cone * earth.isometric(parallel)).exp() / cone;
        let mut map = Self { earth, parallels, origin, cone, equator, origin_radius: 0.0 };
        map.origin_radius = map.radius(origin.latitude);
        map
    }

    fn radius(&self, latitude: f64) -> f64 {
        self.equator * (-self.cone * self.earth.isometric(latitude.to_radians())).exp()
    }

    /// The radians between a meridian and the central one, on the map.
    pub(super) fn bearing(&self, longitude: f64) -> f64 {
        self.cone * wrap(longitude - self.origin.longitude).to_radians()
    }

    pub(super) fn project(&self, place: Place) -> (f64, f64) {
        let (radius, (sin, cos)) = (self.radius(place.latitude), self.bearing(place.longitude).sin_cos());
        (radius * sin, self.origin_radius - radius * cos)
    }

    pub(super) fn unproject(&self, x: f64, y: f64) -> Place {
        let (across, down) = (x / self.equator, (self.origin_radius - y) / self.equator);
        let isometric = -(across * across + down * down).ln() / (2.0 * self.cone);
        Place::new(
            self.earth.latitude_of_isometric(isometric).to_degrees(),
            self.origin.longitude + (across.atan2(down) / self.cone).to_degrees(),
        )
    }
}
