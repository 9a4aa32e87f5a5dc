name: Build and test
on:
  push:
    branches: [main]
  pull_request:
  release:
    types: [published]
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: cargo test --locked --workspace --no-fail-fast

  release:
    if: github.event_name == 'release'
    needs: test
    permissions:
      contents: write
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, target: x86_64-unknown-linux-gnu, suffix: '' }
          - { os: windows-latest, target: x86_64-pc-windows-msvc, suffix: .exe }
          - { os: macos-latest, target: aarch64-apple-darwin, suffix: '' }
    runs-on: ${{ matrix.os }}
    env:
      TARGET: ${{ matrix.target }}
      SUFFIX: ${{ matrix.suffix }}
    steps:
      - uses: actions/checkout@v4
      - run: cargo build --locked --release -p uewire --target "$TARGET"
      - run: cp "target/$TARGET/release/uewire$SUFFIX" "uewire-$TARGET$SUFFIX"
      - run: '"./uewire-$TARGET$SUFFIX" demo'
      - run: gh release upload "$GITHUB_REF_NAME" "uewire-$TARGET$SUFFIX" --clobber
        env:
          GH_TOKEN: ${{ github.token }}
