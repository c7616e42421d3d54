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

// `choose` gets the feature of `layers` that was clicked, or that was under the cross when Enter was pressed.
export function open(options, layers, describe, choose) {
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
      ...options,
    });
  } catch {
    say("The map needs WebGL, which this browser does not offer.");
    return null;
  }
  map.touchZoomRotate.disableRotation();
  map.keyboard.disableRotation();
  map.addControl(new maplibregl.NavigationControl({ showCompass: false }));
  map.addControl(new maplibregl.ScaleControl(), "bottom-right");

  const canvas = map.getCanvas();
  const at = (point) => (map.getLayer(layers[0]) ? map.queryRenderedFeatures(point, { layers })[0] : undefined);
  const centre = () => at(map.project(map.getCenter()));
  const point = (feature) => {
    canvas.style.cursor = feature ? "pointer" : "";
    say(describe(feature) ?? "");
  };
  map.on("mousemove", (event) => point(at(event.point)));
  map.on("moveend", () => canvas.matches(":focus-visible") && point(centre()));
  map.on("click", (event) => at(event.point) && choose(at(event.point)));
  map.on("error", (event) => say(event.error.message));
  map.on("idle", () => (container.dataset.ready = ""));
  map.on("dataloading", () => delete container.dataset.ready);
  canvas.addEventListener("keydown", (event) => event.key === "Enter" && centre() && choose(centre()));

  // A choice made with the pointer shows at once. By keyboard it waits for the button, since arrows change it too.
  const form = document.querySelector(".panel form");
  let pointed = false;
  form.addEventListener("pointerdown", () => (pointed = true));
  form.addEventListener("keydown", () => (pointed = false));
  form.addEventListener("change", () => pointed && form.requestSubmit());
  form.addEventListener("submit", () => {
    form.action = location.pathname + (new FormData(form).has("zoom") ? "" : location.hash);
  });
  return map;
}
