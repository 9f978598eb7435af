import type Canvas from "diagram-js/lib/core/Canvas";
import type ElementRegistry from "diagram-js/lib/core/ElementRegistry";
import type EventBus from "diagram-js/lib/core/EventBus";
import type { Element } from "diagram-js/lib/model/Types";
import { getBBox } from "diagram-js/lib/util/Elements";

const MANY_ELEMENTS = 500;
const MARGIN = 100;

/** A browser lays out and paints a whole SVG at each pan, so of a large diagram only what is in view is displayed. */
export function hideWhatIsOutOfView(eventBus: EventBus, canvas: Canvas, registry: ElementRegistry) {
  let culling = false;

  function cull() {
    const elements = registry.getAll() as Element[];
    culling ||= elements.length > MANY_ELEMENTS;
    if (!culling) return;
    const view = canvas.viewbox();
    for (const element of elements) {
      if (!element.parent) continue;
      const { x, y, width, height } = getBBox(element);
      const inView =
        x < view.x + view.width + MARGIN &&
        x + width > view.x - MARGIN &&
        y < view.y + view.height + MARGIN &&
        y + height > view.y - MARGIN;
      registry.getGraphics(element).classList.toggle("out-of-view", !inView);
    }
  }

  eventBus.on(["canvas.viewbox.changed", "canvas.resized", "commandStack.changed"], cull);
  eventBus.on("import.render.start", () => canvas.getContainer().classList.add("importing"));
  eventBus.on("import.render.complete", () => {
    cull();
    canvas.getContainer().classList.remove("importing");
  });
}
hideWhatIsOutOfView.$inject = ["eventBus", "canvas", "elementRegistry"];
