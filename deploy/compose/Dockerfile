# BASE is a Debian or Ubuntu image. The package comes from deploy/package/build.
ARG BASE=debian:bookworm-slim
FROM $BASE

ARG PACKAGES="postgresql ucx-utils iproute2"
RUN dpkg -s $PACKAGES >/dev/null 2>&1 || \
    { apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $PACKAGES; }

COPY target/packages/drover_*.deb /tmp/
RUN dpkg -i /tmp/drover_*.deb && rm /tmp/drover_*.deb && useradd --create-home --uid 2000 --shell /bin/bash user
COPY --chown=user examples /home/user/examples
COPY deploy/compose/drover.toml /etc/drover/
COPY deploy/compose/start /usr/local/bin/
ENTRYPOINT ["start"]
