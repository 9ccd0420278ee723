//! Albers' cone and Lambert's azimuthal plane.

use crate::grid::earth::{Earth, Place, wrap};

#[derive(Clone, Debug, PartialEq)]
pub struct Albers {
    earth: Earth,
    pub parallels: [f64; 2],
    pub origin: Place,
    /// Snyder's n.
    cone: f64,
    /// Snyder's C.
    constant: f64,
    origin_radius: f64,
}

impl Albers {
    pub(crate) fn new(earth: Earth, parallels: [f64; 2], origin: Place) -> Self {
        let radii = parallels.map(|latitude| earth.parallel_radius(latitude.to_radians()).powi(2));
        let sines = parallels.map(|latitude| latitude.to_radians().sin());
        let areas = sines.map(|sine| earth.zone_area(sine));
        let cone =
            if sines[0] == sines[1] { sines[0] } else { (radii[0] - radii[1]) / (areas[1] - areas[0]) };
        let constant = radii[0] + cone * areas[0];
        let mut map = Self { earth, parallels, origin, cone, constant, origin_radius: 0.0 };
        map.origin_radius = map.radius(origin.latitude);
        map
    }

    fn radius(&self, latitude: f64) -> f64 {
        let area = self.earth.zone_area(latitude.to_radians().sin());
        self.earth.major * (self.constant - self.cone * area).max(0.0).sqrt() / self.cone
    }

    pub(super) fn project(&self, place: Place) -> (f64, f64) {
        let radius = self.radius(place.latitude);
        let (sin, cos) = (self.cone * wrap(place.longitude - self.origin.longitude)).to_radians().sin_cos();
        (radius * sin, self.origin_radius - radius * cos)
    }

    pub(super) fn unproject(&self, x: f64, y: f64) -> Place {
        let scale = self.cone / self.earth.major;
        let (across, down) = (x * scale, (self.origin_radius - y) * scale);
        let area = (self.constant - across * across - down * down) / self.cone;
        Place::new(
            self.earth.latitude_of_zone_area(area).to_degrees(),
            self.origin.longitude + (across.atan2(down) / self.cone).to_degrees(),
        )
    }
}

/// The spherical projection, applied to the sphere that has the spheroid's area.
#[derive(Clone, Debug, PartialEq)]
pub struct Azimuthal {
    earth: Earth,
    pub origin: Place,
    hemisphere_area: f64,
    /// The sine and cosine of the origin's latitude on that sphere.
    centre: (f64, f64),
    /// Metres of x and y for each of its radii, which differ so that shapes are true at the origin.
    scale: (f64, f64),
}

impl Azimuthal {
    pub(crate) fn new(earth: Earth, origin: Place) -> Self {
        let (latitude, hemisphere_area) = (origin.latitude.to_radians(), earth.zone_area(1.0));
        let centre = with_cosine(earth.zone_area(latitude.sin()) / hemisphere_area);
        let radius = (hemisphere_area / 2.0).sqrt();
        let aspect =
            if centre.1 < 1e-6 { 1.0 } else { earth.parallel_radius(latitude) / (radius * centre.1) };
        let scale = (earth.major * radius * aspect, earth.major * radius / aspect);
        Self { earth, origin, hemisphere_area, centre, scale }
    }

    pub(super) fn project(&self, place: Place) -> (f64, f64) {
        let area = self.earth.zone_area(place.latitude.to_radians().sin());
        let (north, across) = with_cosine(area / self.hemisphere_area);
        let (sin, cos) = (place.longitude - self.origin.longitude).to_radians().sin_cos();
        let (centre_sin, centre_cos) = self.centre;
        let spread = (2.0 / (1.0 + centre_sin * north + centre_cos * across * cos)).sqrt();
        let up = centre_cos * north - centre_sin * across * cos;
        (self.scale.0 * spread * across * sin, self.scale.1 * spread * up)
    }

    pub(super) fn unproject(&self, x: f64, y: f64) -> Place {
        let (x, y) = (x / self.scale.0, y / self.scale.1);
        let squared = x * x + y * y;
        let (shrink, outward) = ((1.0 - squared / 4.0).sqrt(), 1.0 - squared / 2.0);
        let (centre_sin, centre_cos) = self.centre;
        let north = outward * centre_sin + y * shrink * centre_cos;
        let forward = outward * centre_cos - y * shrink * centre_sin;
        Place::new(
            self.earth.latitude_of_zone_area(north * self.hemisphere_area).to_degrees(),
            self.origin.longitude + (x * shrink).atan2(forward).to_degrees(),
        )
    }
}

fn with_cosine(sine: f64) -> (f64, f64) {
    (sine, (1.0 - sine * sine).max(0.0).sqrt())
}
