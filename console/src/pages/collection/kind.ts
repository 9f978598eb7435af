import type { Icon } from "@tabler/icons-react";
import type { ComponentType, ReactNode } from "react";
import { ApiError, hasStatus, request } from "@/api/client";
import { parseJson, toJson } from "@/api/json";
import { t } from "@/i18n";
import type { Role } from "@/shell/session";
import { type Column } from "@/ui/DataTable";

export type Named = { name: string };

export interface FormProps<Item, Value> {
  value: Value;
  onChange: (value: Value) => void;
  /** As typed so far, for a new one. */
  name: string;
  /** Its row in the list. A new one has none. */
  item?: Item;
  readOnly: boolean;
}

/** All that `Collection` needs to list and edit one kind of named thing. */
export interface Kind<Item extends Named, Value> {
  path:
    | "projects"
    | "connections"
    | "parameters"
    | "snippets"
    | "calendars"
    | "channels"
    | "webhooks"
    | "resources"
    | "users"
    | "tenants";
  title: string;
  /** For a list that shows something live. */
  refetchInterval?: number;
  newLabel: string;
  nameHint?: string;
  empty?: { title: string; hint: string; icon: Icon };
  /** The least role that may change one. */
  role: Role;
  /** For a kind that can belong to a project, in which that role then suffices. */
  projectOf?: (item: Item) => string | null | undefined;
  columns: Column<Item>[];
  blank: Value;
  Form: ComponentType<FormProps<Item, Value>>;
  wide?: boolean;
  /** What may be kept in the browser's storage. */
  withoutSecrets: (value: Value) => Value;
  /** For a kind that the API only lists. */
  fromItem?: (item: Item) => Value;
  toBody?: (value: Value) => unknown;
  removable?: (item: Item) => boolean;
  /** The rows in order, each with its depth in a tree. */
  arrange?: (items: Item[]) => Map<Item, number>;
  /** Where a name leads, if not to the editor. */
  href?: (name: string) => string;
  rowActions?: (item: Item) => ReactNode;
}

/** A value, and which stored state it was based on: its ETag or, where the API gives none, its text. */
export type Based<Value> = { value: Value; etag?: string; seen?: string };

export class Stale extends Error {}

export async function read<Item extends Named, Value>(kind: Kind<Item, Value>, name: string): Promise<Based<Value>> {
  let value: Value;
  if (kind.fromItem) {
    const response = await request("get", kind.path, { query: { text: name, limit: 1000 } });
    const item = parseJson<{ items: Item[] }>(await response.text()).items.find((each) => each.name === name);
    if (!item) throw new ApiError(404, name);
    value = kind.fromItem(item);
  } else {
    const response = await request("get", `${kind.path}/{name}`, { path: { name } });
    const etag = response.headers.get("ETag");
    value = parseJson<Value>(await response.text());
    if (etag) return { value, etag };
  }
  return { value, seen: toJson(value) };
}

export async function write<Item extends Named, Value>(
  kind: Kind<Item, Value>,
  name: string,
  value: Value,
  headers = {},
) {
  await request("put", `${kind.path}/{name}`, { path: { name }, body: kind.toBody?.(value) ?? value, headers });
}

/** Saves unless that would replace something that the user has not seen. */
export async function save<Item extends Named, Value>(
  kind: Kind<Item, Value>,
  name: string,
  { value, etag, seen }: Based<Value>,
) {
  if (etag) {
    return write(kind, name, value, { "If-Match": etag }).catch((error) => {
      throw hasStatus(error, 409) ? new Stale() : error;
    });
  }
  const stored = await read(kind, name).catch((error) => {
    if (!hasStatus(error, 404)) throw error;
  });
  if (seen && stored?.seen !== seen) throw new Stale();
  if (!seen && stored) throw new Error(t("The name {name} is taken", { name }));
  await write(kind, name, value, seen ? {} : { "If-None-Match": "*" });
}

export function omit<Value extends object>(value: Value, ...fields: string[]): Value {
  return Object.fromEntries(Object.entries(value).filter(([field]) => !fields.includes(field))) as Value;
}
