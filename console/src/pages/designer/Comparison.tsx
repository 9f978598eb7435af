import { api } from "@/api/client";
import { useReadOnce } from "@/api/hooks";
import { FlowDifference, type Side } from "@/diagram/FlowDifference";
import { t } from "@/i18n";
import { Loaded } from "@/ui/states";

export const WIDE = "1100px";

export const versionLabel = (version?: number) => (version ? `v${version}` : t("Saved draft"));

/** `before` is one of the server's versions or, with no `version`, its draft. */
type Props = { job: string; before?: { xml: string; version?: number }; after: Side };

export function Comparison({ job, before, after }: Props) {
  const query = before && (before.version ? { version: before.version } : { draft: true });
  const difference = useReadOnce(["difference", job, query, after.xml], () =>
    api.post("jobs/{job}/flow/compare", { path: { job }, query, body: after.xml }),
  );
  const old = before && { label: versionLabel(before.version), xml: before.xml };
  return (
    <Loaded query={difference}>
      {({ elements }) => <FlowDifference job={job} before={old} after={after} changes={elements!} />}
    </Loaded>
  );
}
