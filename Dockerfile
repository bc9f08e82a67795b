ARG RUST_IMAGE=rust:1.95-bookworm

FROM ${RUST_IMAGE} AS build
ARG PROFILE=release
ENV CARGO_INCREMENTAL=0
WORKDIR /src

# The dependencies, built against empty sources so that this layer lasts until a manifest changes.
# `sed` drops the manifests' [[test]], [[example]] and [[bin]] tables, whose files the image has no use for.
COPY Cargo.toml Cargo.lock ./
COPY scalers/Cargo.toml scalers/
COPY testkit/Cargo.toml testkit/
RUN sed -i '/^\[\[/,/^$/d' Cargo.toml */Cargo.toml \
 && mkdir src scalers/src testkit/src \
 && touch src/lib.rs scalers/src/lib.rs testkit/src/lib.rs \
 && echo 'fn main() {}' > src/main.rs \
 && cargo build --locked --workspace --features kubernetes --bin tidegate --profile "$PROFILE" \
 && cargo clean --package tidegate --package tidegate-scalers --profile "$PROFILE"

# The binary, and beside it in /image all that it needs at run time.
COPY scalers/src scalers/src
COPY src src
RUN cargo build --locked --workspace --features kubernetes --bin tidegate --profile "$PROFILE" \
 && install -D --strip target/*/tidegate /image/usr/local/bin/tidegate \
 && cargo clean --package tidegate --package tidegate-scalers --profile "$PROFILE" \
 && ldd /image/usr/local/bin/tidegate | grep -o '/[^ ]*' | xargs cp --parents --dereference -t /image \
 && cp --parents /etc/ssl/certs/ca-certificates.crt /image \
 && echo 'hosts: files dns' > /image/etc/nsswitch.conf \
 && install -d /image/etc/tidegate \
 && install -d -m 1777 /image/tmp /image/var/lib/tidegate

FROM scratch
COPY --from=build /image /
ENV TIDEGATE_CONFIG=/etc/tidegate/tidegate.yaml \
    TIDEGATE_STATE_DIR=/var/lib/tidegate \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["tidegate", "health"]
ENTRYPOINT ["tidegate"]
CMD ["run"]
