import { notifications } from "@mantine/notifications";
import { QueryClient, useMutation, useQuery } from "@tanstack/react-query";
import { useId } from "react";
import { t } from "@/i18n";
import { hasStatus, send, WAITS, type Options, type PathOf, type Reply } from "./client";

export const queries = new QueryClient({
  defaultOptions: { queries: { retry: false, networkMode: "always" }, mutations: { networkMode: "always" } },
});

type Polling = { enabled?: boolean; refetchInterval?: number; staleTime?: "static" };

export function useGet<P extends PathOf<"get">>(path: P, options?: Options<"get", P>, polling?: Polling) {
  const queryFn = () => send("get", path, options) as Promise<Reply<"get", P>>;
  return useQuery({ queryKey: [path, options], queryFn, ...polling });
}

/** Reads when the component appears and not again, for what a person is about to edit or decide on. */
export const useReadOnce = <T>(key: unknown[], read: () => Promise<T>) =>
  useQuery({ queryKey: key, queryFn: read, gcTime: 0, staleTime: "static" });

export type ItemOf<P extends string> = Reply<"get", P> extends { items: (infer Item)[] } ? Item : never;

type Page<Item> = { items: Item[]; next?: string | null; unreadable?: string[] };

/** Every item of a paged list. For definitions, which are few; not for runs. */
export function useAll<P extends PathOf<"get">>(path: P, options?: Options<"get", P>, polling?: Polling) {
  async function readAll() {
    const items: ItemOf<P>[] = [];
    let cursor: string | null | undefined;
    do {
      const query = { ...(options?.query as object), limit: 1000, cursor };
      const page = (await send("get", path, { ...options, query })) as Page<ItemOf<P>>;
      items.push(...page.items);
      for (const name of page.unreadable ?? []) notifyWarning(`${name}: ${t("It cannot be read. Save it again.")}`);
      cursor = page.next;
    } while (cursor);
    return items;
  }
  return useQuery({ queryKey: [path, options, "all"], queryFn: readAll, ...polling });
}

export const notify = (message: string) => notifications.show({ message, color: "teal" });
export const notifyError = (error: Error) =>
  hasStatus(error, WAITS) ||
  notifications.show({ title: t("That did not work"), message: error.message, color: "red", autoClose: 10_000 });

/** It stays until it is closed, or it would be missed beside the news that the request succeeded. */
export function notifyWarning(warning: string) {
  const [place, ...cause] = warning.split(": ");
  notifications.show({
    id: warning,
    title: t("Warning about {place}", { place }),
    message: cause.join(": "),
    color: "yellow",
    autoClose: false,
    closeButtonProps: { "aria-label": t("Close") },
  });
}

type ActionOptions<Result> = {
  done?: string;
  inline?: boolean;
  onSuccess?: (result: Result) => void;
  /** The server has taken the change, to wait for a second person. */
  onWaiting?: () => void;
};

/** A change on the server. What is on screen is then read again. With `inline`, the caller shows `error` itself. */
export function useAction<Result, Input = void>(
  act: (input: Input) => Promise<Result>,
  { done, inline, onSuccess, onWaiting }: ActionOptions<Result> = {},
) {
  const mutationKey = [useId()];
  const mutation = useMutation({
    mutationKey,
    mutationFn: act,
    onError: (error) => (hasStatus(error, WAITS) ? onWaiting?.() : inline || notifyError(error)),
    onSuccess(result) {
      void queries.invalidateQueries();
      if (done) notify(done);
      onSuccess?.(result);
    },
  });
  // `isPending` changes only with the next render, which a second click or key can beat.
  return { ...mutation, isUnderWay: () => queries.isMutating({ mutationKey }) > 0 };
}
