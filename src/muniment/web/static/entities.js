// Entities, coloured by the shade that the server gives each of them.

import { address, colour, entities, follow, get, inView, open, settings, swatch } from "./atlas.js";

const shades = [...document.querySelectorAll("[data-shade]")];
const from = { source: "entities", "source-layer": "entities" };
const feature = (id) => ({ source: "entities", sourceLayer: "entities", id });
const ofKind = settings.kind ? `?kind=${encodeURIComponent(settings.kind)}` : "";
const question = new URLSearchParams({ field: settings.field, by: settings.by, kind: settings.kind ?? "" });

maplibregl.addProtocol("shaded", async ({ url }, { signal }) => {
  const tile = `${address}/${url.split("://")[1]}`;
  const [data, found] = await Promise.all([
    get(tile + ofKind, signal).then((reply) => reply.arrayBuffer()),
    get(`${tile}/shades?${question}&blank=true`, signal).then((reply) => reply.json()),
  ]);
  for (const [id, shade] of Object.entries(found)) map.setFeatureState(feature(id), { shade });
  return { data };
});

// The server gives no shade to an entity that is in an old tile, and has no shape any more.
const NO_VALUE = -1;
const colours = [NO_VALUE, colour("nothing"), ...shades.flatMap((item, n) => [n, swatch(item)]), "transparent"];
const shade = ["coalesce", ["feature-state", "shade"], -2];
const fill = ["match", shade, ...colours];
const opacity = document.querySelector("[data-basemap]") ? 0.75 : 1;
const chosen = ["any", ["boolean", ["feature-state", "pointed"], false], ["==", ["get", "entity"], settings.entity]];
const kind = (name) => ["==", ["geometry-type"], name];
const edge = ["interpolate", ["linear"], ["zoom"], 13, 0, 17, 1.2];
const layers = [
  { id: "areas", type: "fill", ...from, filter: kind("Polygon"), paint: { "fill-color": fill, "fill-opacity": opacity } },
  { id: "edges", type: "line", ...from, paint: { "line-color": ["case", ["==", shade, -2], colour("quiet"), colour("paper")], "line-width": edge } },
  { id: "lines", type: "line", ...from, filter: kind("LineString"), paint: { "line-color": fill, "line-width": 4 } },
  { id: "points", type: "circle", ...from, filter: kind("Point"), paint: { "circle-color": fill } },
  { id: "chosen", type: "line", ...from, paint: { "line-color": colour("ink"), "line-width": ["case", chosen, 2.5, 0] } },
  { id: "dots", type: "circle", source: "dots", maxzoom: settings.tiles.minzoom, paint: { "circle-color": ["match", ["get", "shade"], ...colours], "circle-radius": 4, "circle-opacity": opacity } },
];
const dots = { type: "geojson", data: { type: "FeatureCollection", features: [] } };

function label(shade) {
  if (shade === NO_VALUE) return "No value";
  return shades[shade]?.querySelector("span").textContent ?? "No longer has a shape";
}

let pointed;

function describe(found) {
  if (pointed) map.setFeatureState(feature(pointed), { pointed: false });
  pointed = found?.properties.entity;
  if (!pointed) return found && `${label(found.properties.shade)}. Choose it to come closer.`;
  map.setFeatureState(feature(pointed), { pointed: true });
  return `${pointed}: ${label(found.state.shade)}`;
}

const map = open(
  {
    bounds: settings.tiles.bounds,
    style: { version: 8, sources: { entities: entities("shaded://{z}/{x}/{y}"), dots }, layers },
  },
  ["areas", "lines", "points", "dots"],
  describe,
  ({ properties }, place) => {
    if (!properties.entity) return map.easeTo({ center: place, zoom: Math.min(map.getZoom() + 3, settings.tiles.minzoom + 1) });
    const path = encodeURIComponent(properties.entity).replace("%2F", "/");
    const page = settings.field === "*" ? "/e" : `/v/${encodeURIComponent(settings.field)}`;
    location.href = `${page}/${path}${ofKind}`;
  },
);

// The archive has no tiles from further away than its lowest zoom.
follow(
  map,
  () => map.getZoom() < settings.tiles.minzoom && `/api/dots?${question}&${new URLSearchParams(inView(map))}`,
  (found) => map.getSource("dots").setData(found),
);
