import { Button, Input } from "@mantine/core";
import { useState } from "react";
import { t } from "@/i18n";
import { LinesField, NamedValues, type TextProps } from "./fields";
import { fromPairs, toPairs, type Pair } from "./pairs";

/** Names and values, such as headers: as rows where rows can show them, and else as the text that was written. */
export function PairsField(field: TextProps) {
  const { label, value, onChange } = field;
  // Rows that are empty or half typed cannot be read back from the text.
  const [typed, setTyped] = useState<Pair[]>();
  const rows = typed && fromPairs(typed) === value ? typed : toPairs(value);
  const [wantsText, setWantsText] = useState(!rows);
  function change(next: Pair[]) {
    setTyped(next);
    if (fromPairs(next) !== value) onChange(fromPairs(next));
  }
  return (
    <div className="code-field" role="group" aria-label={label}>
      {rows && !wantsText ? (
        <>
          <Input.Label>{label}</Input.Label>
          <NamedValues rows={rows} onChange={change} nameLabel={t("Key")} example="${market}" />
        </>
      ) : (
        <LinesField {...field} />
      )}
      {rows && (
        <div className="code-field-tools">
          <Button variant="subtle" size="compact-sm" onClick={() => setWantsText(!wantsText)}>
            {wantsText ? t("As rows") : t("As text")}
          </Button>
        </div>
      )}
    </div>
  );
}
