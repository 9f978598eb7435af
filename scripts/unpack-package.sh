#!/bin/sh
# Usage: unpack-package.sh SUITE PACKAGE FOLDER
# Unpacks a package of another Debian release, from the mirror that this system uses. Nothing is installed.
set -eu
suite=$1 package=$2 folder=$3

mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
[ -n "$mirror" ] || { echo "This system has no Debian mirror, or has never run apt-get update." >&2; exit 1; }

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/lists/partial" "$(dirname "$folder")"
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" > "$scratch/sources.list"

apt() {
    apt-get -qq -o Dir::Etc::SourceList="$scratch/sources.list" -o Dir::Etc::SourceParts=- -o Dir::Cache="$scratch" \
        -o Dir::State::Lists="$scratch/lists" -o Dir::State::Status=/dev/null -o Acquire::Languages=none \
        -o APT::Sandbox::User="$(id -un)" "$@"
}

(cd "$scratch" && apt update && apt download "$package" && dpkg -x ./*.deb files)
mv "$scratch/files" "$folder"
