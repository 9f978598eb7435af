import { Input } from "@mantine/core";
import { lazy, Suspense, type ReactNode } from "react";

const CodeMirror = lazy(() => import("./CodeMirror"));

export interface CodeProps {
  label: string;
  value: string;
  onChange?: (value: string) => void;
  /** sql, json, html, bash, python, groovy, perl, ruby or javascript. Any other is plain text. */
  language?: string;
  readOnly?: boolean;
  minHeight?: number;
  maxHeight?: number | string;
}

type Props = CodeProps & { description?: string; error?: ReactNode; required?: boolean };

/** A labelled code field. CodeMirror is fetched when the first one is shown. */
export function CodeEditor({ description, error, required, minHeight = 96, ...code }: Props) {
  return (
    <Input.Wrapper label={code.label} labelElement="div" description={description} error={error} required={required}>
      <div className="code-editor" style={{ minHeight }}>
        <Suspense>
          <CodeMirror minHeight={minHeight} {...code} />
        </Suspense>
      </div>
    </Input.Wrapper>
  );
}
