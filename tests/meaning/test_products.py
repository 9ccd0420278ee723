"""Every kind of product gets its time, level and a place of its own."""

import csv
import re
import warnings
from collections import defaultdict

import eccodes
import numpy as np
import pytest
import xarray as xr
from fixtures import assemble, message, sections, write

import gribzarr

HOUR = np.timedelta64(1, "h")
START = np.datetime64("2026-01-01T00")
ECMWF_SURFACE = {"edition": 1, "typeOfLevel": "surface", "level": 0}


@pytest.fixture
def dataset(tmp_path):
    """Opens fields with these keys, and checks that each is where the index says."""

    def open_fields(*varying, **common):
        fields = [
            keys if isinstance(keys, bytes) else message(at, **common | keys)
            for at, keys in enumerate(varying)
        ]
        with warnings.catch_warnings(action="error"):
            index = gribzarr.index(write(tmp_path / "fields.grib", *fields))
        opened = xr.open_dataset(index, engine="gribzarr")
        firsts = [float(opened[row.variable][row.position][0, 0]) for row in index.fields().itertuples()]
        assert firsts == list(range(len(fields)))
        return opened

    return open_fields


def template(number, /, **keys):
    return {"productDefinitionTemplateNumber": number, **keys}


def with_section_4(encoded, change):
    def changed(piece):
        body = change(piece)[4:]
        return (len(body) + 4).to_bytes(4) + body

    return assemble(
        encoded, *(changed(piece) if number == 4 else piece for number, piece in sections(encoded))
    )


def numbered(encoded, number, extra=b""):
    return with_section_4(encoded, lambda piece: piece[:7] + number.to_bytes(2) + piece[9:] + extra)


# WMO's table 4.0, version 37.
GAPS = {*range(16, 20), *range(21, 30), *range(36, 40), 52, 64, 65, 66, 69, 74, 75}
TEMPLATES = [*sorted({*range(208)} - GAPS), 254, 1000, 1001, 1002, 1100, 1101]
# Keys that say when, how long or how many, or that vary from run to run of one product.
MERELY_VARY = re.compile(
    r"NV|productDefinitionTemplateNumber|.*AfterDataCutoff|.*[pP]rocessIdentifier|backgroundProcess|forecastTime"
    r"|indicatorOfUnit.*|.*OfEndOfOverallTimeInterval|.*(In|For)LocalTime|(typeOfT|t)imeIncrement|lengthOfTimeRange"
    r"|numberOf.*|totalNumberOf.*|N[HL]|forecastProbabilityNumber|typeOfEnsembleForecast|typeOfGeneratingProcess"
    r"|wallClock.*|.*OfStandardDeviation|.*FromEnsembleMean|ensembleForecastNumbers|uuid.*|sampleSize.*"
    r"|(month|day|hour|minute|second)OfStartOfReferencePeriod|.*OfStartOfVerificationPeriod"
    # These follow from other keys: a band's wave number, a tile's type.
    r"|channelNumber|.*OfBandwidth|tileIndex"
)
USUAL = {
    "numberOfContributingSpectralBands": 1,
    "typeOfFirstFixedSurface": 103,
    "typeOfSecondFixedSurface": 103,
    "typeOfSizeInterval": 2,
    "typeOfWavelengthInterval": 2,
    "typeOfWavePeriodInterval": 2,
    "probabilityType": 2,
    "indicatorOfUnitForForecastTime": 1,
    "forecastTime": 6,
    "YearOfModelVersion": 2027,
}


def section_4_keys(handle):
    iterator = eccodes.codes_keys_iterator_new(handle)
    eccodes.codes_skip_computed(iterator)
    start = eccodes.codes_get(handle, "offsetSection4")
    end = start + eccodes.codes_get(handle, "section4Length")
    names = []
    while eccodes.codes_keys_iterator_next(iterator):
        name = eccodes.codes_keys_iterator_get_name(iterator)
        if start + 9 <= eccodes.codes_get_offset(handle, name) < end:
            names.append(name)
    eccodes.codes_keys_iterator_delete(iterator)
    return [name for name in dict.fromkeys(names) if eccodes.codes_get_size(handle, name) == 1]


# ecCodes lays out 4.1001 otherwise than WMO does.
@pytest.mark.parametrize("number", [number for number in TEMPLATES if number != 1001])
def test_template_reads_as_in_eccodes_and_each_key_tells_fields_apart(tmp_path, number):
    handle = eccodes.codes_new_from_message(message(centre=7, deleteLocalDefinition=1, **template(number)))
    for name, value in USUAL.items():
        if eccodes.codes_is_defined(handle, name):
            eccodes.codes_set(handle, name, value)
    names = [
        name for name in section_4_keys(handle) if name in gribzarr.keys(eccodes.codes_get_message(handle))
    ]
    decisive = [name for name in names if not MERELY_VARY.fullmatch(name)]
    for name in decisive:
        if name not in USUAL:
            eccodes.codes_set(handle, name, 1)
    fields = [eccodes.codes_get_message(handle)]
    ours = gribzarr.keys(fields[0])
    for name in [*decisive, *USUAL.keys() & ours.keys()]:
        assert ours[name] == eccodes.codes_get(handle, name, int), name
    for name in decisive:
        eccodes.codes_set(handle, name, ours[name] + 1)
        fields.append(eccodes.codes_get_message(handle))
        eccodes.codes_set(handle, name, ours[name])
    eccodes.codes_release(handle)

    table = gribzarr.index(write(tmp_path / "fields.grib2", *fields)).fields()
    places = list(zip(table.variable, table.position, strict=True))
    assert len(places) == len(fields) > 2
    assert [name for name, place in zip(decisive, places[1:], strict=True) if place == places[0]] == []


def test_templates_are_wmos_and_have_time_and_level_at_its_octets(corpus):
    rows = defaultdict(dict)
    with (corpus.parent / "reference/wmo/grib2-templates.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if found := re.match(r"Product definition template 4\.(\d+)", row["Title_en"]):
                rows[int(found[1])].setdefault(row["Contents_en"].lower(), row["OctetNo"])
    assert sorted(rows) == TEMPLATES
    coded = {
        r"indicator of unit of time range( \(see|$)": b"\1",
        r"forecast time in units": (7).to_bytes(4),
        r"type of first fixed": bytes([103, 0, 0, 0, 0, 80, 255]),
        r"year.*end of overall": (2026).to_bytes(2) + bytes([1, 1, 9]),
    }
    checked = 0
    for number, octets in rows.items():
        section, wanted = bytearray(400), {}
        for (pattern, value), key in zip(
            coded.items(), [None, ("step", 7), ("level", 80), ("step", 9)], strict=True
        ):
            octet = next((octet for text, octet in octets.items() if re.match(pattern, text)), "")
            if found := re.fullmatch(r"(\d+)(-\d+)?", octet):
                section[int(found[1]) - 1 : int(found[1]) - 1 + len(value)] = value
                wanted.update([key] if key else [])
        if number == 44 or any("local time" in text for text in octets):
            continue  # The length of one's section, and the others' lists of runs, decide their times.
        section[4:9] = b"\4\0\0" + number.to_bytes(2)
        ours = gribzarr.keys(with_section_4(message(), lambda _, section=section: bytes(section)))
        assert {name: ours.get(name) for name in wanted} == wanted, number
        checked += bool(wanted)
    assert checked > 150


def test_members_and_their_statistics(dataset):
    ds = dataset(
        *(template(1, typeOfEnsembleForecast=3 if member else 1, number=member) for member in (2, 0, 1)),
        template(2, derivedForecast=0),
        template(2, derivedForecast=4),
        template(6, percentileValue=90),
        template(6, percentileValue=10),
        template(3, derivedForecast=6, clusterIdentifier=1),
        template(3, derivedForecast=6, clusterIdentifier=2),
        centre=7,
    )
    assert ds.t.number.values.tolist() == [0, 1, 2]
    assert ds.t_percentile.percentile.values.tolist() == [10, 90]
    assert ds.t_clustermean_cluster.cluster.values.tolist() == [1, 2]
    assert {"t_spread", "t_mean"} < set(ds)
    assert "standard_name" not in ds.t_spread.attrs


def test_probabilities_have_thresholds_and_their_own_units(dataset):
    def above(tenths):
        return template(5, probabilityType=1, scaleFactorOfUpperLimit=1, scaledValueOfUpperLimit=tenths)

    below = template(5, probabilityType=0, scaleFactorOfLowerLimit=0, scaledValueOfLowerLimit=273)
    ds = dataset(above(3001), above(-25), below)
    assert ds.t_prob.units == "%"
    assert ds.t_prob[ds.t_prob.dims[-3]].values.tolist() == [-2.5, 300.1]
    assert ds.t_prob[ds.t_prob.dims[-3]].units == "K"
    assert len(ds) == 2


def test_nested_statistics_take_the_outer_window(dataset):
    def mean_of_daily(at, process):
        encoded = message(at, **template(8, typeOfStatisticalProcessing=0, stepRange="0-120"))
        inner = bytes([process, 2, 1, 0, 0, 0, 24, 1, 0, 0, 0, 0])
        return with_section_4(encoded, lambda piece: piece[:41] + b"\2" + piece[42:58] + inner)

    ds = dataset(mean_of_daily(0, 2), mean_of_daily(1, 3))
    assert {ds[name].cell_methods for name in ds} == {"step: maximum step: mean", "step: minimum step: mean"}
    assert ds.step.values == 120 * HOUR


def test_constituents_are_variables_and_wavelengths_an_axis(dataset):
    def dust(nanometres):
        band = {"typeOfWavelengthInterval": 11, "scaleFactorOfFirstWavelength": 9}
        return template(
            48, parameterNumber=102, aerosolType=62001, **band, scaledValueOfFirstWavelength=nanometres
        )

    gases = [template(40, parameterNumber=2, constituentType=gas) for gas in (0, 5)]
    ds = dataset(*gases, dust(550), dust(469), centre=7, parameterCategory=20)
    assert sorted(ds[name].GRIB_constituentType for name in ds) == [0, 5, 62001]
    assert ds.wavelength.values.tolist() == [469, 550]


def test_satellite_bands(dataset):
    band = template(
        32, numberOfContributingSpectralBands=1, satelliteNumber=57, scaleFactorOfCentralWaveNumber=0
    )
    (variable,) = dataset(*({"scaledValueOfCentralWaveNumber": n} for n in (92592, 161290)), **band).values()
    assert variable.wavenumber.values.tolist() == [92592, 161290]


@pytest.mark.parametrize(
    ("common", "direction", "frequency"),
    [
        (
            template(99, numberOfWaveDirections=2, numberOfWaveFrequencies=2),
            "waveDirectionNumber",
            "waveFrequencyNumber",
        ),
        (
            {"edition": 1, "localDefinitionNumber": 13, "paramId": 140251},
            "directionNumber",
            "frequencyNumber",
        ),
    ],
)
def test_wave_spectra(dataset, common, direction, frequency):
    (variable,) = dataset(*({direction: d, frequency: f} for d in (1, 2) for f in (1, 2)), **common).values()
    assert variable.sizes["directionNumber"] == variable.sizes["frequencyNumber"] == 2


def test_tiles(dataset):
    assert dataset({"tileIndex": 1}, {"tileIndex": 2}, **template(55)).tile.values.tolist() == [1, 2]


def test_hindcasts_of_two_model_versions(dataset):
    version = {"MonthOfModelVersion": 3, "DayOfModelVersion": 4, "HourOfModelVersion": 0}
    second = dataset({"YearOfModelVersion": 2027}, {"YearOfModelVersion": 2028}, **template(60, **version))
    first = dataset(
        {"referenceDate": 20270304}, {"referenceDate": 20280304}, edition=1, localDefinitionNumber=30
    )
    for ds in (first, second):
        assert list(ds.model_version.values) == [np.datetime64("2027-03-04"), np.datetime64("2028-03-04")]


@pytest.mark.parametrize(
    ("indicator", "unit", "p1", "p2", "kind", "hours"),
    [
        (0, 1, 6, 0, "instant", (6, 0)),
        (1, 1, 0, 0, "instant", (0, 0)),
        (10, 1, 1, 44, "instant", (300, 0)),
        (0, 2, 3, 0, "instant", (72, 0)),
        (0, 0, 90, 0, "instant", (1.5, 0)),
        (0, 13, 3, 0, "instant", (0.75, 0)),
        (3, 1, 6, 12, "avg", (12, 6)),
        (4, 11, 1, 4, "accum", (24, 18)),
        (5, 1, 0, 24, "diff", (24, 24)),
        (113, 1, 12, 24, "avgfc", (12, 0)),
        (123, 1, 0, 6, "avgua", (0, 0)),
    ],
)
def test_grib1_time_ranges(tmp_path, indicator, unit, p1, p2, kind, hours):
    encoded = message(edition=1, timeRangeIndicator=indicator, unitOfTimeRange=unit, P1=p1, P2=p2)
    (row,) = gribzarr.index(write(tmp_path / "field.grib", encoded)).fields().itertuples()
    assert (row.time, row.step / HOUR, row.window / HOUR) == (START, *hours)
    assert gribzarr.keys(encoded)["stepType"] == kind


def test_ecmwf_members_means_and_experiments(dataset):
    ds = dataset(
        {"marsType": "cf", "numberOfForecastsInEnsemble": 51},
        {"marsType": "pf", "numberOfForecastsInEnsemble": 51, "number": 7},
        {"marsType": "em"},
        {"marsType": "es"},
        {"marsType": "fc"},
        {"marsType": "fc", "experimentVersionNumber": "abcd"},
        edition=1,
        paramId=130,
    )
    assert ds.t_ens.number.values.tolist() == [0, 7]
    assert set(ds) == {"t", "t_expverabcd", "t_ens", "t_mean", "t_spread"}


def test_ncep_ensemble_extension(dataset):
    def extended(at, kind, number, product=1):
        encoded = bytearray(message(at, edition=1))
        encoded[8 + 3 : 8 + 5], encoded[8 + 8], encoded[8 + 25] = [2, 7], 11, 2
        encoded[8 + 40 : 8 + 52] = bytes([1, kind, number, product, 255]).ljust(12, b"\0")
        return bytes(encoded)

    ds = dataset(
        extended(0, 1, 1), extended(1, 3, 1), extended(2, 2, 1), extended(3, 5, 0), extended(4, 5, 0, 11)
    )
    assert ds.t.member.values.tolist() == [0, 1]
    assert set(ds) == {"t", "t_negative", "t_mean", "t_stddev"}


def test_seasonal_means_share_a_lead_axis_whatever_the_months_length(dataset):
    def mean(start, lead):
        days = (np.datetime64(f"2026-{start + lead:02}-01") - np.datetime64(f"2026-{start:02}-01")).astype(
            int
        )
        month = {"verifyingMonth": 202599 + start + lead, "forecastMonth": lead}
        return {"dataDate": 20260001 + 100 * start, "timeRangeIndicator": 10, "step": int(days) * 24, **month}

    fields = [mean(start, lead) for start in (1, 2) for lead in (1, 2, 3)]
    ds = dataset(*fields, **ECMWF_SURFACE, localDefinitionNumber=16, marsType="fcmean", paramId=167)
    assert ds.t2m.shape[:2] == (2, 3)
    assert not ds.t2m.isnull().any()
    assert ds.valid_time.values[1, 0] == np.datetime64("2026-03-01")


MONTHS = [(0, 31), (31, 59), (59, 90)]


def test_means_of_calendar_months_in_hours_have_lead_months(dataset):
    ds = dataset(*({"stepType": "avg", "stepRange": f"{24 * a}-{24 * b}"} for a, b in MONTHS))
    assert (len(ds), ds.lead_month.values.tolist()) == (1, [1, 2, 3])


def test_grib1_means_of_calendar_months_in_days_have_lead_months(dataset):
    ds = dataset(*({"P1": a, "P2": b} for a, b in MONTHS), edition=1, unitOfTimeRange=2, timeRangeIndicator=3)
    assert (len(ds), ds.lead_month.values.tolist()) == (1, [1, 2, 3])


def test_a_running_total_that_spans_a_month_by_chance_stays_whole(dataset):
    ds = dataset(*({"stepType": "accum", "stepRange": f"0-{hours}"} for hours in (720, 744, 768)))
    assert (len(ds), ds.step.dt.days.values.tolist()) == (1, [30, 31, 32])


def test_fields_with_no_day_keep_their_years_apart(dataset):
    assert len(dataset({"yearOfCentury": 1}, {"yearOfCentury": 2}, edition=1, day=0)) == 1


def test_era5_wins_over_era5t_which_stays_reachable(dataset):
    ds = dataset(
        {"experimentVersionNumber": "0005"},
        {"experimentVersionNumber": "0001"},
        {"experimentVersionNumber": "0005", "dataDate": 20260102},
        edition=1,
        paramId=130,
        marsClass="ea",
    )
    assert ds.t[:, 0, 0, 0, 0].values.tolist() == [1, 2]
    assert ds.t_preliminary[0, 0, 0, 0, 0] == 0


def test_both_editions_of_a_product_are_one_variable(dataset):
    second = message(1, dataDate=20260102, paramId=167)
    assert list(dataset(ECMWF_SURFACE | {"paramId": 167}, second)) == ["t2m"]


def test_destination_earths_models_are_told_apart(dataset):
    climate = {"productionStatusOfProcessedData": 12, "grib2LocalSectionPresent": 1, "dataset": 1}
    assert {variable.GRIB_model for variable in dataset({"model": 1}, {"model": 2}, **climate).values()} == {
        1,
        2,
    }


def test_facts_that_merely_vary_split_nothing(dataset):
    changes = {
        "subCentre": 4,
        "typeOfGeneratingProcess": 2,
        "tablesVersion": 21,
        "generatingProcessIdentifier": 81,
    }
    ds = dataset(
        {}, *({name: value, "step": at} for at, (name, value) in enumerate(changes.items(), 1)), centre=7
    )
    assert list(ds) == ["t"]


def test_a_layer_is_the_same_from_either_side(dataset):
    def layer(first, second, step):
        sides = {"FirstFixedSurface": first, "SecondFixedSurface": second}
        parts = [
            {f"typeOf{side}": 103, f"scaleFactorOf{side}": 0, f"scaledValueOf{side}": sides[side]}
            for side in sides
        ]
        return parts[0] | parts[1] | {"step": step}

    ds = dataset(layer(3000, 0, 0), layer(0, 3000, 1))
    assert (ds.heightAboveGroundLayer_top.item(), ds.heightAboveGroundLayer_bottom.item()) == (3000, 0)


def test_unknown_templates_keep_time_and_level_and_differ_by_their_octets(dataset):
    ds = dataset(*(numbered(message(at, step=6), 40999, bytes([at + 1])) for at in range(2)))
    assert len(ds) == 2
    assert (ds.step.values, ds.isobaricInhPa.values) == (6 * HOUR, 500)


def test_a_template_like_no_other_still_has_its_values(dataset):
    def opaque(at):
        return with_section_4(message(at), lambda piece: piece[:7] + b"\xfd\xe8\0\0" + bytes([at + 1] * 3))

    assert len(dataset(opaque(0), opaque(1))) == 2
