// Usage: node read.mjs URL NAME. Prints one array of a Zarr store as JSON, with null for NaN.
import * as zarr from "zarrita";

const [url, name] = process.argv.slice(2);
const group = await zarr.open(new zarr.FetchStore(url), { kind: "group" });
const { shape, data } = await zarr.get(await zarr.open(group.resolve(name), { kind: "array" }));
console.log(JSON.stringify({ shape, values: Array.from(data, Number) }));
