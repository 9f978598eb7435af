import { useGet } from "@/api/hooks";
import { t } from "@/i18n";

export interface JsonSchema {
  $ref?: string;
  type?: string;
  title?: string;
  description?: string;
  default?: unknown;
  enum?: unknown[];
  examples?: unknown[];
  anyOf?: JsonSchema[];
  items?: JsonSchema;
  properties?: Record<string, JsonSchema>;
  required?: string[];
  "x-syntax"?: string;
  "x-multiline"?: boolean;
}
export type Definitions = Record<string, JsonSchema>;

/** The API's structs by name, such as `Connection`. */
export function useApiSchemas(): Definitions | undefined {
  const document = useGet("openapi.json", {}, { staleTime: "static" }).data;
  return (document?.components as { schemas: Definitions } | undefined)?.schemas;
}

/** Follows a reference, and reads "X or null" as X. */
export function resolve(schema: JsonSchema, definitions: Definitions = {}): JsonSchema {
  const { $ref, anyOf, ...own } = schema;
  if ($ref) return { ...resolve(definitions[$ref.split("/").pop()!] ?? {}, definitions), ...own };
  const choices = anyOf?.filter((choice) => choice.type !== "null");
  return choices?.length === 1 ? { ...resolve(choices[0], definitions), ...own } : schema;
}

/** pool_size is labelled "Pool size", or that text's translation. */
export function labelOf(name: string): string {
  const words = name
    .replaceAll("_", " ")
    .replace(/\b(url|sql|tls|ca|id|http|ftp|cc|bcc)\b/g, (word) => word.toUpperCase());
  return t(words.charAt(0).toUpperCase() + words.slice(1));
}
