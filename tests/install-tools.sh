#!/bin/sh
# Installs into .tools, from conda-forge, the programs that the tests run and that are not on PATH.
set -eu
cd "$(dirname "$0")/.."
packages=
missing=
for pair in etcd:etcd kube-apiserver:kubernetes-server=1.34 kube-scheduler:kubernetes-server=1.34 \
    kube-controller-manager:kubernetes-server=1.34 kustomize:kustomize prometheus:prometheus flux:flux \
    helm:kubernetes-helm; do
    command -v "${pair%%:*}" >/dev/null && continue
    packages="$packages ${pair#*:}"
    [ -x ".tools/bin/${pair%%:*}" ] || missing="$missing ${pair%%:*}"
done
[ -n "$missing" ] || exit 0
if conda=$(command -v micromamba || command -v conda); then
    rm -rf .tools
    # shellcheck disable=SC2086
    "$conda" create --quiet --yes --prefix "$PWD/.tools" --override-channels --channel conda-forge $packages && exit 0
fi
echo "Tests that need these will be skipped:$missing. Put them on PATH, or install micromamba or conda." >&2
