#!/bin/bash
# Builds every fuzz target into $OUT, each with its seed corpus, its options and its dictionary.
# It needs a nightly toolchain, and the checkout in $SRC/uewire.
set -euo pipefail
cd "$SRC/uewire"

# The server's check of its own indexes is a debug assertion.
cargo fuzz build --release --debug-assertions
binaries=${CARGO_TARGET_DIR:-fuzz/target}/$(rustc -vV | sed -n 's/^host: //p')/release

for target in $(cargo fuzz list); do
  cp "$binaries/$target" "$OUT/"
  rm -f "$OUT/${target}_seed_corpus.zip"
  zip -qj "$OUT/${target}_seed_corpus.zip" "corpus/$target"/*
  echo '[libfuzzer]' >"$OUT/$target.options"
  if grep -qxF "$target" fuzz/simulations; then
    printf 'entropic = 0\nreduce_inputs = 0\nmax_len = 1056\n' >>"$OUT/$target.options"
  fi
  if [[ -f fuzz/dictionaries/$target.dict ]]; then
    cp "fuzz/dictionaries/$target.dict" "$OUT/"
  fi
done
