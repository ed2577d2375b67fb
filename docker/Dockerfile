# From the root of the repository: docker build -f docker/Dockerfile -t outboxd .

# Any Debian or Ubuntu will do, but SCRAM with Kafka 4 needs librdkafka 2.6.1, which Debian 12 lacks.
ARG BASE=docker.io/library/debian:13-slim

FROM $BASE AS build
WORKDIR /source
COPY scripts/install-packages scripts/
RUN scripts/install-packages build
COPY . .
RUN make --jobs="$(nproc)" && strip build/outboxd
# The libraries' packages are named differently in each release, so ask which ones the binary needs.
RUN objdump -p build/outboxd | awk '$1 == "NEEDED" { print "*/" $2 }' | xargs dpkg-query --search >owners \
    && cut -d: -f1 owners | sort -u >packages

FROM $BASE
COPY --from=build /source/packages /tmp/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs -a /tmp/packages apt-get install --yes --no-install-recommends ca-certificates \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* /tmp/packages \
    && useradd --uid 10001 --user-group --home-dir /nonexistent --shell /usr/sbin/nologin outboxd
COPY docker/outboxd.yaml /etc/outboxd/
COPY --from=build /source/build/outboxd /usr/bin/

# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 9464
HEALTHCHECK --interval=10s --timeout=5s CMD ["outboxd", "health"]
ENTRYPOINT ["outboxd"]
CMD ["run"]
