//! The shape of the earth, and places on it.

use std::f64::consts::FRAC_PI_2;

/// Degrees in a circle.
pub const CIRCLE: f64 = 360.0;

/// A latitude and longitude in degrees; NaN for a point that is not on the earth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    /// Degrees north.
    pub latitude: f64,
    /// Degrees east, in any convention.
    pub longitude: f64,
}

impl Place {
    /// A point that is not on the Earth, such as one beside the disk that a satellite sees.
    pub const NOWHERE: Self = Self::new(f64::NAN, f64::NAN);

    /// The place at these degrees north and east.
    pub const fn new(latitude: f64, longitude: f64) -> Self {
        Self { latitude, longitude }
    }

    /// The unit vector, with x towards (0°, 0°) and z towards the north pole.
    pub fn vector(self) -> [f64; 3] {
        let (north, across) = self.latitude.to_radians().sin_cos();
        let (sin, cos) = self.longitude.to_radians().sin_cos();
        [across * cos, across * sin, north]
    }

    pub(crate) fn of_vector([x, y, z]: [f64; 3]) -> Self {
        Self::new(z.atan2((x * x + y * y).sqrt()).to_degrees(), y.atan2(x).to_degrees())
    }

    /// The straight distance on a unit sphere, scaled so that it is degrees between near places.
    pub fn distance(self, other: Self) -> f64 {
        squared_distance(self.vector(), other.vector()).sqrt().to_degrees()
    }
}

/// The square of the straight distance between two points in space.
pub fn squared_distance(a: [f64; 3], b: [f64; 3]) -> f64 {
    (a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2) + (a[2] - b[2]).powi(2)
}

/// The same longitude in the circle that starts at `west`.
pub fn wrap_from(longitude: f64, west: f64) -> f64 {
    if (west..west + CIRCLE).contains(&longitude) {
        return longitude;
    }
    let wrapped = longitude - CIRCLE * ((longitude - west) / CIRCLE).floor();
    // Rounding can put a longitude just short of `west` on the far edge.
    if wrapped >= west + CIRCLE || wrapped < west { west } else { wrapped }
}

/// The same longitude from -180° to 180°.
pub(crate) fn wrap(longitude: f64) -> f64 {
    wrap_from(longitude, -CIRCLE / 2.0)
}

/// A sphere or an oblate spheroid.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Earth {
    /// The equatorial radius in metres.
    pub major: f64,
    /// The polar radius in metres.
    pub minor: f64,
    pub eccentricity: f64,
    /// The datum's registered name, if it has one.
    pub datum: Option<&'static str>,
}

impl Earth {
    /// GRIB2's shape 6, which most models use.
    pub(crate) const USUAL: Self = Self::sphere(6_371_229.0);
    /// The sphere of GRIB1, and GRIB2's shape 0.
    pub(crate) const GRIB1: Self = Self::sphere(6_367_470.0);

    pub(crate) const fn sphere(radius: f64) -> Self {
        Self { major: radius, minor: radius, eccentricity: 0.0, datum: None }
    }

    pub(crate) fn spheroid(major: f64, minor: f64) -> Self {
        Self { major, minor, eccentricity: (1.0 - (minor / major).powi(2)).sqrt(), datum: None }
    }

    pub(crate) fn flattened(major: f64, inverse_flattening: f64) -> Self {
        Self::spheroid(major, major - major / inverse_flattening)
    }

    pub(crate) fn iau_1965() -> Self {
        Self::spheroid(6_378_160.0, 6_356_775.0)
    }

    pub(crate) fn is_sphere(&self) -> bool {
        self.eccentricity == 0.0
    }

    /// The radius of a parallel, in equatorial radii. Latitudes here and below are in radians.
    pub(crate) fn parallel_radius(&self, latitude: f64) -> f64 {
        let (sin, cos) = latitude.sin_cos();
        cos / (1.0 - (self.eccentricity * sin).powi(2)).sqrt()
    }

    /// The isometric latitude, in which conformal projections are simple.
    pub(crate) fn isometric(&self, latitude: f64) -> f64 {
        let spherical = latitude.tan().asinh();
        if self.is_sphere() { spherical } else { spherical - self.isometric_shortfall(latitude.sin()) }
    }

    fn isometric_shortfall(&self, sine: f64) -> f64 {
        self.eccentricity * (self.eccentricity * sine).atanh()
    }

    pub(crate) fn latitude_of_isometric(&self, isometric: f64) -> f64 {
        let mut spherical = isometric;
        if !self.is_sphere() {
            // Each round gains a factor of the squared eccentricity.
            for _ in 0..6 {
                spherical = isometric + self.isometric_shortfall(spherical.tanh());
            }
        }
        2.0 * spherical.exp().atan() - FRAC_PI_2
    }

    /// Snyder's q: the area from the equator to the latitude with this sine, in units of πa².
    pub(crate) fn zone_area(&self, sine: f64) -> f64 {
        let e = self.eccentricity;
        if self.is_sphere() {
            return 2.0 * sine;
        }
        (1.0 - e * e) * (sine / (1.0 - (e * sine).powi(2)) + (e * sine).atanh() / e)
    }

    pub(crate) fn latitude_of_zone_area(&self, area: f64) -> f64 {
        let mut sine = area / self.zone_area(1.0);
        if !self.is_sphere() {
            let squared = self.eccentricity.powi(2);
            for _ in 0..3 {
                let slope = 2.0 * (1.0 - squared) / (1.0 - squared * sine * sine).powi(2);
                sine -= (self.zone_area(sine) - area) / slope;
            }
        }
        if (1.0..1.0 + 1e-12).contains(&sine.abs()) { FRAC_PI_2.copysign(sine) } else { sine.asin() }
    }
}
