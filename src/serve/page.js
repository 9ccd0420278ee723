// A client of the Zarr v3 view. Text from files reaches the page only as text nodes.
const COLOURS = [[36, 28, 92], [44, 84, 160], [36, 140, 170], [84, 186, 138], [196, 214, 92], [253, 240, 170]];
const MAX_PIXELS = 1600; // along a side of the map
const MAX_OPTIONS = 2000; // in a selector's list; its slider reaches the rest
const MAX_LISTED_GAPS = 200;
const TYPES = { float32: Float32Array, float64: Float64Array, int64: BigInt64Array };

const $ = (id) => document.getElementById(id);
const product = (lengths) => lengths.reduce((a, b) => a * b, 1);
const count = (number) => number.toLocaleString("en");
function round(number, digits = 5) {
  const rounded = Number(number.toPrecision(digits));
  return rounded && Math.abs(rounded) < 1e-3 ? rounded.toExponential() : String(rounded);
}
const withUnits = (text, units) => (units && units !== "1" ? `${text} ${units}` : text);
const base = new URL(".", location.href);
const coordinates = new Map();
const chosen = new Map(); // the index along each dimension, which outlives the choice of variable
let arrays, shown, pending, probe;

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

async function get(path, signal) {
  const response = await fetch(new URL(path.map(encodeURIComponent).join("/"), base), { signal });
  if (response.ok || response.status === 404) return response.ok ? response : null;
  throw new Error(await response.text());
}

async function chunk(name, indices, signal) {
  const response = await get([name, "c", ...indices], signal);
  return response && new TYPES[arrays.get(name).data_type](await response.arrayBuffer());
}

// A coordinate is cut into chunks along its first dimension only.
async function coordinate(name) {
  if (!arrays.has(name)) return null;
  if (!coordinates.has(name)) {
    const { shape, chunk_grid } = arrays.get(name);
    const values = new Float64Array(product(shape));
    for (let index = 0, at = 0; at < values.length; index++) {
      const part = await chunk(name, shape.map((_, axis) => (axis ? 0 : index)));
      for (let i = 0; i < product(chunk_grid.configuration.chunk_shape) && at < values.length; i++) values[at++] = Number(part[i]);
    }
    coordinates.set(name, values);
  }
  return coordinates.get(name);
}

function label(name, value) {
  const { units = "", dtype } = arrays.get(name)?.attributes ?? {};
  if (units.startsWith("seconds since")) {
    return new Date(value * 1000).toJSON()?.replace("T", " ").replace(/(:00)?\.000Z$/, " UTC") ?? "no date";
  }
  if (dtype?.startsWith("timedelta")) return value % 60 ? `${value} s` : value % 3600 ? `${value / 60} min` : `${value / 3600} h`;
  return withUnits(round(value, 7), units);
}

const ravel = (position) => position.reduce((flat, index, at) => flat * shown.axes[at].length + index, 0);
const unravel = (flat) => shown.axes.map(({ length }, at) => Math.floor(flat / product(shown.shape.slice(at + 1, shown.rank))) % length);
const position = () => shown.axes.map(({ name }) => chosen.get(name));
const place = (flat) => unravel(flat).map((index, at) => `${shown.axes[at].name} ${shown.axes[at].text(index)}`).join(", ");

// Undefined past the gaps that the server has listed.
function isMissing(flat) {
  let [low, high] = [0, shown.gaps.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (shown.gaps[middle][1] <= flat) low = middle + 1;
    else high = middle;
  }
  return flat < shown.listed_to ? shown.gaps[low]?.[0] <= flat : undefined;
}

function selector(axis, at) {
  const choose = (event) => {
    chosen.set(axis.name, Number(event.target.value));
    update(showField);
  };
  axis.list = make("select", { id: `axis-${at}`, onchange: choose });
  axis.slider = make("input", { type: "range", max: axis.length - 1, ariaLabel: axis.name, oninput: choose, hidden: axis.length < 2 });
  axis.strip = make("canvas", { width: Math.min(axis.length, MAX_PIXELS), height: 1, hidden: axis.length < 2, title: "Orange: missing fields" });
  return make("div", { className: "selector" }, make("label", { htmlFor: axis.list.id }, axis.name), axis.list, axis.slider, axis.strip);
}

// Marks the fields that are missing along one dimension, with the others as chosen.
function refreshSelector({ length, list, slider, strip, text }, at) {
  const [here, pen, style] = [position(), strip.getContext("2d"), getComputedStyle(document.body)];
  const [stride, origin] = [product(shown.shape.slice(at + 1, shown.rank)), ravel(here.with(at, 0))];
  const first = Math.max(0, Math.min(here[at] - MAX_OPTIONS / 2, length - MAX_OPTIONS));
  pen.fillStyle = style.getPropertyValue("--line");
  pen.fillRect(0, 0, strip.width, 1);
  pen.fillStyle = style.getPropertyValue("--gap");
  list.replaceChildren();
  for (let index = 0; index < length; index++) {
    const missing = isMissing(origin + index * stride);
    if (missing) pen.fillRect(Math.floor((index * strip.width) / length), 0, 1, 1);
    if (index >= first && index < first + MAX_OPTIONS) list.append(new Option(text(index) + (missing ? " (missing)" : ""), index));
  }
  list.value = slider.value = here[at];
}

function showGaps() {
  const { total, present, gaps } = shown;
  const fields = `${count(total)} field${total === 1 ? "" : "s"}`;
  $("missing").className = present < total ? "incomplete" : "";
  $("coverage").textContent = present < total ? `Missing: ${count(total - present)} of ${fields}` : `Complete: ${fields}`;
  const describe = ([start, end]) => (end - start > 1 ? `${place(start)} to ${place(end - 1)} (${count(end - start)} fields)` : place(start));
  const lines = gaps.slice(0, MAX_LISTED_GAPS).map(describe);
  if (gaps.length > lines.length) lines.push("and more");
  $("gaps").replaceChildren(...(lines.length ? lines : ["No field is missing."]).map((line) => make("li", {}, line)));
}

function bounds(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return [low, high];
}

// A picture has a size, the point that each pixel shows (or -1), and words for its extent and for a point.
function sampled(rows, columns, isUpward, isLeftward) {
  const step = Math.ceil(Math.max(rows, columns) / MAX_PIXELS);
  const [width, height] = [Math.ceil(columns / step), Math.ceil(rows / step)];
  const points = new Int32Array(width * height).map((_, pixel) => {
    const [row, column] = [Math.floor(pixel / width) * step, (pixel % width) * step];
    return (isUpward ? rows - 1 - row : row) * columns + (isLeftward ? columns - 1 - column : column);
  });
  return { width, height, points };
}

function scattered(latitudes, longitudes) {
  const [[south, north], [west, east]] = [bounds(latitudes), bounds(longitudes)];
  const [across, down] = [east - west || 1, north - south || 1];
  const cell = Math.max(Math.sqrt((across * down) / latitudes.length) / 4, Math.max(across, down) / MAX_PIXELS);
  const [width, height] = [Math.round(across / cell) + 1, Math.round(down / cell) + 1];
  let points = new Int32Array(width * height).fill(-1);
  latitudes.forEach((latitude, point) => {
    points[Math.round((north - latitude) / cell) * width + Math.round((longitudes[point] - west) / cell)] = point;
  });
  // Each point spreads along its row, which is sparse near a pole, and then a little up and down.
  for (const [stride, reach] of [[1, width / 24], [width, 6]]) {
    for (let pass = 0; pass < reach; pass++) {
      const known = points.slice();
      for (let pixel = 0; pixel < known.length; pixel++) {
        if (known[pixel] >= 0) continue;
        const before = stride > 1 || pixel % width ? known[pixel - stride] : -1;
        const after = stride > 1 || (pixel + 1) % width ? known[pixel + stride] : -1;
        points[pixel] = before >= 0 ? before : (after ?? -1);
      }
    }
  }
  return { width, height, points };
}

async function picture({ dimension_names, shape, attributes }, rank) {
  const [names, lengths] = [dimension_names.slice(rank), shape.slice(rank)];
  const span = (name, values) => `${name} ${bounds(values).map((value) => round(value, 7)).join(" to ")}`;
  const [y, x] = await Promise.all(names.map(coordinate));
  if (y && x) {
    const where = (point) => `${names[0]} ${round(y[Math.floor(point / x.length)], 7)}, ${names[1]} ${round(x[point % x.length], 7)}`;
    return { ...sampled(...lengths, y[0] < y.at(-1), x[0] > x.at(-1)), where, extent: `${span(names[0], y)}\n${span(names[1], x)}` };
  }
  const named = (standard) => attributes.coordinates.split(" ").find((name) => arrays.get(name)?.attributes.standard_name === standard);
  const [latitudes, longitudes] = await Promise.all(["latitude", "longitude"].map(named).map(coordinate));
  if (latitudes?.length === product(lengths)) {
    const where = (point) => `latitude ${round(latitudes[point])}, longitude ${round(longitudes[point])}`;
    return { ...scattered(latitudes, longitudes), where, extent: `${span("latitude", latitudes)}\n${span("longitude", longitudes)}` };
  }
  const columns = lengths.length > 1 ? lengths[1] : Math.ceil(Math.sqrt(2 * lengths[0]));
  const extent = "The file does not place these values, so they are shown in order.";
  return { ...sampled(Math.ceil(product(lengths) / columns), columns), where: (point) => `index ${point}`, extent };
}

function draw(values) {
  const [{ width, height, points }, [low, high]] = [shown.picture, bounds(values)];
  if (low > high) return notify("Every point of this field is missing.");
  const image = new ImageData(width, height);
  points.forEach((point, pixel) => {
    if (!Number.isFinite(values[point])) return;
    const level = (high > low ? (values[point] - low) / (high - low) : 0.5) * (COLOURS.length - 1);
    const below = Math.min(Math.floor(level), COLOURS.length - 2);
    for (let channel = 0; channel < 3; channel++) {
      image.data[4 * pixel + channel] = COLOURS[below][channel] + (level - below) * (COLOURS[below + 1][channel] - COLOURS[below][channel]);
    }
    image.data[4 * pixel + 3] = 255;
  });
  Object.assign($("map"), { width, height }).getContext("2d").putImageData(image, 0, 0);
  const [ticks, units] = [high > low ? [low, (low + high) / 2, high] : [low], shown.attributes.units ?? ""];
  $("ticks").replaceChildren(...ticks.map((tick, at) => make("span", {}, withUnits(round(tick), at === ticks.length - 1 && units))));
  notify("");
  probe = (point) => `${Number.isNaN(values[point]) ? "missing" : withUnits(round(values[point], 7), units)} at\n${shown.picture.where(point)}`;
}

// Shows a message in place of the map, or else the map.
function notify(text) {
  $("notice").textContent = text;
  $("notice").hidden = !text;
  $("map").hidden = $("legend").hidden = Boolean(text);
  $("probe").textContent = "";
}

async function showField(signal) {
  shown.axes.forEach(refreshSelector);
  const selection = shown.rank ? `[${position().join(", ")}]` : "";
  $("code").textContent = `xr.open_zarr(${JSON.stringify(base.href.slice(0, -1))})[${JSON.stringify(shown.name)}]${selection}`;
  const values = await chunk(shown.name, shown.shape.map((_, at) => position()[at] ?? 0), signal);
  signal.throwIfAborted();
  if (values) draw(values);
  else notify("This field is missing from the archive. It reads as NaN.");
}

async function showVariable(name, signal) {
  const array = arrays.get(name);
  const coverage = await (await get([".gaps", name], signal)).json();
  const axes = array.dimension_names.slice(0, coverage.rank).map(async (name, at) => {
    const values = await coordinate(name);
    return { name, length: array.shape[at], text: (index) => label(name, values[index]) };
  });
  const next = { name, ...array, ...coverage, axes: await Promise.all(axes), picture: await picture(array, coverage.rank) };
  signal.throwIfAborted();
  [shown, probe] = [next, null];
  for (const { name } of shown.axes) chosen.set(name, chosen.get(name) ?? 0);
  if (isMissing(ravel(position()))) {
    const [[start, end]] = shown.gaps;
    unravel(start || end === shown.total ? 0 : end).forEach((index, at) => chosen.set(shown.axes[at].name, index));
  }
  for (const button of $("variables").children) button.ariaCurrent = button.value === name;
  history.replaceState(null, "", `#${encodeURIComponent(name)}`);
  document.title = `${name} · gribzarr`;
  $("title").textContent = array.attributes.long_name ?? name;
  const sizes = array.dimension_names.map((name, at) => `${name} ${count(array.shape[at])}`).join(" × ");
  $("subtitle").textContent = [name, withUnits("", array.attributes.units), sizes].filter(Boolean).join(" · ");
  $("extent").textContent = shown.picture.extent;
  $("selectors").replaceChildren(...shown.axes.map(selector));
  $("attributes").replaceChildren(...Object.entries(array.attributes).flatMap(([key, value]) => [make("dt", {}, key), make("dd", {}, String(value))]));
  showGaps();
  await showField(signal);
}

// Runs one change of the page, and abandons the one before.
async function update(change) {
  pending?.abort();
  const { signal } = (pending = new AbortController());
  document.querySelector("main").ariaBusy = true;
  await change(signal).catch((error) => signal.aborted || notify(`The read failed: ${error.message}`));
  if (!signal.aborted) document.querySelector("main").ariaBusy = false;
}

$("bar").style.background = `linear-gradient(to right, ${COLOURS.map((colour) => `rgb(${colour})`)})`;
$("copy").hidden = !navigator.clipboard;
$("copy").onclick = () => navigator.clipboard.writeText($("code").textContent);
$("search").oninput = ({ target }) => {
  for (const button of $("variables").children) button.hidden = !button.title.toLowerCase().includes(target.value.trim().toLowerCase());
};
$("map").onpointermove = ({ offsetX, offsetY, target: { width, height, clientWidth, clientHeight } }) => {
  const scale = Math.min(clientWidth / width, clientHeight / height);
  const [column, row] = [Math.floor((offsetX - clientWidth / 2) / scale + width / 2), Math.floor((offsetY - clientHeight / 2) / scale + height / 2)];
  const point = column >= 0 && column < width ? shown.picture.points[row * width + column] : -1;
  $("probe").textContent = probe && point >= 0 && point < product(shown.shape.slice(shown.rank)) ? probe(point) : "";
};
update(async (signal) => {
  arrays = new Map(Object.entries((await (await get(["zarr.json"])).json()).consolidated_metadata.metadata));
  const names = [...arrays.keys()].filter((name) => "coordinates" in arrays.get(name).attributes).sort();
  for (const name of names) {
    const [description, onclick] = [arrays.get(name).attributes.long_name ?? "", () => update((signal) => showVariable(name, signal))];
    $("variables").append(make("button", { value: name, title: `${name}: ${description}`, onclick }, make("b", {}, name), make("small", {}, description)));
  }
  $("count").textContent = `${count(names.length)} variable${names.length === 1 ? "" : "s"}`;
  await showVariable(names.find((name) => `#${encodeURIComponent(name)}` === location.hash) ?? names[0], signal);
});
