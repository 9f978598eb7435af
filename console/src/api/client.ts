import { language, t } from "@/i18n";
import { faultsOf, type Fault } from "./faults";
import { parseJson, parseReply, toJson } from "./json";
import type { components, paths } from "./schema";

export type Schemas = components["schemas"];
export type Problem = Schemas["Problem"];

type Method = "get" | "put" | "post" | "delete";
type FullPath<P extends string> = `/api/v1/${P}` & keyof paths;
type Short<P> = P extends `/api/v1/${infer Rest}` ? Rest : never;
/** The paths under /api/v1/ that have this method. */
export type PathOf<M extends Method> = Short<
  { [P in keyof paths]: paths[P][M] extends { responses: unknown } ? P : never }[keyof paths]
>;
type Operation<M extends Method, P extends string> = paths[FullPath<P>][M];
type Json<Content> = Content extends { "application/json": infer Value } ? Value : string;
export type Reply<M extends Method, P extends string> =
  Operation<M, P> extends { responses: { 200: { content: infer Content } } } ? Json<Content> : never;
export type Options<M extends Method, P extends string> = {
  path?: Operation<M, P> extends { parameters: { path: infer Path } } ? Path : never;
  query?: Operation<M, P> extends { parameters: { query?: infer Query } } ? Query : never;
  body?: Operation<M, P> extends { requestBody?: { content: infer Content } } ? Json<Content> : never;
  headers?: Record<string, string>;
};
type LooseOptions = {
  path?: unknown;
  query?: unknown;
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
};

/** A refusal. Status 0 means that the server could not be reached. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly faults: Fault[] = [],
    readonly code?: string,
  ) {
    super(message);
  }
}

export const hasStatus = (error: unknown, ...statuses: number[]) =>
  error instanceof ApiError && statuses.includes(error.status);

/** How the shell follows the login, the connection and the server's warnings. */
export const link = {
  /** Whom this tab shows. The server refuses a request if the browser's cookie has become someone else's. */
  user: "",
  /** Set while no request could succeed, so that none is sent. */
  lockedOut: false,
  onUnauthorized: () => {},
  onReachable: (reachable: boolean): void => void reachable,
  onWaiting: (change: string): void => void change,
  onWarning: (warning: string): void => void warning,
};

/** Under four eyes. It is thrown like a refusal, so that no page goes on as if the change were made. */
export const WAITS = 202;
const FAULTS_IN_MESSAGE = 5;
const TENANT_KEY = "batonflow.tenant";

/** The other tenant that a site admin has chosen for this browser tab. */
export const actingIn = () => sessionStorage.getItem(TENANT_KEY);

/** With null, the user's own. What is already on screen is not read again. */
export function actIn(tenant: string | null) {
  if (tenant) sessionStorage.setItem(TENANT_KEY, tenant);
  else sessionStorage.removeItem(TENANT_KEY);
}

/** Relative, so that it works under a proxy's prefix. The tenant is in the query, since a link can set no header. */
export function apiUrl(template: string, { path, query }: LooseOptions = {}): string {
  const filled = template.replace(/\{(\w+)\}/g, (_, name) =>
    encodeURIComponent((path as Record<string, string>)[name]),
  );
  const given = Object.entries({ tenant: actingIn(), ...(query as object) }).filter(
    ([, value]) => value != null && value !== "",
  );
  return `api/v1/${filled}${given.length ? `?${new URLSearchParams(given as string[][])}` : ""}`;
}

/** The raw response, for when its headers matter. A string or Blob body is sent as it is. */
export async function request(method: Method, template: string, options: LooseOptions = {}): Promise<Response> {
  const { body } = options;
  const isAboutLogin = ["me", "setup"].includes(template) || template.startsWith("login");
  if (link.lockedOut && !isAboutLogin) throw new ApiError(401, t("Log in again"));
  const isRaw = typeof body === "string" || body instanceof Blob;
  const response = await fetch(apiUrl(template, options), {
    method: method.toUpperCase(),
    cache: "no-store",
    signal: options.signal,
    body: isRaw || body === undefined ? body : toJson(body),
    headers: {
      "Content-Type": isRaw ? "application/octet-stream" : "application/json",
      "Batonflow-CSRF": "1",
      "Batonflow-Language": language,
      ...(!isAboutLogin && { "Batonflow-User": encodeURIComponent(link.user) }),
      ...options.headers,
    },
  }).catch(() => null);
  options.signal?.throwIfAborted();
  const onlyProxyAnswered = response && [502, 503, 504].includes(response.status) && !isJson(response);
  link.onReachable(response !== null && !onlyProxyAnswered);
  if (!response || onlyProxyAnswered) throw new ApiError(0, t("The server cannot be reached"));
  for (const warning of response.headers.get("Batonflow-Warning")?.split(",") ?? [])
    link.onWarning(decodeURIComponent(warning.trim()));
  const change = response.status === WAITS && (await response.clone().json()).change;
  if (change) {
    link.onWaiting(change);
    throw new ApiError(WAITS, t("Nothing has changed yet. It waits for another person to approve it."));
  }
  if (response.ok) return response;
  if (response.status === 401 && !isAboutLogin) link.onUnauthorized();
  if (!isJson(response)) throw new ApiError(response.status, `${response.status} ${response.statusText}`);
  const refusal = parseJson<Schemas["ProblemDocument"]>(await response.text());
  const faults = faultsOf(refusal);
  const summary = faults.slice(0, FAULTS_IN_MESSAGE).map(({ text }) => text);
  throw new ApiError(response.status, summary.join("; "), faults, refusal.wording?.detail?.code);
}

const isJson = (response: Response) => response.headers.get("Content-Type")?.includes("json");

export async function send(method: Method, template: string, options?: LooseOptions): Promise<unknown> {
  const response = await request(method, template, options);
  const text = await response.text();
  return isJson(response) ? parseReply(text) : text;
}

function caller<M extends Method>(method: M) {
  return <P extends PathOf<M>>(path: P, options?: Options<M, P>) => send(method, path, options) as Promise<Reply<M, P>>;
}

/** `api.get("runs/{id}", { path: { id } })`, typed by the OpenAPI document. */
export const api = { get: caller("get"), put: caller("put"), post: caller("post"), delete: caller("delete") };
