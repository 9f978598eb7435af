import { Modal, NavLink, Text, TextInput } from "@mantine/core";
import { useState, type KeyboardEvent } from "react";
import { useAll, useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { navigate } from "./location";

type Place = { label: string; href: string };

/** Jumps to a page, a job or a run by keyboard. */
export function GoTo({ links, onClose }: { links: Place[]; onClose: () => void }) {
  const [typed, setTyped] = useState("");
  const [chosen, setChosen] = useState(0);
  const jobs = (useAll("jobs").data ?? []).map(({ name }) => ({ label: name, href: `/jobs/${name}` }));
  const sought = typed.trim().toLowerCase();
  // Lists show only the end of a run's id, and the API cannot search by that.
  const recent =
    useGet("runs", { query: { limit: 1000 } }, { enabled: /^[0-9a-f]{8}$/.test(sought) }).data?.items ?? [];
  const runs = recent
    .filter(({ id }) => id.slice(-8) === sought)
    .map(({ id, job }) => ({ label: `${job} / ${sought}`, href: `/runs/${id}` }));
  const places: Place[] = /^[0-9a-f]{24}$/.test(sought)
    ? [{ label: sought, href: `/runs/${sought}` }]
    : [...links, ...jobs, ...runs].filter(({ label }) => label.toLowerCase().includes(sought)).slice(0, 12);

  function go(place: Place) {
    navigate(place.href);
    onClose();
  }
  function onKeyDown(event: KeyboardEvent) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!places.length || event.nativeEvent.isComposing) return;
    if (step) setChosen((chosen + step + places.length) % places.length);
    if (event.key === "Enter") go(places[chosen]);
  }
  return (
    <Modal opened onClose={onClose} withCloseButton={false} padding="xs" yOffset="14vh">
      <TextInput
        data-autofocus
        size="md"
        mb={6}
        aria-label={t("Go to…")}
        placeholder={t("A page, a job or a run's id")}
        value={typed}
        onKeyDown={onKeyDown}
        onChange={(event) => {
          setTyped(event.target.value);
          setChosen(0);
        }}
      />
      {places.map((place, index) => (
        <NavLink
          key={place.href}
          component="button"
          label={place.label}
          active={index === chosen}
          onClick={() => go(place)}
        />
      ))}
      {!places.length && (
        <Text c="dimmed" p="xs">
          {t("Nothing matches")}
        </Text>
      )}
    </Modal>
  );
}
