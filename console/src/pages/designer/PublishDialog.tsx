import { Alert } from "@mantine/core";
import { api } from "@/api/client";
import { notify, useAction, useReadOnce } from "@/api/hooks";
import { readStored } from "@/diagram/flows";
import { t } from "@/i18n";
import { useSession } from "@/shell/session";
import { FormDialog } from "@/ui/controls";
import { Loaded } from "@/ui/states";
import { Comparison, WIDE } from "./Comparison";
import type { Draft } from "./draft";
import { authorsOf, draftInWords, versionInWords } from "./Standing";

/** What publishing would do now. The server refuses it if any of this has changed by then. */
async function readPlan(job: string, draft: Draft, user: string) {
  const { items, draft: theirs } = await api.get("jobs/{job}/versions", { path: { job } });
  const newest = items.find(({ current }) => current);
  const current = newest && (await readStored("flow", job, newest.version));
  const withDraft = !!theirs && draft.continues(theirs);
  const { etag, isReplacement } = draft.base();
  const notes = [];
  if (theirs && !withDraft)
    notes.push(t("{draft}. It is not part of this version, and is kept.", { draft: draftInWords(theirs) }));
  else if (theirs && authorsOf(theirs).some((author) => author !== user))
    notes.push(t("{draft}. Its changes are published too.", { draft: draftInWords(theirs) }));
  if (newest && !isReplacement && (withDraft ? theirs.based_on !== newest.version : etag !== current!.etag))
    notes.push(
      t("{published}. This diagram was not made from it, and may undo its changes.", {
        published: versionInWords(newest),
      }),
    );
  // An untouched draft goes out as the server has it, with any markup that the canvas could not keep.
  const xml = withDraft && !draft.isUnsaved ? (await readStored("draft", job)).xml : await draft.current();
  return { xml, current, withDraft, notes };
}

export function PublishDialog({ job, draft, onClose }: { job: string; draft: Draft; onClose: () => void }) {
  const { name: user } = useSession();
  const plan = useReadOnce(["publishing", job], () => readPlan(job, draft, user));
  const publish = useAction(() => draft.publish(plan.data!.current, plan.data!.withDraft), {
    inline: true,
    onSuccess(version) {
      notify(t("Version {version} is published", { version }));
      onClose();
    },
  });
  return (
    <FormDialog
      size={WIDE}
      title={t("Publish {job}", { job })}
      submit={t("Publish")}
      disabled={!plan.data}
      action={publish}
      onClose={onClose}
    >
      <Loaded query={plan}>
        {({ xml, current, notes }) => (
          <>
            {notes.map((note) => (
              <Alert key={note} color="orange" p="xs" className="wraps">
                {note}
              </Alert>
            ))}
            <Comparison job={job} before={current} after={{ label: t("To publish"), xml }} />
          </>
        )}
      </Loaded>
    </FormDialog>
  );
}
