import type BaseViewer from "bpmn-js/lib/BaseViewer";
import type Overlays from "diagram-js/lib/features/overlays/Overlays";
import { canvasOf, findElement } from "./canvas";

/** `tone` is a colour in diagram.css. */
export type Mark = { tone: string; badge?: string; title?: string };

/** Colours and badges on elements. Each update touches only those that changed. */
export class Marks {
  private shown = new Map<string, { mark: Mark; element: unknown; overlay?: string }>();

  constructor(private viewer: BaseViewer) {}

  update(marks: Map<string, Mark>) {
    const canvas = canvasOf(this.viewer);
    const overlays = this.viewer.get<Overlays>("overlays");
    for (const [id, old] of this.shown) {
      const element = findElement(this.viewer, id);
      if (element === old.element && JSON.stringify(old.mark) === JSON.stringify(marks.get(id))) continue;
      if (element) canvas.removeMarker(element.id, `tone-${old.mark.tone}`);
      if (old.overlay) overlays.remove(old.overlay);
      this.shown.delete(id);
    }
    for (const [id, mark] of marks) {
      const element = findElement(this.viewer, id);
      if (!element?.parent || this.shown.has(id)) continue;
      canvas.addMarker(element.id, `tone-${mark.tone}`);
      let overlay;
      if (mark.badge && !element.waypoints) {
        const html = Object.assign(document.createElement("span"), {
          className: `node-badge tone-${mark.tone}`,
          textContent: mark.badge,
          title: mark.title ?? "",
        });
        overlay = overlays.add(element, { html, position: { top: -9, right: 11 } });
      }
      this.shown.set(id, { mark, element, overlay });
    }
  }
}
