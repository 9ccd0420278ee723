"""Where ecCodes' parameters disagree with WMO's tables, their producer's, or CF's definitions."""

from collections.abc import Iterator

Conditions = tuple[tuple[str, str], ...]
# A paramId, shortName, name and units.
Record = tuple[str, ...]

# ecCodes reads these of WMO's GRIB1 codes as ECMWF's nearest parameter, which has other units or
# another window. Code 65 is the snow on the ground, and not snowfall.
WMO_GRIB1: dict[str, Record] = {
    "206": ("206", "tco3", "Total column ozone", "Dobson"),
    "121": ("121", "mx2t6", "Maximum temperature at 2 metres", "K"),
    "122": ("122", "mn2t6", "Minimum temperature at 2 metres", "K"),
    "182": ("182", "e", "Evaporation", "kg m**-2"),
    "228144": ("260056", "sdwe", "Water equivalent of accumulated snow depth", "kg m**-2"),
    "228039": ("228039", "sm", "Soil moisture content", "kg m**-2"),
    "205": ("205", "ro", "Runoff", "kg m**-2"),
    # ecCodes calls both this and the velocity potential `vp`.
    "3055": ("260008", "vapp", "Vapour pressure", "Pa"),
}
# WMO's GRIB1 codes that ecCodes lacks, or knows at one level only.
MORE_WMO_GRIB1: dict[int, Record] = {
    40: ("260238", "wz", "Geometric vertical velocity", "m s**-1"),
    49: ("3049", "ucurr", "U-component of current", "m s**-1"),
    50: ("3050", "vcurr", "V-component of current", "m s**-1"),
    58: ("260101", "cice", "Cloud Ice", "kg m**-2"),
    61: ("228228", "tp", "Total Precipitation", "kg m**-2"),
}
# In either edition, by paramId.
RECORDS: dict[str, Record] = {
    # WMO has corrected the units.
    "260136": ("260136", "veril", "Vertically-integrated liquid", "kg m**-2"),
    # ecCodes calls both this and the cloud type `cdct`.
    "260108": ("260108", "cdctop", "Cloud top", "m"),
    # ecCodes calls both this and the maximum temperature `tmax`.
    "140217": ("140217", "tmax_wave", "Period corresponding to maximum individual wave height", "s"),
    # ecCodes calls both this and NCEP's potential for supercooled large droplets `sipd`.
    "262018": ("262018", "sipd_pond", "Sea ice melt pond depth", "m"),
}
# By code. ecCodes reads WMO's plain geometric height as the height above ground.
BY_CODE: dict[tuple[str, ...], Record] = {
    **dict.fromkeys(
        [("1", "8"), ("2", "8"), ("3", "8"), ("200", "8"), ("0", "3", "6")],
        ("3008", "h", "Geometrical height", "m"),
    ),
    # In GRIB1, ECMWF stores the logarithm of the spectrum.
    ("140", "251"): ("140251", "2dfd", "Base-10 logarithm of 2D wave spectra", "log10(m**2 s radian**-1)"),
}

# By paramId; empty where CF has no name that fits.
STANDARD_NAMES = {
    # ECMWF's fluxes are integrated over time, and are positive downwards.
    "145": "",
    "146": "integral_wrt_time_of_surface_downward_sensible_heat_flux",
    "147": "integral_wrt_time_of_surface_downward_latent_heat_flux",
    "169": "integral_wrt_time_of_surface_downwelling_shortwave_flux_in_air",
    "175": "integral_wrt_time_of_surface_downwelling_longwave_flux_in_air",
    "176": "integral_wrt_time_of_surface_net_downward_shortwave_flux",
    "177": "integral_wrt_time_of_surface_net_downward_longwave_flux",
    "178": "integral_wrt_time_of_toa_net_downward_shortwave_flux",
    "179": "",
    "180": "integral_wrt_time_of_surface_downward_eastward_stress",
    "181": "integral_wrt_time_of_surface_downward_northward_stress",
    "182": "",
    "210": "",
    "211": "",
    # The sign is the producer's choice: NCEP's heat fluxes are upward, and DWD's downward.
    "3121": "",
    "3122": "",
    "262133": "",
    # ecCodes' name is that of another quantity.
    "137": "atmosphere_mass_content_of_water_vapor",
    "139": "soil_temperature",
    "172": "land_area_fraction",
    "3063": "convective_precipitation_amount",
    "3066": "surface_snow_thickness",
    "151130": "sea_water_salinity",
    # ecCodes' name is not in CF's table, or is an old one.
    "138": "atmosphere_upward_relative_vorticity",
    "210125": "",
}


def narrowed(edition: int, scope: str, conditions: Conditions) -> Conditions:
    """ecCodes' GRIB1 rows for NCEP are for its forecasts in ECMWF's tables, and not for its own tables."""
    return (*conditions, ("subCentre", "98")) if (edition, scope) == (1, "kwbc") else conditions


def concepts(
    edition: int, files: str, found: list[tuple[Conditions, Record]]
) -> Iterator[tuple[Conditions, Record]]:
    """The concepts of one set of files, which is named by its scope and infix, as they should be."""
    for conditions, record in found:
        if (edition, files) == (1, ""):
            record = WMO_GRIB1.get(record[0], record)
        corrected = BY_CODE.get(tuple(value for _, value in conditions), record)
        record = corrected if corrected[0] == record[0] else record
        if files != "ammc":  # Its one row is a placeholder.
            yield narrowed(edition, files, conditions), RECORDS.get(record[0], record)
    # As legacy rows, the additions apply only where no centre's row does.
    if (edition, files) == (1, ".legacy"):
        for table in (1, 2, 3):
            for number, record in MORE_WMO_GRIB1.items():
                yield (("table2Version", str(table)), ("indicatorOfParameter", str(number))), record
        # 255 is "missing" at every centre.
        missing = ("255", "~", "Indicates a missing value", "~")
        yield (("table2Version", "128"), ("indicatorOfParameter", "255")), missing
