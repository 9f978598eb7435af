/** How the canvas stands to what the server has: whose work it holds, and what has come since. */

import { Alert, Badge, Button, Group, Text } from "@mantine/core";
import type { Schemas } from "@/api/client";
import { useAction, useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { formatTime, offsetAt } from "@/ui/time";
import type { Draft } from "./draft";

type Props = { job: string; draft: Draft };

const when = (iso: string) => `${formatTime(iso)} ${offsetAt(iso)}`;

export const authorsOf = ({ earlier_authors = [], saved_by }: Schemas["Draft"]) => [...earlier_authors, saved_by];

export const draftInWords = (draft: Schemas["Draft"]) =>
  t("Draft by {users}, saved {time}", { users: authorsOf(draft).join(", "), time: when(draft.saved_at) });

export const versionInWords = ({ created_by, version, created_at }: Schemas["VersionView"]) =>
  t("{user} published v{version} at {time}", { user: created_by, version, time: when(created_at) });

function useStanding({ job, draft }: Props) {
  const versions = useGet("jobs/{job}/versions", { path: { job } }, { refetchInterval: 10_000 });
  const theirs = versions.data?.draft;
  const current = versions.data?.items.find(({ current }) => current);
  const { etag, version } = draft.base();
  const heldDraft = theirs && etag?.includes(theirs.digest) ? theirs : undefined;
  let news;
  // An answer from before this tab's own save would make that save look like someone else's.
  if (versions.dataUpdatedAt > draft.baseSince && !heldDraft) {
    if (current && version !== current.version) news = versionInWords(current);
    else if (theirs) news = draftInWords(theirs);
    if (etag && !version && !theirs) news = t("The draft has been published or discarded");
  }
  return { heldDraft, news, isBehind: !!news && !!version && version !== current?.version };
}

export function StandingBadge(props: Props) {
  const { heldDraft, isBehind } = useStanding(props);
  const { etag, version } = props.draft.base();
  function badge() {
    if (props.draft.isUnsaved) return <Badge color="yellow">{t("Unsaved changes")}</Badge>;
    if (isBehind) return <Badge color="orange">{t("Earlier version v{version}", { version: version! })}</Badge>;
    if (version) return <Badge color="teal">{t("Published v{version}", { version })}</Badge>;
    return etag ? <Badge color="blue">{t("Draft saved")}</Badge> : <Badge color="gray">{t("Not published")}</Badge>;
  }
  return (
    <>
      {badge()}
      {heldDraft && (
        <Text size="xs" c="dimmed" className="wraps">
          {draftInWords(heldDraft)}
        </Text>
      )}
    </>
  );
}

export function NewerOnServer(props: Props) {
  const { news } = useStanding(props);
  const open = useAction(props.draft.reload);
  if (!news) return null;
  return (
    <Alert color="orange" radius={0} p="xs" flex="none">
      <Group gap="xs">
        <span className="wraps">{t("The server has another diagram than this one. {news}.", { news })}</span>
        {!props.draft.isUnsaved && (
          <Button variant="default" size="compact-sm" onClick={() => open.mutate()}>
            {t("Open it")}
          </Button>
        )}
      </Group>
    </Alert>
  );
}
