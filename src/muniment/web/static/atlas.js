// What both maps share.

const container = document.getElementById("map");
const status = document.getElementById("status");
export const settings = JSON.parse(container.dataset.settings);
export const address = `/api/tiles/${encodeURIComponent(settings.tileset)}`;
export const say = (text) => (status.textContent = text);
export const swatch = (item) => getComputedStyle(item.querySelector("i")).backgroundColor;
export const colour = (name) => getComputedStyle(container).getPropertyValue(`--${name}`).trim();

export async function get(url, signal) {
  const reply = await fetch(url, { signal });
  if (!reply.ok) throw new Error(`The map could not be loaded (${reply.status}).`);
  return reply;
}

export function entities(tiles) {
  const { minzoom, maxzoom, bounds } = settings.tiles;
  return { type: "vector", tiles: [tiles], minzoom, maxzoom, bounds, promoteId: "entity" };
}

// The box in view, within the world.
export function inView(map) {
  const [[west, south], [east, north]] = map.getBounds().toArray();
  return { west: Math.max(west, -180), south, east: Math.min(east, 180), north };
}

// Calls `show` with the JSON at `ask()` whenever the map has moved, unless that gives no address.
export function follow(map, ask, show) {
  let asking;
  async function refresh() {
    asking?.abort();
    asking = new AbortController();
    const url = ask();
    try {
      if (url) show(await (await get(url, asking.signal)).json());
    } catch (error) {
      if (error.name !== "AbortError") say(error.message);
    }
  }
  for (const event of ["load", "moveend"]) map?.on(event, refresh);
}

function withBasemap(style) {
  if (!container.dataset.basemap) return style;
  const basemap = { type: "raster", tiles: [container.dataset.basemap], tileSize: 256, maxzoom: 19 };
  const layer = { id: "basemap", type: "raster", source: "basemap", paint: { "raster-opacity": 0.7 } };
  return { ...style, sources: { ...style.sources, basemap }, layers: [layer, ...style.layers] };
}

// `choose` gets the feature of `layers` that was clicked, or that was under the cross when Enter was pressed.
export function open(options, layers, describe, choose) {
  // A grid may reach the poles, which this map cannot show.
  const bounds = options.bounds?.map((edge, n) => (n % 2 ? Math.max(-85, Math.min(85, edge)) : edge));
  let map;
  try {
    map = new maplibregl.Map({
      container,
      hash: true,
      dragRotate: false,
      touchPitch: false,
      attributionControl: false,
      renderWorldCopies: false,
      fitBoundsOptions: { padding: 16 },
      bounds,
      style: withBasemap(options.style),
    });
  } catch {
    say("The map needs WebGL, which this browser does not offer.");
    return null;
  }
  map.touchZoomRotate.disableRotation();
  map.keyboard.disableRotation();
  map.addControl(new maplibregl.NavigationControl({ showCompass: false }));
  map.addControl(new maplibregl.ScaleControl(), "bottom-right");

  const whole = document.getElementById("whole");
  whole.hidden = !bounds;
  whole.addEventListener("click", () => map.fitBounds(bounds, { padding: 16, animate: false }));

  const canvas = map.getCanvas();
  const at = (point) => (map.getLayer(layers[0]) ? map.queryRenderedFeatures(point, { layers })[0] : undefined);
  const centre = () => at(map.project(map.getCenter()));
  const point = (feature) => {
    canvas.style.cursor = feature ? "pointer" : "";
    say(describe(feature) ?? "");
  };
  map.on("mousemove", (event) => point(at(event.point)));
  map.on("moveend", () => canvas.matches(":focus-visible") && point(centre()));
  map.on("click", (event) => at(event.point) && choose(at(event.point), event.lngLat));
  map.on("error", (event) => say(event.sourceId === "basemap" ? "The background could not be loaded." : event.error.message));
  map.on("idle", () => (container.dataset.ready = ""));
  map.on("dataloading", () => delete container.dataset.ready);
  canvas.addEventListener("keydown", (event) => event.key === "Enter" && centre() && choose(centre(), map.getCenter()));

  // A choice made with the pointer shows at once. By keyboard it waits for the button, since arrows change it too.
  const form = document.querySelector(".panel form");
  let pointed = false;
  form.addEventListener("pointerdown", () => (pointed = true));
  form.addEventListener("keydown", () => (pointed = false));
  form.addEventListener("change", () => pointed && form.requestSubmit());

  // Every view keeps the position, but another tileset may lie anywhere.
  form.addEventListener("submit", () => {
    const same = (new FormData(form).get("tileset") ?? settings.tileset) === settings.tileset;
    form.action = location.pathname + (same ? location.hash : "");
  });
  const keepPosition = () => document.querySelectorAll(".views a").forEach((link) => (link.hash = position()));
  const position = () => `${map.getZoom().toFixed(2)}/${map.getCenter().lat.toFixed(6)}/${map.getCenter().lng.toFixed(6)}`;
  map.on("moveend", keepPosition);
  if (location.hash) keepPosition();
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => location.reload());
  return map;
}
