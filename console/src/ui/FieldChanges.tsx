import "./changes.css";
import type { Schemas } from "@/api/client";
import { valueInWords } from "@/api/json";

type Change = Schemas["FieldChange"];

const SIDES: Record<string, string> = { "-": "removed", "+": "added", "@": "gap" };

function linesOf({ before, after, lines }: Change): string[] {
  const side = (sign: string, value: unknown) => (value == null ? [] : [sign + valueInWords(value)]);
  return lines?.length ? lines : [...side("-", before), ...side("+", after)];
}

/** What the server found to differ in some fields of a definition or of a diagram's element. */
export function FieldChanges({ fields }: { fields: Change[] }) {
  return (
    <dl className="field-changes">
      {fields.map((change) => (
        <div key={change.field}>
          <dt>{change.field}</dt>
          <dd className="mono">
            {linesOf(change).map((line, index) => (
              <div key={index} data-line={SIDES[line[0]]}>
                {line[0] === "@" ? line : `${line[0]} ${line.slice(1)}`}
              </div>
            ))}
          </dd>
        </div>
      ))}
    </dl>
  );
}
