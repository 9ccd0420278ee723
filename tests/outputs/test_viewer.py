"""The front page of `gribzarr serve`, in Chromium."""

import os
import shutil

import eccodes
import numpy as np
import pytest
import xarray as xr
from fixtures import message, ramp, write
from serving import archive, serving

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

CHROMIUM = os.environ.get("GRIBZARR_CHROMIUM") or shutil.which("chromium")
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
LOWEST, HIGHEST = [36, 28, 92, 255], [253, 240, 170, 255]


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH; GRIBZARR_CHROMIUM names one")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def page(browser):
    page = browser.new_page()
    page.errors, page.urls = [], []
    page.on("pageerror", lambda error: page.errors.append(error))
    page.on("request", lambda request: page.urls.append(request.url))
    yield page
    page.close()
    assert not page.errors


def settled(page):
    page.wait_for_selector("main[aria-busy=false]")
    return page


def pixels(page):
    """The map, as rows of RGBA."""
    height, width, data = (
        settled(page)
        .locator("#map")
        .evaluate(
            """(map) => [map.height, map.width,
            Array.from(map.getContext("2d").getImageData(0, 0, map.width, map.height).data)]"""
        )
    )
    return np.reshape(data, (height, width, 4))


def test_a_person_can_look_through_an_archive(page, tmp_path):
    expected = archive(tmp_path)
    write(tmp_path / "u.grib2", message(7, shortName="u"))
    with serving(tmp_path) as server:
        page.goto(server.url)
        expect(page.locator("#variables b")).to_have_text(["t", "u"])
        expect(page.locator("h1")).to_have_text("Temperature, on pressure levels")
        expect(page.locator("#axis-0 option")).to_have_text(["2026-01-01 00:00 UTC"])

        page.locator("select").nth(1).select_option(label="12 h")
        page.locator("select").nth(2).select_option(label="500 hPa")
        image, field = pixels(page), expected[0, 2, 1]
        assert (image[0, 0].tolist(), image[-1, -1].tolist()) == (LOWEST, HIGHEST)
        np.testing.assert_array_equal(image[..., 3] == 0, np.isnan(field))
        ticks = page.locator("#ticks span").all_inner_texts()
        assert (ticks[0], ticks[-1]) == (f"{field[0, 0]:.5g}", f"{field[-1, -1]:.5g} K")
        box = page.locator("#map").bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2 + 5, box["y"] + 5)
        expect(page.locator("#probe")).to_have_text(f"{field[0, 4]:.7g} K at latitude 50, longitude 14")
        np.testing.assert_array_equal(eval(page.inner_text("#code"), {"xr": xr}), field)

        page.click("#coverage")
        expect(page.locator("#coverage")).to_have_text("Missing: 1 of 6 fields")
        expect(page.locator("#gaps li")).to_contain_text(["step 6 h, isobaricInhPa 500 hPa"])
        page.locator("select").nth(1).select_option(label="6 h (missing)")
        expect(page.locator("#notice")).to_contain_text("missing from the archive")
        expect(page.locator("#map")).to_be_hidden()

        page.fill("#search", "WIND")
        page.locator("#variables button:visible").click()
        expect(page.locator("#ticks span").first).to_have_text("7")
        assert all(url.startswith(server.url) for url in page.urls)


def test_north_is_up_whatever_the_order_of_rows(page, tmp_path):
    keys = {"latitudeOfFirstGridPointInDegrees": 46, "latitudeOfLastGridPointInDegrees": 50}
    with serving(write(tmp_path / "t.grib2", message(0, jScansPositively=1, **keys))) as server:
        page.goto(server.url)
        image = pixels(page)
    assert (image[-1, 0].tolist(), image[0, -1].tolist()) == (LOWEST, HIGHEST)


def test_a_reduced_grid_is_drawn_at_its_points(page, tmp_path):
    sample = "reduced_gg_pl_32_grib2"
    handle = eccodes.codes_grib_new_from_samples(sample)
    north, east = (eccodes.codes_get_array(handle, key) for key in ("latitudes", "longitudes"))
    eccodes.codes_release(handle)
    field = message((north > 0) & (east < 180), sample=sample)
    with serving(write(tmp_path / "t.grib2", field)) as server:
        page.goto(server.url)
        image = pixels(page)
    rows, columns = image.shape[:2]
    quarters = [image[row * rows // 4, column * columns // 4] for row in (1, 3) for column in (1, 3)]
    np.testing.assert_array_equal(quarters, [HIGHEST, LOWEST, LOWEST, LOWEST])
    assert image[..., 3].all()


def test_text_from_files_stays_text(page, tmp_path):
    markup = "</script><b id=bold>Wärme</b> & <img src=x>"
    table = tmp_path / "names.csv"
    header = "discipline,category,number,name,long_name,units"
    table.write_text(f"{header}\n0,0,0,heat,{markup},<i>K</i>\n", encoding="utf-8")
    with serving(write(tmp_path / "t.grib2", message(ramp(0))), "--table", table) as server:
        page.goto(server.url)
        expect(settled(page).locator("h1")).to_have_text(markup)
        expect(page.locator("#variables small")).to_have_text(markup)
        expect(page.locator("#ticks")).to_contain_text("<i>K</i>")
        assert page.locator("#bold, img, i").count() == 0


def test_a_failed_read_is_not_shown_as_missing(page, tmp_path):
    source = write(tmp_path / "t.grib2", message())
    with serving(source) as server:
        source.unlink()
        page.goto(server.url)
        expect(page.locator("#notice")).to_contain_text("The read failed")


def test_another_origin_reads_only_with_cors(page, tmp_path):
    source = write(tmp_path / "t.grib2", message())
    read = "url => fetch(url, {headers: {Range: 'bytes=-8'}}).then(it => it.status, () => 'blocked')"
    with serving(source) as closed, serving(source, "--cors") as shared:
        # This response has no content policy, so it stands for any other site.
        page.goto(f"{closed.url.replace('127.0.0.1', 'localhost')}/elsewhere")
        assert page.evaluate(read, f"{closed.url}/t/c/0/0/0/0/0") == "blocked"
        assert page.evaluate(read, f"{shared.url}/t/c/0/0/0/0/0") == 206
