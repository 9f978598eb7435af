import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { defineConfig } from "vite";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

/** The server sends NAME.gz in place of NAME to a browser that accepts it. */
const compress = {
  name: "compress",
  generateBundle: {
    order: "post",
    handler(_, bundle) {
      for (const file of Object.values(bundle)) {
        if (/\.(js|css|svg)$/.test(file.fileName)) {
          this.emitFile({ type: "asset", fileName: `${file.fileName}.gz`, source: gzipSync(file.code ?? file.source) });
        }
      }
    },
  },
};

/** Importing icons through the package's index would make each build read all 6,000 of them. */
const iconsByFile = {
  name: "icons-by-file",
  enforce: "pre",
  transform: (code, id) =>
    id.includes("node_modules")
      ? null
      : code.replace(/import \{([^}]*)\} from "@tabler\/icons-react";/, (_, names) =>
          (names.match(/\bIcon[A-Z0-9]\w*/g) ?? [])
            .map((name) => `import ${name} from "@tabler/icons-react/dist/esm/icons/${name}.mjs";`)
            .join(""),
        ),
};

export default defineConfig({
  base: "./",
  plugins: [iconsByFile, compress],
  resolve: { alias: { "@": here("src") } },
  esbuild: { jsx: "automatic" },
  server: { fs: { allow: [".", "../schemas/sentences"] }, proxy: { "/api": process.env.BATONFLOW_URL ?? "http://127.0.0.1:5210" } },
  build: {
    outDir: here("../transport/http/static"),
    emptyOutDir: false, // a page that is already open can still load its parts
    target: "es2022",
    reportCompressedSize: false,
    chunkSizeWarningLimit: 1000,
    rollupOptions: { onwarn: (warning, warn) => warning.code === "MODULE_LEVEL_DIRECTIVE" || warn(warning) },
  },
});
