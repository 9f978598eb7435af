// Fails if the text of a t("...") call has no Chinese in any zh.json.
import { readdirSync, readFileSync } from "node:fs";

const files = readdirSync("src", { recursive: true }).map((name) => `src/${name}`);
const read = (file) => readFileSync(file, "utf8");
const chinese = Object.assign({}, ...files.filter((file) => file.endsWith("zh.json")).map((file) => JSON.parse(read(file))));

for (const file of files.filter((name) => /\.tsx?$/.test(name))) {
  for (const [, literal] of read(file).matchAll(/\bt\(\s*("(?:[^"\\]|\\.)*")/g)) {
    if (!Object.hasOwn(chinese, JSON.parse(literal))) {
      console.error(`${file}: no Chinese for ${literal}`);
      process.exitCode = 1;
    }
  }
}
