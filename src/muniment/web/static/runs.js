// Tiles, coloured by the run that last made them.

import { address, colour, entities, get, open, say, settings, swatch } from "./atlas.js";

const named = [...document.querySelectorAll("[data-run]")].flatMap((item) => [Number(item.dataset.run), swatch(item)]);
const fill = ["match", ["get", "run"], ...named, colour("kind-9")];
const stale = { source: "runs", filter: ["get", "stale"] };
const sources = { runs: { type: "geojson", data: { type: "FeatureCollection", features: [] } } };
const layers = [
  { id: "runs", type: "fill", source: "runs", paint: { "fill-color": fill, "fill-opacity": 0.55 } },
  { id: "edges", type: "line", source: "runs", paint: { "line-color": "#fff", "line-width": 1.5 } },
  { id: "hatch", type: "fill", ...stale, paint: { "fill-pattern": "hatch" } },
  { id: "stale", type: "line", ...stale, paint: { "line-color": colour("against"), "line-width": 2.5 } },
];
if (settings.tiles) {
  sources.entities = entities(`${location.origin}${address}/{z}/{x}/{y}`);
  const paint = { "line-color": colour("ink"), "line-opacity": 0.4, "line-width": 0.7 };
  layers.splice(2, 0, { id: "entities", type: "line", source: "entities", "source-layer": "entities", paint });
}

function describe(found) {
  if (!found) return;
  const { tile, tiles, run, stale } = found.properties;
  return `${tiles > 1 ? `${tiles} tiles from ` : ""}${tile}: run ${run}${stale ? ", stale" : ""}`;
}

function hatch() {
  const pen = new OffscreenCanvas(12, 12).getContext("2d");
  pen.strokeStyle = colour("against");
  pen.lineWidth = 1.5;
  pen.stroke(new Path2D("M-3,3L3,-3M0,12L12,0M9,15L15,9"));
  return pen.getImageData(0, 0, 12, 12);
}

let asking;

async function refresh() {
  asking?.abort();
  asking = new AbortController();
  const [[west, south], [east, north]] = map.getBounds().toArray();
  const view = { zoom: settings.zoom, west: Math.max(west, -180), south, east: Math.min(east, 180), north };
  try {
    const found = await (await get(`${address}/runs?${new URLSearchParams(view)}`, asking.signal)).json();
    map.getSource("runs").setData(found);
    say(found.truncated ? "Only some of these tiles are drawn. Zoom in to see them all." : "");
  } catch (error) {
    if (error.name !== "AbortError") say(error.message);
  }
}

const map = open({ bounds: settings.bounds, style: { version: 8, sources, layers } }, ["runs"], describe, (found) => {
  location.href = `/runs/${found.properties.run}`;
});
map?.on("styleimagemissing", () => map.addImage("hatch", hatch()));
for (const event of ["load", "moveend"]) map?.on(event, refresh);
