# A tag such as v0.1.0 builds the archives and the image, and drafts a release that holds them.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  archive:
    strategy:
      matrix:
        include:
          # A binary runs on the C library that it was built with, or a later one.
          - { runner: ubuntu-22.04, flags: "" }
          - { runner: ubuntu-22.04, flags: --cluster }
          - { runner: ubuntu-22.04-arm, flags: "" }
          - { runner: ubuntu-22.04-arm, flags: --cluster }
          - { runner: macos-15, flags: "" }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - name: Install Rust
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal
          rustup default "$version"
      - name: Build
        run: cargo xtask dist ${{ matrix.flags }}
      - name: Check that the tag is the binary's version
        run: test "$(target/release/drover --version)" = "drover ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.runner }}${{ matrix.flags }}
          path: target/dist/*.tar.gz
          if-no-files-found: error

  image:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - name: Build
        run: |
          version=${GITHUB_REF_NAME#v}
          docker build --file deploy/Dockerfile --tag "drover:$version" .
          test "$(docker run --rm "drover:$version" --version)" = "drover $version"
          docker save --output image.tar "drover:$version"
          gzip --stdout image.tar > "drover-image-$version-$(uname -m).tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.runner }}
          path: drover-image-*.tar.gz
          if-no-files-found: error

  release:
    needs: [archive, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with: { merge-multiple: true }
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*.tar.gz SHA256SUMS
