import { Anchor, Text } from "@mantine/core";
import { Link } from "wouter";
import type { Schemas } from "@/api/client";
import { t } from "@/i18n";
import { said } from "@/sentences";
import type { Look } from "@/ui/status";

export type Message = Schemas["MessageView"];

export const MESSAGE_STATES: Record<Message["state"], Look> = {
  kept: { label: t("Kept for later"), color: "yellow" },
  matched: { label: t("Matched"), color: "teal" },
  expired: { label: t("Expired"), color: "red" },
  discarded: { label: t("Discarded"), color: "gray" },
};

function inWords({ kind, job, at, delivered }: Schemas["MatchView"]) {
  if (!delivered) return t("On its way to {job}", { job });
  if (kind === "trigger") return t("Started {job}", { job });
  return kind === "node" ? t("Reached {at} in {job}", { at, job }) : t("Met condition {at} of {job}", { at, job });
}

/** What a message did, or why it has done nothing. */
export function Effects({ message }: { message: Message }) {
  if (!message.matches.length) return <Text size="sm">{said(message, "reason")}</Text>;
  return message.matches.map((match, index) => (
    <div key={index}>
      <Anchor component={Link} href={match.run ? `/runs/${match.run}` : `/jobs/${match.job}`} inherit>
        {inWords(match)}
      </Anchor>
    </div>
  ));
}
