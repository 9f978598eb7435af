// Writes the API's types from the server's OpenAPI document.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import openapiTS, { astToString } from "openapi-typescript";

const program = "import json; from batonflow.transport.http.openapi import document; print(json.dumps(document()))";
const document = execFileSync(".venv/bin/python", ["-c", program], { cwd: "..", maxBuffer: 1e8 });
const types = await openapiTS(JSON.parse(document), { defaultNonNullable: false, emptyObjectsUnknown: true });
writeFileSync("src/api/schema.d.ts", astToString(types));
