# From the repository's root: docker build -f deploy/container/Dockerfile -t stillyou .

# Debian's Mosquitto, with the config that the tests run.
FROM debian:bookworm-slim AS broker
RUN apt-get update \
    && apt-get install --yes --no-install-recommends mosquitto \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/mosquitto /var/lib/broker-login
COPY deploy/mosquitto/ /etc/mosquitto/
RUN sed -i "s|^plugin .*|plugin $(find /usr/lib -name mosquitto_dynamic_security.so)|" /etc/mosquitto/mosquitto.conf
USER 10001:10001
EXPOSE 8883 8884
CMD ["sh", "-ec", "[ -e /var/lib/mosquitto/accounts.json ] || sh /etc/mosquitto/init-accounts.sh /var/lib/mosquitto/accounts.json /var/lib/broker-login/password; exec mosquitto -c /etc/mosquitto/mosquitto.conf"]

FROM python:3.13-slim AS build
ARG EXTRAS=apprise
COPY . /source
RUN python -m venv /opt/stillyou && /opt/stillyou/bin/pip install --no-cache-dir "/source[$EXTRAS]"

FROM python:3.13-slim AS daemon
RUN useradd --uid 10001 --user-group --home-dir /var/lib/stillyou --no-create-home stillyou \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/stillyou
COPY --from=build /opt/stillyou /opt/stillyou
ENV PATH=/opt/stillyou/bin:$PATH STILLYOU_STATE_DIR=/var/lib/stillyou
USER 10001:10001
VOLUME /var/lib/stillyou
EXPOSE 8321
ENTRYPOINT ["stillyou"]
CMD ["serve"]
