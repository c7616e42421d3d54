// Entities, coloured by the shade that the server gives each of them.

import { address, colour, entities, get, open, settings, swatch } from "./atlas.js";

const shades = [...document.querySelectorAll("[data-shade]")];
const from = { source: "entities", "source-layer": "entities" };
const feature = (id) => ({ source: "entities", sourceLayer: "entities", id });
const ofKind = settings.kind ? `?kind=${encodeURIComponent(settings.kind)}` : "";
const question = new URLSearchParams({ field: settings.field, by: settings.by, kind: settings.kind ?? "" });

maplibregl.addProtocol("shaded", async ({ url }, { signal }) => {
  const tile = `${address}/${url.split("://")[1]}`;
  const [data, found] = await Promise.all([
    get(tile + ofKind, signal).then((reply) => reply.arrayBuffer()),
    get(`${tile}/shades?${question}`, signal).then((reply) => reply.json()),
  ]);
  for (const [id, shade] of Object.entries(found)) map.setFeatureState(feature(id), { shade });
  return { data };
});

const shade = ["coalesce", ["feature-state", "shade"], -1];
const fill = ["match", shade, -1, colour("nothing"), ...shades.flatMap((item, n) => [n, swatch(item)]), colour("nothing")];
const chosen = ["any", ["boolean", ["feature-state", "pointed"], false], ["==", ["get", "entity"], settings.entity]];
const kind = (name) => ["==", ["geometry-type"], name];
const edge = ["interpolate", ["linear"], ["zoom"], 13, 0, 17, 1.2];
const layers = [
  { id: "areas", type: "fill", ...from, filter: kind("Polygon"), paint: { "fill-color": fill } },
  { id: "edges", type: "line", ...from, paint: { "line-color": "#fff", "line-width": edge } },
  { id: "lines", type: "line", ...from, filter: kind("LineString"), paint: { "line-color": fill, "line-width": 4 } },
  { id: "points", type: "circle", ...from, filter: kind("Point"), paint: { "circle-color": fill } },
  { id: "chosen", type: "line", ...from, paint: { "line-color": colour("ink"), "line-width": ["case", chosen, 2.5, 0] } },
];

let pointed;

function describe(found) {
  if (pointed) map.setFeatureState(feature(pointed), { pointed: false });
  pointed = found?.properties.entity;
  if (!pointed) return;
  map.setFeatureState(feature(pointed), { pointed: true });
  return `${pointed}: ${shades[found.state.shade]?.querySelector("span").textContent ?? "no value"}`;
}

const map = open(
  {
    bounds: settings.tiles.bounds,
    minZoom: settings.tiles.minzoom,
    style: { version: 8, sources: { entities: entities("shaded://{z}/{x}/{y}") }, layers },
  },
  ["areas", "lines", "points"],
  describe,
  ({ properties }) => {
    const path = encodeURIComponent(properties.entity).replace("%2F", "/");
    location.href = `/v/${encodeURIComponent(settings.field)}/${path}${ofKind}`;
  },
);
