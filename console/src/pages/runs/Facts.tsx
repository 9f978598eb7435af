import { Fragment, type ReactNode } from "react";

/** Labels and values. A row with no value is left out. */
export function Facts({ rows }: { rows: [string, ReactNode][] }) {
  return (
    <dl className="facts">
      {rows
        .filter(([, value]) => value)
        .map(([label, value]) => (
          <Fragment key={label}>
            <dt>{label}</dt>
            <dd className="wraps">{value}</dd>
          </Fragment>
        ))}
    </dl>
  );
}
