name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
  packages: write
jobs:
  publish:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Build it, and run the demo in it as a pod would
        run: |
          docker buildx build --load --file Containerfile --tag descheduler .
          docker run --rm --read-only descheduler demo
          test "$(docker run --rm descheduler version)" = "descheduler ${GITHUB_REF_NAME#v}"
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Publish it
        run: |
          docker buildx build --push --platform linux/amd64,linux/arm64 --file Containerfile \
            --tag "ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}" .
      - name: Publish the chart beside it
        env:
          TOKEN: ${{ github.token }}
        run: |
          sed -i "s|^  repository: descheduler .*|  repository: ghcr.io/${GITHUB_REPOSITORY,,}|" charts/descheduler/values.yaml
          helm package charts/descheduler
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm push "descheduler-${GITHUB_REF_NAME#v}.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
