#!/bin/sh
# Usage: create-venv.sh PYTHON FOLDER
set -eu
python=$1

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "Batonflow needs Python 3.11 or later. Name one with: make PYTHON=/path/to/python3" >&2
    exit 1
fi
# Debian ships the part of Python that puts pip into a new environment as a package of its own.
if ! "$python" -c 'import ensurepip' 2> /dev/null; then
    package=$("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')
    sh "$(dirname "$0")/install-packages.sh" "$package"
fi
"$python" -m venv "$2"
