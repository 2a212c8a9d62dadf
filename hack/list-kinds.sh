#!/usr/bin/env bash
# Lists every generated CRD in its kustomization, and in the roles of those who may view or edit a namespace.
set -euo pipefail
cd "$(dirname "$0")/../config"

kinds=$(basename -s .yaml crd/bases/*.yaml | cut -d _ -f 2)
list() { paste -s -d , - | sed 's/,/, /g'; }
rewrite() { text=$(sed "$2" "$1") && echo "$text" >"$1"; }

rewrite crd/kustomization.yaml '/- bases/d'
(cd crd && printf '  - %s\n' bases/*.yaml >>kustomization.yaml)
rewrite rbac/view-role.yaml "s/resources: .*/resources: [$(list <<<"$kinds")]/"
rewrite rbac/edit-role.yaml "s/resources: .*/resources: [$(grep -vx brokers <<<"$kinds" | list)]/"
