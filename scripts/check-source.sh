#!/bin/sh
# Checks types and imports. Both tools read folders, so they get the package as it is installed, made of links.
set -e
root=$(cd "$(dirname "$0")/.." && pwd)
package=$root/build/linked/batonflow
rm -rf "$package"
mkdir -p "$package"
for part in "$root"/batonflow/* actors connectors engine schemas services storage transport; do
    (cd "$root" && ln -sfn "$(realpath "$part")" "$package/$(basename "$part")")
done
cd "$package/.."
status=0
"$root/.venv/bin/mypy" --config-file "$root/pyproject.toml" || status=1
"$root/.venv/bin/lint-imports" "$root/pyproject.toml" || status=1
exit $status
