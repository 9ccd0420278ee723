//! A projection as a CF grid mapping and as WKT 2, from one list of its parameters.

use serde_json::{Map, Value, json};

use super::earth::{Earth, Place, wrap};
use super::projection::{Projection, Rotation};

const DEGREE: &str = r#"ANGLEUNIT["degree",0.0174532925199433]"#;
const METRE: &str = r#"LENGTHUNIT["metre",1]"#;
const UNITY: &str = r#"SCALEUNIT["unity",1]"#;

/// A parameter's names in CF and in WKT, and its unit. An empty name leaves it out.
#[derive(Clone, Copy)]
struct Parameter(&'static str, &'static str, &'static str);

const ORIGIN_LATITUDE: Parameter =
    Parameter("latitude_of_projection_origin", "Latitude of natural origin", DEGREE);
const ORIGIN_LONGITUDE: Parameter =
    Parameter("longitude_of_projection_origin", "Longitude of natural origin", DEGREE);
const MERIDIAN: Parameter = Parameter("longitude_of_central_meridian", "Longitude of natural origin", DEGREE);
const FIRST_PARALLEL: Parameter = Parameter("standard_parallel", "Latitude of 1st standard parallel", DEGREE);
const SECOND_PARALLEL: Parameter =
    Parameter("standard_parallel", "Latitude of 2nd standard parallel", DEGREE);
const EASTING: Parameter = Parameter("false_easting", "False easting", METRE);
const NORTHING: Parameter = Parameter("false_northing", "False northing", METRE);

struct Method {
    cf_name: &'static str,
    wkt_name: &'static str,
    parameters: Vec<(Parameter, f64)>,
}

/// The CF attributes of a projection on an earth, with `crs_wkt`.
pub(super) fn attributes(projection: &Projection, earth: &Earth) -> Map<String, Value> {
    let method = method(projection);
    let (mut attributes, is_lambert) = (Map::new(), matches!(projection, Projection::Lambert(_)));
    attributes.insert("grid_mapping_name".into(), method.cf_name.into());
    for (Parameter(name, ..), value) in method.parameters.iter().filter(|(names, _)| !names.0.is_empty()) {
        // A second standard parallel joins the first. CF gives a tangent Lambert cone only one.
        let joined = attributes
            .get(*name)
            .filter(|first| !is_lambert || **first != json!(value))
            .map(|first| json!([first, value]));
        attributes.insert((*name).into(), joined.unwrap_or(json!(value)));
    }
    if matches!(projection, Projection::Geostationary(_)) {
        attributes.insert("sweep_angle_axis".into(), "y".into());
    }
    if earth.is_sphere() {
        attributes.insert("earth_radius".into(), earth.major.into());
    } else {
        attributes.insert("semi_major_axis".into(), earth.major.into());
        attributes.insert("semi_minor_axis".into(), earth.minor.into());
    }
    attributes.insert("crs_wkt".into(), wkt(projection, &method, earth).into());
    attributes
}

fn method(projection: &Projection) -> Method {
    let no_offset = [(EASTING, 0.0), (NORTHING, 0.0)];
    let (cf_name, wkt_name, parameters) = match projection {
        Projection::Geographic => ("latitude_longitude", "", Vec::new()),
        Projection::Rotated(rotation) => {
            ("rotated_latitude_longitude", "Pole rotation (GRIB convention)", rotation_parameters(rotation))
        }
        Projection::Mercator(map) => {
            let own = [(FIRST_PARALLEL, map.true_latitude), (ORIGIN_LONGITUDE, wrap(map.meridian))];
            ("mercator", "Mercator (variant B)", [own, no_offset].concat())
        }
        Projection::TransverseMercator(map) => {
            let scale =
                Parameter("scale_factor_at_central_meridian", "Scale factor at natural origin", UNITY);
            let parameters = vec![
                (ORIGIN_LATITUDE, map.origin.latitude),
                (MERIDIAN, wrap(map.origin.longitude)),
                (scale, map.scale),
                (EASTING, map.false_origin.0),
                (NORTHING, map.false_origin.1),
            ];
            ("transverse_mercator", "Transverse Mercator", parameters)
        }
        Projection::Lambert(map) => (
            "lambert_conformal_conic",
            "Lambert Conic Conformal (2SP)",
            cone_parameters(map.parallels, map.origin),
        ),
        Projection::Albers(map) => {
            ("albers_conical_equal_area", "Albers Equal Area", cone_parameters(map.parallels, map.origin))
        }
        Projection::PolarStereographic(map) => {
            let meridian = Parameter("straight_vertical_longitude_from_pole", "Longitude of origin", DEGREE);
            let own = [
                (Parameter(ORIGIN_LATITUDE.0, "", DEGREE), map.origin.latitude),
                (Parameter(FIRST_PARALLEL.0, "Latitude of standard parallel", DEGREE), map.parallels[0]),
                (meridian, wrap(map.origin.longitude)),
            ];
            ("polar_stereographic", "Polar Stereographic (variant B)", [&own[..], &no_offset].concat())
        }
        Projection::Azimuthal(map) => {
            let own =
                [(ORIGIN_LATITUDE, map.origin.latitude), (ORIGIN_LONGITUDE, wrap(map.origin.longitude))];
            ("lambert_azimuthal_equal_area", "Lambert Azimuthal Equal Area", [own, no_offset].concat())
        }
        Projection::Geostationary(map) => {
            let own = [
                (Parameter(ORIGIN_LATITUDE.0, "", DEGREE), 0.0),
                (ORIGIN_LONGITUDE, wrap(map.longitude)),
                (Parameter("perspective_point_height", "Satellite Height", METRE), map.height()),
            ];
            ("geostationary", "Geostationary Satellite (Sweep Y)", [&own[..], &no_offset].concat())
        }
    };
    Method { cf_name, wkt_name, parameters }
}

fn cone_parameters(parallels: [f64; 2], origin: Place) -> Vec<(Parameter, f64)> {
    vec![
        (Parameter(ORIGIN_LATITUDE.0, "Latitude of false origin", DEGREE), origin.latitude),
        (Parameter(MERIDIAN.0, "Longitude of false origin", DEGREE), wrap(origin.longitude)),
        (FIRST_PARALLEL, parallels[0]),
        (SECOND_PARALLEL, parallels[1]),
        (Parameter(EASTING.0, "Easting at false origin", METRE), 0.0),
        (Parameter(NORTHING.0, "Northing at false origin", METRE), 0.0),
    ]
}

fn rotation_parameters(rotation: &Rotation) -> Vec<(Parameter, f64)> {
    let Place { latitude, longitude } = rotation.south_pole;
    vec![
        (Parameter("grid_north_pole_latitude", "", DEGREE), 0.0 - latitude),
        (Parameter("grid_north_pole_longitude", "", DEGREE), wrap(longitude + 180.0)),
        (Parameter("north_pole_grid_longitude", "", DEGREE), 0.0 - rotation.angle),
        (Parameter("", "Latitude of the southern pole (GRIB convention)", DEGREE), latitude),
        (Parameter("", "Longitude of the southern pole (GRIB convention)", DEGREE), wrap(longitude)),
        (Parameter("", "Axis rotation (GRIB convention)", DEGREE), rotation.angle),
    ]
}

fn wkt(projection: &Projection, method: &Method, earth: &Earth) -> String {
    let (shape, inverse_flattening) = if earth.is_sphere() {
        ("Sphere", 0.0)
    } else {
        ("Spheroid", earth.major / (earth.major - earth.minor))
    };
    let name = earth.datum.unwrap_or("unknown");
    let base = format!(
        r#""{name}",DATUM["{name}",ELLIPSOID["{shape}",{},{inverse_flattening},{METRE}]],PRIMEM["Greenwich",0,{DEGREE}]"#,
        earth.major
    );
    let parameters = method.parameters.iter().filter(|(names, _)| !names.1.is_empty());
    let parameters: Vec<String> = parameters
        .map(|(Parameter(_, name, unit), value)| format!(r#"PARAMETER["{name}",{value},{unit}]"#))
        .collect();
    let title = method.wkt_name;
    let conversion = format!(r#"CONVERSION["{title}",METHOD["{title}"],{}]"#, parameters.join(","));
    let angles = format!(r#"CS[ellipsoidal,2],AXIS["longitude",east],AXIS["latitude",north],{DEGREE}"#);
    let lengths = format!(r#"CS[Cartesian,2],AXIS["easting (X)",east],AXIS["northing (Y)",north],{METRE}"#);
    match projection {
        Projection::Geographic => format!("GEOGCRS[{base},{angles}]"),
        Projection::Rotated(_) => {
            format!(r#"GEOGCRS["Rotated pole",BASEGEOGCRS[{base}],DERIVING{conversion},{angles}]"#)
        }
        _ => format!(r#"PROJCRS["{title}",BASEGEOGCRS[{base}],{conversion},{lengths}]"#),
    }
}
