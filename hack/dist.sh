#!/usr/bin/env bash
# Usage: hack/dist.sh VERSION REPOSITORY:TAG OS/ARCH...
# Builds a release into dist/. The chart and the install manifest in it use the given image.
set -euo pipefail

version=$1 image=$2
shift 2
repository=${image%:*} tag=${image##*:}
if [[ $image != *:* || $tag == */* || $image == *@* ]]; then
  echo "The image must be REPOSITORY:TAG, not $image." >&2
  exit 2
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf dist
mkdir dist

for platform; do
  name=warren-$version-${platform/\//-}
  GOOS=${platform%/*} GOARCH=${platform#*/} go build -ldflags '-s -w' -o "$work/$name/" ./cmd/...
  ln -s warren "$work/$name/kubectl-warren"
  cp LICENSE README.md "$work/$name"
  tar -C "$work" -czf "dist/$name.tar.gz" "$name"
done

cp -R charts/warren "$work/chart"
sed -e "s|^  repository: .*|  repository: \"$repository\"|" -e "s|^  tag: .*|  tag: \"$tag\"|" \
  charts/warren/values.yaml >"$work/chart/values.yaml"
helm package "$work/chart" --destination dist >/dev/null

cp -R config "$work/config"
cat >"$work/kustomization.yaml" <<END
resources: [config/default]
images: [{name: warren, newName: "$repository", newTag: "$tag"}]
END
kubectl kustomize "$work" >dist/install.yaml
kubectl kustomize config/broker >dist/broker.yaml

(cd dist && shasum -a 256 -- *) >"$work/SHA256SUMS"
mv "$work/SHA256SUMS" dist
ls -1 dist/*
