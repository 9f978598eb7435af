import { Alert, Input } from "@mantine/core";
import { useLayoutEffect, useRef, useState } from "react";
import { createPortal } from "react-dom";
import { ApiError } from "@/api/client";
import type { Fault } from "@/api/faults";

/** The innermost of the fault's fields that the form shows: an input with that `name`, or a `data-field`. */
function placeOf({ fields }: Fault, form: Element | null | undefined): Element | undefined {
  for (const name of fields.filter(Boolean).map(CSS.escape).reverse()) {
    const found = form?.querySelectorAll(`[data-field="${name}"], input[name="${name}"]`);
    if (found?.length !== 1) continue;
    const isInput = found[0].matches("input");
    return (isInput ? found[0].closest(".mantine-InputWrapper-root") : found[0].firstElementChild) ?? undefined;
  }
}

/** Why the server refused a form. Each fault is shown under its field, and the rest here. */
export function ErrorNote({ error }: { error: Error | null | undefined }) {
  const marker = useRef<HTMLSpanElement>(null);
  const [places, setPlaces] = useState(new Map<Fault, Element | undefined>());
  useLayoutEffect(() => {
    if (!(error instanceof ApiError)) return;
    const form = marker.current?.closest("form, [role=dialog]");
    const found = new Map(error.faults.map((fault) => [fault, placeOf(fault, form)]));
    setPlaces(found);
    const inputs = [...found.values()].map((place) => place?.querySelector("input, textarea"));
    for (const input of inputs) input?.setAttribute("aria-invalid", "true");
    for (const place of found.values()) place?.closest("details")?.setAttribute("open", "");
    inputs.find(Boolean)?.scrollIntoView({ block: "center" });
    return () => inputs.forEach((input) => input?.removeAttribute("aria-invalid"));
  }, [error]);

  if (!error) return null;
  const faults = error instanceof ApiError ? error.faults : [];
  const rest = faults.length ? faults.filter((fault) => !places.get(fault)).map(({ text }) => text) : [error.message];
  return (
    <>
      <span ref={marker} hidden />
      {faults.map((fault, index) => {
        const place = places.get(fault);
        const note = (
          <Input.Error role="alert" className="wraps" mt={4}>
            {fault.atField}
          </Input.Error>
        );
        return place && createPortal(note, place, index);
      })}
      {rest.length > 0 && (
        <Alert color="red" p="xs" className="wraps">
          {rest.map((text, index) => (
            <div key={index}>{text}</div>
          ))}
        </Alert>
      )}
    </>
  );
}
