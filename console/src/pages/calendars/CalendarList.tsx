import { Collection } from "@/pages/collection/Collection";
import { ImportButton } from "./Import";
import { calendars } from "./kind";

export default function CalendarList() {
  return <Collection kind={calendars} actions={<ImportButton />} />;
}
