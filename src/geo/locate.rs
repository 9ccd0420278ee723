//! The stencil of each target among a source's points.

use std::str::FromStr;

use foldhash::HashMap;

use super::lattice::Lattice;
use super::points::{Axes, Kind, Points};
use super::scatter::Scatter;
use super::stencil::{ABSENT, Stencil};
use crate::grid::Place;
use crate::grid::geometry::Geometry;
use crate::{Error, Result};

/// How a value between points is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    /// The value of the nearest point.
    Nearest,
    /// Linear along the rows on either side and then between them; in a triangle if there are no rows.
    Bilinear,
}

impl Method {
    /// What users call it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Nearest => "nearest",
            Self::Bilinear => "bilinear",
        }
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "nearest" => Ok(Self::Nearest),
            "bilinear" | "linear" => Ok(Self::Bilinear),
            _ => Err(Error::usage(format!("the method must be \"nearest\" or \"bilinear\", not {name:?}"))),
        }
    }
}

/// The stencil of each target. All the corners of one that is off the source are [`ABSENT`].
pub(super) fn stencils(source: &Points, targets: &Points, method: Method) -> Result<Vec<Stencil>> {
    let locator = Locator::new(source)?;
    let mut stencils = vec![Stencil::NOWHERE; targets.count()];
    super::fill(&mut stencils, |position| locator.stencil(targets.place(position), method))?;
    Ok(stencils)
}

enum Locator {
    Lattice(Box<Lattice>),
    Scatter(Scatter),
    /// Some points of a grid, by their positions in it.
    Part(Box<Self>, HashMap<u32, u32>),
}

impl Locator {
    fn new(points: &Points) -> Result<Self> {
        let lattice = match &points.0 {
            Kind::Axes(axes) if points.count() > 0 => Lattice::of_axes(axes.clone()),
            Kind::Whole(Geometry::Raster(raster), _) => {
                Lattice::of_axes(Axes::of(raster, raster.x.values().collect(), raster.y.values().collect()))
            }
            Kind::Whole(Geometry::Rows(rows), _) => Lattice::of_rows(rows.clone(), None),
            Kind::Whole(Geometry::Healpix(pixels), _) => Lattice::of_rows(pixels.rings(), Some(*pixels)),
            Kind::List(places, Some(whole)) if !matches!(whole.0, Kind::Whole(Geometry::Listed(_), _)) => {
                return Self::part(places, whole)?
                    .map_or_else(|| Scatter::new(points).map(Self::Scatter), Ok);
            }
            _ => return Scatter::new(points).map(Self::Scatter),
        };
        Ok(Self::Lattice(Box::new(lattice)))
    }

    /// `None` unless each of the places is a point of `whole`.
    fn part(places: &[Place], whole: &Points) -> Result<Option<Self>> {
        let locator = Self::new(whole)?;
        let mut found = vec![None; places.len()];
        super::fill(&mut found, |index| {
            let position = locator.stencil(places[index], Method::Nearest).corners[0];
            let is_found = places[index].latitude.is_nan() || whole.has(position as usize, places[index]);
            is_found.then_some((position, index as u32))
        })?;
        let indices: Option<HashMap<_, _>> = found.into_iter().collect();
        Ok(indices.map(|mut indices| {
            indices.remove(&ABSENT);
            Self::Part(Box::new(locator), indices)
        }))
    }

    fn stencil(&self, place: Place, method: Method) -> Stencil {
        match self {
            Self::Lattice(lattice) => lattice.stencil(place, method).unwrap_or(Stencil::NOWHERE),
            Self::Scatter(scatter) => scatter.stencil(place, method).unwrap_or(Stencil::NOWHERE),
            Self::Part(whole, indices) => {
                let stencil = whole.stencil(place, method);
                let corners = stencil.corners.map(|corner| indices.get(&corner).copied().unwrap_or(ABSENT));
                Stencil { corners, ..stencil }.if_mostly_present()
            }
        }
    }
}
