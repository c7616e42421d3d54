// Tiles, coloured by the run that last made them.

import { address, colour, entities, follow, inView, open, say, settings, swatch } from "./atlas.js";

const named = [...document.querySelectorAll("[data-run]")].flatMap((item) => [Number(item.dataset.run), swatch(item)]);
const fill = ["match", ["get", "run"], ...named, colour("kind-9")];
const stale = { source: "runs", filter: ["get", "stale"] };
const sources = { runs: { type: "geojson", tolerance: 0, data: { type: "FeatureCollection", features: [] } } };
const edge = (near, far = 0) => ["interpolate", ["linear"], ["zoom"], settings.zoom - 7, far, settings.zoom - 4, near];
const layers = [
  { id: "runs", type: "fill", source: "runs", paint: { "fill-color": fill, "fill-opacity": 0.55 } },
  { id: "edges", type: "line", source: "runs", paint: { "line-color": colour("paper"), "line-width": edge(1.5) } },
  { id: "hatch", type: "fill", ...stale, paint: { "fill-pattern": "hatch" } },
  { id: "stale", type: "line", ...stale, paint: { "line-color": colour("against"), "line-width": edge(2.5, 1) } },
  // A tile that is smaller than a pixel would not show by its fill.
  { id: "specks", type: "line", source: "runs", maxzoom: Math.max(settings.zoom - 7, 0), filter: ["!", ["get", "stale"]], paint: { "line-color": fill, "line-width": 1.5 } },
];
if (settings.tiles) {
  sources.entities = entities(`${location.origin}${address}/{z}/{x}/{y}`);
  const paint = { "line-color": colour("ink"), "line-opacity": 0.4, "line-width": 0.7 };
  layers.splice(2, 0, { id: "entities", type: "line", source: "entities", "source-layer": "entities", paint });
}

let coarse = false;

function describe(found) {
  if (!found) return;
  const { tile, tiles, run, stale } = found.properties;
  if (coarse) return `Some tiles here: run ${run}${stale ? ", stale" : ""}`;
  return `${tiles > 1 ? `${tiles} tiles from ` : ""}${tile}: run ${run}${stale ? ", stale" : ""}`;
}

function hatch() {
  const pen = new OffscreenCanvas(12, 12).getContext("2d");
  pen.strokeStyle = colour("against");
  pen.lineWidth = 1.5;
  pen.stroke(new Path2D("M-3,3L3,-3M0,12L12,0M9,15L15,9"));
  return pen.getImageData(0, 0, 12, 12);
}

function choose({ properties }, place) {
  if (coarse || properties.tiles > 1) map.easeTo({ center: place, zoom: map.getZoom() + 2 });
  else location.href = `/map/tile?${new URLSearchParams({ tileset: settings.tileset, tile: properties.tile })}`;
}

const map = open({ bounds: settings.bounds, style: { version: 8, sources, layers } }, ["runs"], describe, choose);
map?.on("styleimagemissing", () => map.addImage("hatch", hatch()));

// Only the part of the view that has tiles is asked for, since a world of deep tiles is too much to list.
function question() {
  const view = inView(map);
  const [west, south, east, north] = settings.bounds;
  const box = { west: Math.max(west, view.west), south: Math.max(south, view.south), east: Math.min(east, view.east), north: Math.min(north, view.north) };
  if (box.west > box.east || box.south > box.north) return;
  return `${address}/runs?${new URLSearchParams({ zoom: settings.zoom, ...box })}`;
}

follow(map, question, (found) => {
  coarse = found.coarse;
  map.getSource("runs").setData(found);
  if (found.truncated) say("Only some of these tiles are drawn. Zoom in to see them all.");
  else say(coarse ? "From afar, a square stands for the tiles in it." : "");
});
