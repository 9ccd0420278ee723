//! What a grid says of itself, in attributes and in words.

use serde_json::{Map, Value};

use super::axis::Axis;
use super::geometry::{Geometry, Raster};
use super::projection::Projection;
use super::{Grid, GridDefinition, crs};

/// The attribute of a grid mapping that holds the [`GridDefinition`] as JSON.
pub const DEFINITION_ATTRIBUTE: &str = "GRIB_gridDefinition";

/// CF's standard names for a component that runs east or north, and for one that follows a grid.
pub const COMPONENT_NAMES: [(&str, &str); 4] = [
    ("eastward_wind", "x_wind"),
    ("northward_wind", "y_wind"),
    ("eastward_sea_water_velocity", "sea_water_x_velocity"),
    ("northward_sea_water_velocity", "sea_water_y_velocity"),
];

/// The CF checker asks every variable for one.
const LONG_NAME: &str = "coordinate reference system";
const UNSTRUCTURED: &str = "unstructured_grid";

impl Grid {
    /// The CF grid mapping with `crs_wkt`, and `GRIB_*` facts of the grid.
    ///
    /// Values are numbers or text, but for a `standard_parallel` that is a pair.
    pub fn mapping_attributes(&self) -> Map<String, Value> {
        let mut attributes = Map::new();
        if self.geometry.is_placed() {
            // A list of points has only latitudes and longitudes, however they were laid out.
            let projection = self.raster().map_or(&Projection::Geographic, |raster| &raster.projection);
            attributes = crs::attributes(projection, &self.earth);
        }
        attributes.insert("long_name".into(), LONG_NAME.into());
        attributes.append(&mut self.variable_attributes());
        if let Ok(definition) = serde_json::to_string(&self.definition) {
            attributes.insert(DEFINITION_ATTRIBUTE.into(), definition.into());
        }
        attributes
    }

    /// The `GRIB_*` attributes that variables on the grid carry, such as `GRIB_gridType`.
    pub fn variable_attributes(&self) -> Map<String, Value> {
        let mut facts: Vec<(&str, Value)> =
            vec![("gridType", self.kind.into()), ("numberOfPoints", self.points().into())];
        if self.direction.is_some() {
            facts.extend([("Nx", self.order.columns.into()), ("Ny", self.order.rows.into())]);
        }
        facts.extend(self.gaussian_number().map(|n| ("N", n.into())));
        match &self.geometry {
            Geometry::Healpix(healpix) => facts.extend([
                ("Nside", healpix.side.into()),
                ("orderingConvention", if healpix.nested { "nested" } else { "ring" }.into()),
            ]),
            Geometry::Harmonics(sphere) => {
                facts.extend([("J", sphere.j.into()), ("K", sphere.k.into()), ("M", sphere.m.into())]);
            }
            _ => {}
        }
        if let Some((rows, columns)) = self.definition.matrix {
            facts.extend([("NR", rows.into()), ("NC", columns.into())]);
        }
        let file = self.grid_file();
        if let Some(file) = &file {
            facts.extend([
                ("numberOfGridUsed", file.number.into()),
                ("numberOfGridInReference", file.position.into()),
                ("uuidOfHGrid", file.uuid().into()),
            ]);
        }
        let mut attributes: Map<_, _> =
            facts.into_iter().map(|(key, value)| (format!("GRIB_{key}"), value)).collect();
        if let Some(file) = file {
            attributes.insert("grid_file".into(), file.to_string().into());
        } else if self.kind == super::parse::CURVILINEAR {
            attributes
                .insert("grid_file".into(), "the model's latitude and longitude fields (NLAT, ELON)".into());
        }
        attributes
    }

    /// Whether the grid's axes are known to run east and north.
    pub fn is_upright(&self) -> bool {
        !matches!(self.geometry, Geometry::Unplaced) && self.geometry.projection().is_upright()
    }

    /// Says in a vector component's attributes whether it follows the grid's axes or east and north.
    pub fn describe_component(&self, follows_grid: bool, attributes: &mut Map<String, Value>) {
        attributes.insert("GRIB_uvRelativeToGrid".into(), u8::from(follows_grid).into());
        if follows_grid && !self.is_upright() {
            let name = attributes.get("standard_name").and_then(Value::as_str);
            match COMPONENT_NAMES.iter().find(|(on_earth, _)| name == Some(on_earth)) {
                Some(&(_, on_grid)) => attributes.insert("standard_name".into(), on_grid.into()),
                None => attributes.shift_remove("standard_name"),
            };
        }
    }

    /// The CF grid mapping of plain latitudes and longitudes on this grid's earth.
    pub fn geographic_attributes(&self) -> Map<String, Value> {
        let mut attributes = crs::attributes(&Projection::Geographic, &self.earth);
        attributes.insert("long_name".into(), LONG_NAME.into());
        attributes
    }

    /// One line for people, such as "Lambert conformal, 1059 x 1799, 3 km".
    pub fn summary(&self) -> String {
        let points = self.points();
        let rotated =
            if matches!(self.geometry.projection(), Projection::Rotated(_)) { "rotated " } else { "" };
        let gaussian = self.gaussian_number().map(|n| format!("Gaussian N{n}"));
        let name = gaussian.as_deref().unwrap_or(projection_name(self.geometry.projection()));
        let line = match &self.geometry {
            Geometry::Raster(raster) => {
                format!("{rotated}{name}, {} x {}, {}", raster.y.len(), raster.x.len(), spacing(raster))
            }
            Geometry::Rows(_) => format!("reduced {rotated}{name}, {points} points"),
            Geometry::Healpix(healpix) => {
                let order = if healpix.nested { "nested" } else { "ring" };
                format!("HEALPix H{}, {order} order, {points} points", healpix.side)
            }
            Geometry::Listed(_) => format!("{points} listed points"),
            Geometry::Harmonics(sphere) => format!("{rotated}spherical harmonics, T{}", sphere.k),
            Geometry::Unplaced => match self.grid_file() {
                Some(file) => format!("unstructured, {points} points in {file}"),
                None if self.kind.ends_with("_bf") => format!("bi-Fourier, {points} coefficients"),
                None => format!("{}, {points} unplaced points", self.kind),
            },
        };
        match self.definition.matrix {
            Some((rows, columns)) => format!("{line}, a {rows} x {columns} matrix at each point"),
            None => line,
        }
    }

    fn gaussian_number(&self) -> Option<usize> {
        let latitudes = match &self.geometry {
            Geometry::Raster(raster) => &raster.y,
            Geometry::Rows(rows) => &rows.across,
            _ => return None,
        };
        if let Axis::Gaussian { n, .. } = *latitudes { Some(n) } else { None }
    }

    pub(super) fn grid_file(&self) -> Option<GridFile> {
        (self.kind == UNSTRUCTURED).then(|| GridFile::of(&self.definition).ok()).flatten()
    }
}

/// Template 3.101's reference to a file that holds the points.
#[derive(PartialEq)]
pub(super) struct GridFile {
    number: u64,
    /// Which of the file's sets of points: cells, vertices, edges and so on.
    position: u8,
    uuid: u128,
}

impl GridFile {
    fn of(definition: &GridDefinition) -> crate::Result<Self> {
        let section = definition.octets();
        let uuid = u128::from(section.unsigned(20, 8)?) << 64 | u128::from(section.unsigned(28, 8)?);
        Ok(Self { number: section.unsigned(16, 3)?, position: section.u8(19)?, uuid })
    }

    fn uuid(&self) -> String {
        format!("{:032x}", self.uuid)
    }
}

impl std::fmt::Display for GridFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the producer's grid file number {}, UUID {}", self.number, self.uuid())
    }
}

fn projection_name(projection: &Projection) -> &'static str {
    match projection {
        Projection::Geographic | Projection::Rotated(_) => "latitude-longitude",
        Projection::Mercator(_) => "Mercator",
        Projection::TransverseMercator(_) => "transverse Mercator",
        Projection::Lambert(_) => "Lambert conformal",
        Projection::PolarStereographic(_) => "polar stereographic",
        Projection::Albers(_) => "Albers equal-area",
        Projection::Azimuthal(_) => "Lambert azimuthal equal-area",
        Projection::Geostationary(_) => "space view",
    }
}

fn spacing(raster: &Raster) -> String {
    let (divisor, unit) = if raster.projection.is_angular() { (1.0, "°") } else { (1000.0, " km") };
    let [y, x] = [&raster.y, &raster.x].map(|axis| (axis.step().abs() / divisor * 1e4).round() / 1e4);
    if x == y { format!("{x}{unit}") } else { format!("{y} x {x}{unit}") }
}
