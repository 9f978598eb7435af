import { Checkbox } from "@mantine/core";
import { useState } from "react";
import { ApiError } from "@/api/client";
import { t } from "@/i18n";

const LATER_RUN = "cannot {action}: a later message with the same key has started run {later}";

/** The choice appears only once the server has refused, since the refusal names the run to look at first. */
export function useSameMessages() {
  const [asked, setAsked] = useState(false);
  const [same, setSame] = useState(false);
  function onRefusal(error: unknown): never {
    if (error instanceof ApiError && error.code?.startsWith(LATER_RUN)) setAsked(true);
    throw error;
  }
  const input = asked && (
    <Checkbox label={t("Act on the old message")} checked={same} onChange={() => setSame(!same)} />
  );
  return { same, input, onRefusal };
}
