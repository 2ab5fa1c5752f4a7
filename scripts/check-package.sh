#!/usr/bin/env bash
# Installs the last commit in empty folders, from `npm pack` and from a git URL, and uses it as a user would.
# It needs the npm registry, and NumPy in PYTHON, so it is not part of `npm test`.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export ONNXRUNTIME_NODE_INSTALL=skip

git clone --quiet "$root" "$scratch/clone"
ln -s "$root/node_modules" "$scratch/clone/node_modules"
(cd "$scratch/clone" && npm pack --loglevel error --pack-destination "$scratch")
typescript=$(node -p "require('$root/node_modules/typescript/package.json').version")

for source in "$scratch"/entente-*.tgz "git+file://$root#$(git -C "$root" rev-parse HEAD)"; do
  echo "Installing $source"
  cd "$(mktemp -d "$scratch/user.XXXX")"
  cp "$root"/examples/penguins/*.csv "$root"/scripts/package-check/* .
  echo '{ "type": "module" }' > package.json
  npm install --loglevel error "$source" "typescript@$typescript"
  npx --no-install tsc --strict --module nodenext --target es2023 plugin.ts
  npx --no-install entente simulate job.yaml --plugin plugin.js --log-level warn --out run \
    --party biscoe=biscoe.csv --party dream=dream.csv --party torgersen=torgersen.csv
  grep --quiet uplot run/report.html
  npx --no-install entente evaluate run --plugin plugin.js --data test.csv --json |
    node -e 'const { accuracy } = JSON.parse(fs.readFileSync(0)); assert(accuracy > 0.9, `accuracy ${accuracy}`)'
  # The Python helper comes with the package, and the client finds it.
  npx --no-install entente check script-job.yaml --data none --run "'${PYTHON:-python3}' script.py"
done
