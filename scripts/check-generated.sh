#!/usr/bin/env bash
# Fails if the committed message code is not what proto/ generates.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

generated=packages/protocol/src/generated
PATH="$PWD/node_modules/.bin:$PATH" buf generate --output "$scratch"
diff -r "$scratch/$generated" "$generated" || { echo "Run: npm run generate" >&2; exit 1; }
