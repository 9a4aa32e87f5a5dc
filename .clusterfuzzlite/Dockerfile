FROM gcr.io/oss-fuzz-base/base-builder-rust
COPY . $SRC/uewire
COPY .clusterfuzzlite/build.sh $SRC/
WORKDIR $SRC/uewire
