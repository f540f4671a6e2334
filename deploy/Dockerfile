# One image for fronts, for workers, and for a server that runs alone. From the repository's root:
#
#   docker build --file deploy/Dockerfile --tag drover .

FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --locked --release --package drover --features cluster \
    && cp target/release/drover /drover

FROM debian:trixie-slim
# Agents get the programs under /usr too. Debian keeps only the latest version of each package.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates curl git git-lfs nodejs npm tini tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 drover \
    && useradd --uid 10001 --gid 10001 --no-log-init --create-home drover \
    && install --directory --owner 10001 --group 10001 --mode 700 /var/lib/drover
COPY --from=build /drover /usr/local/bin/drover

ENV DROVER_HOME=/var/lib/drover
VOLUME /var/lib/drover
USER 10001:10001
WORKDIR /home/drover
EXPOSE 7433
# Drover reaps only its own children, and the first process of a container inherits every orphan.
ENTRYPOINT ["tini", "--", "drover"]
CMD ["serve", "--listen", "0.0.0.0:7433"]
