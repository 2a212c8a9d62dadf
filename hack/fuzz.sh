#!/usr/bin/env bash
# Usage: hack/fuzz.sh TIME
# Runs each Fuzz function in the module for TIME, because `go test -fuzz` takes only one.
set -euo pipefail

fuzzers=$(grep -rEo --include '*_test.go' --exclude-dir bin '^func Fuzz[[:alnum:]_]*' .)
while IFS=': ' read -r file _ name; do
  echo "== $name in ${file%/*}"
  go test -run '^$' -fuzz "^$name\$" -fuzztime "$1" -fuzzminimizetime 0 "${file%/*}" </dev/null
done <<<"$fuzzers"
