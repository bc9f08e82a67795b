# A tag such as v0.1.0 makes a release with a binary and an image for each architecture.
# To push the images too, set the variables IMAGE (registry/owner/name) and REGISTRY_USER, and the secret REGISTRY_TOKEN.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker build --tag tidegate .
      - name: Check that the image runs, and has the tag's version
        run: test "$(docker run --rm tidegate --version)" = "tidegate ${GITHUB_REF_NAME#v}"
      - name: Pack the image, and the binary from it
        run: |
          mkdir -p dist pack
          docker cp "$(docker create tidegate):/usr/local/bin/tidegate" pack/
          pack/tidegate check --offline --config examples/redis/tidegate.yaml
          cp -r LICENSE README.md contrib docs pack/
          tar -czf "dist/tidegate-linux-$ARCH.tar.gz" -C pack .
          docker save tidegate | gzip >"dist/tidegate-image-$ARCH.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Push one image for both architectures
        if: vars.IMAGE != ''
        env:
          IMAGE: ${{ vars.IMAGE }}
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN }}
        run: |
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_TOKEN"
          versioned=$IMAGE:${GITHUB_REF_NAME#v}
          for arch in amd64 arm64; do
            docker load --input "tidegate-image-$arch.tar.gz"
            docker tag tidegate "$versioned-$arch"
            docker push "$versioned-$arch"
          done
          docker buildx imagetools create --tag "$versioned" "$versioned-amd64" "$versioned-arm64"
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum -- *.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*.tar.gz SHA256SUMS
