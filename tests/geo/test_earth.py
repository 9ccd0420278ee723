"""Places against the real Earth, and against the conventions of the models that wrote them."""

from pathlib import Path

import numpy as np
import pytest
from fixtures import assemble, sections, write
from grids import GRIDS, LAMBERT, apart, box, degrees, first, gaussian, last, message, opened, points, vectors

import gribzarr

ROWS = np.r_[18, 24:64:4, [64] * 10, 60:20:-4, 18]
FRANCE = 46.47, 2.58


def arpege(sample="reduced_gg_pl_32_grib2", rows=ROWS, east=None, **keys):
    """N16 as Meteo-France writes it: the last longitude is that of the last row."""
    latitudes = gaussian(16)
    keys = {"sample": sample, **keys, "N": 16, "Nj": len(rows), "pl": rows} | first(latitudes[0], 0)
    return message(keys | last(latitudes[len(rows) - 1], 360 - 360 / rows[-1] if east is None else east))


def model_points(rows=ROWS):
    return np.repeat(gaussian(16)[: len(rows)], rows), np.concatenate([np.arange(n) * 360 / n for n in rows])


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize(("rows", "east"), [(ROWS, None), (ROWS, 180), (ROWS, 0), (ROWS[:28], None)])
def test_rows_that_add_up_to_the_globe_go_round_it(tmp_path, edition, rows, east):
    data = opened(tmp_path / "a.grib", arpege(f"reduced_gg_pl_32_grib{edition}", rows, east))
    assert apart(points(data), model_points(rows)).max() < 1e-6


def test_rows_that_count_a_narrow_area_stay_in_it(tmp_path):
    data = opened(tmp_path / "a.grib", arpege(rows=ROWS // 4, east=90))
    assert data.longitude.max() == 90


@pytest.mark.parametrize("pole", [FRANCE, (-20.0, 60.0), (10.0, -70.0)])
def test_arpege_is_stretched_towards_a_place_on_the_earth(tmp_path, pole):
    """The expected points solve the spherical triangle of the pole, the north pole and the point."""
    keys = {"gridDefinitionTemplateNumber": 43, "stretchingFactorScaled": 2_400_000}
    keys |= degrees(latitudeOfSouthernPole=0, longitudeOfSouthernPole=0)
    keys |= degrees(latitudeOfStretchingPole=pole[0], longitudeOfStretchingPole=pole[1] % 360)
    data = opened(tmp_path / "a.grib", arpege(**keys))
    latitude, longitude = np.radians(model_points())
    distance = 2 * np.arctan(np.tan(np.pi / 4 - latitude / 2) / 2.4)
    # Model longitude 0 leaves the pole northward, and 90 westward.
    north, west = vectors(pole[0] + 90, pole[1]), vectors(0, pole[1] - 90)
    heading = np.outer(np.cos(longitude), north) + np.outer(np.sin(longitude), west)
    expected = np.outer(np.cos(distance), vectors(*pole)) + np.sin(distance)[:, None] * heading
    np.testing.assert_allclose(vectors(*points(data)), expected, atol=1e-7)
    assert gribzarr.at(data.t, pole[0] + 1.5, pole[1]).item() == 0


def test_a_pole_of_stretching_that_was_never_set_is_the_north_pole(tmp_path):
    keys = {"gridDefinitionTemplateNumber": 42, "stretchingFactorScaled": 2_400_000}
    keys |= degrees(latitudeOfStretchingPole=0, longitudeOfStretchingPole=0)
    assert (opened(tmp_path / "a.grib", arpege(**keys)).latitude[:18] > 88).all()


def test_nceps_harmonics_are_counted_in_pairs_and_scaled_its_way(tmp_path):
    """In NCEP's normalisation, degree 0 is sqrt(1/2), and degree 1 of order 0 is sqrt(3/2) sin(latitude)."""
    values = np.r_[400, 0, 10, np.zeros(9)]
    encoded = message({"sample": "sh_sfc_grib2"} | dict.fromkeys("JKM", 63), np.zeros(4160))
    parts = dict(sections(encoded))
    parts[3] = parts[3][:14] + (2).to_bytes(4) * 3 + parts[3][26:]
    # Template 5.50: the first value as a float, and the others in a byte each, unscaled.
    packing = bytes([0, 50, *[0] * 8, 8]) + np.array(values[0], ">f4").tobytes()
    parts[5] = bytes([0, 0, 0, 24, 5, 0, 0, 0, len(values)]) + packing
    parts[7] = bytes([0, 0, 0, 16, 7, *values[1:].astype(int)])
    parts[3] = parts[3][:6] + (len(values) // 2).to_bytes(4) + parts[3][10:]
    (field,) = opened(tmp_path / "a.grib", assemble(encoded, *parts.values())).data_vars.values()
    np.testing.assert_allclose(field.squeeze(), values, atol=1e-5)
    expected = 400 * np.sqrt(0.5) + 10 * np.sqrt(1.5) * np.array([0.5, -1])
    np.testing.assert_allclose(gribzarr.at(field, [30, -90], [0, 0]).squeeze(), expected, rtol=1e-6)


CONTRADICTIONS = {
    "increment": box((90, -90), (0, 355), 37, 72) | degrees(iDirectionIncrement=2),
    "no earth": LAMBERT | {"shapeOfTheEarth": 255},
    "mercator width": GRIDS["mercator"] | {"DiInMetres": 25_000},
    "mercator height": GRIDS["mercator grib1"] | {"DjInMetres": 80_000},
    "mercator direction": GRIDS["mercator"] | {"jScansPositively": 0},
    "transverse mercator": GRIDS["transverse mercator"] | {"Di": 1_000_000},
}


@pytest.mark.filterwarnings("ignore::gribzarr.GribzarrWarning")
@pytest.mark.parametrize("name", CONTRADICTIONS)
def test_a_contradiction_is_one_problem_for_each_grid_and_file(tmp_path, name):
    other = box((10, 0), (0, 10), 11, 11) | degrees(jDirectionIncrement=5)
    for day in (1, 2):
        times = [{"dataDate": 20260100 + day, "step": step} for step in range(3)]
        fields = [message(grid | time) for time in times for grid in (CONTRADICTIONS[name], other)]
        write(tmp_path / "grib" / f"{day}.grib", *fields)
    problems = gribzarr.index(tmp_path / "grib", tmp_path / "index").problems
    assert sorted(Path(problem.file).name for problem in problems) == ["1.grib"] * 2 + ["2.grib"] * 2


def test_a_mercator_grid_runs_towards_its_last_point(tmp_path):
    with pytest.warns(gribzarr.GribzarrWarning, match="scanning mode contradicts"):
        data = opened(tmp_path / "a.grib", message(CONTRADICTIONS["mercator direction"]))
    assert data.latitude[-1, -1] == pytest.approx(23.268, abs=0.01)
