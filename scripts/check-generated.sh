#!/usr/bin/env bash
# Fails if the committed message code is not what the .proto files generate.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

export PATH="$PWD/node_modules/.bin:$PATH"
buf generate --output "$scratch"
buf generate --output "$scratch" --template packages/engine/buf.gen.yaml
for generated in packages/{protocol,engine}/src/generated; do
  diff -r "$scratch/$generated" "$generated" || { echo "Run: npm run generate" >&2; exit 1; }
done
