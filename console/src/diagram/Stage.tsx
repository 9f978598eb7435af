import { Group } from "@mantine/core";
import { IconFocusCentered, IconZoomIn, IconZoomOut } from "@tabler/icons-react";
import type BaseViewer from "bpmn-js/lib/BaseViewer";
import { useEffect, useRef, type PointerEvent, type ReactNode, type RefObject } from "react";
import { t } from "@/i18n";
import { IconButton } from "@/ui/controls";
import { canvasOf, fit } from "./canvas";
import { IconSprites } from "./icons";

type Props = { host: RefObject<HTMLDivElement | null>; viewer: BaseViewer | undefined; children?: ReactNode };

/** The canvas and its zoom buttons. Nothing may cover the bottom right corner: bpmn.io's licence needs its mark seen. */
export function Stage({ host, viewer, children }: Props) {
  useEffect(() => {
    if (!viewer) return;
    const observer = new ResizeObserver(() => canvasOf(viewer).resized());
    observer.observe(host.current!);
    return () => observer.disconnect();
  }, [host, viewer]);
  useEffect(() => {
    // Chrome takes an unclaimed swipe for a fling, and drops the next tap as one that stops it. React's own touch
    // listeners are passive, so they cannot claim it.
    const canvas = host.current!;
    const claim = (event: TouchEvent) => event.target instanceof SVGElement && event.preventDefault();
    canvas.addEventListener("touchmove", claim, { passive: false });
    return () => canvas.removeEventListener("touchmove", claim);
  }, [host]);
  const zoom = (factor: number) => viewer && canvasOf(viewer).zoom(canvasOf(viewer).zoom() * factor);
  // diagram-js follows only a mouse.
  const finger = useRef({ x: 0, y: 0 });
  function pan({ type, pointerType, isPrimary, clientX: x, clientY: y }: PointerEvent) {
    if (pointerType !== "touch" || !isPrimary || !viewer) return;
    if (type === "pointermove") canvasOf(viewer).scroll({ dx: x - finger.current.x, dy: y - finger.current.y });
    finger.current = { x, y };
  }
  return (
    <div className="stage" data-ready={viewer ? "" : undefined}>
      <IconSprites />
      <div ref={host} className="stage-canvas" onPointerDown={pan} onPointerMove={pan} />
      <Group gap={0} className="stage-tools">
        {children}
        <IconButton label={t("Zoom out")} icon={IconZoomOut} onClick={() => zoom(0.8)} />
        <IconButton label={t("Zoom in")} icon={IconZoomIn} onClick={() => zoom(1.25)} />
        <IconButton label={t("Fit to the window")} icon={IconFocusCentered} onClick={() => viewer && fit(viewer, 0)} />
      </Group>
    </div>
  );
}
