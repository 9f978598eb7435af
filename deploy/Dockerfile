# From the repository's root:
#   docker build -f deploy/Dockerfile -t batonflow .
#   docker build -f deploy/Dockerfile -t batonflow:scripts --target scripts .

FROM python:3.11-slim-bookworm AS build
# Installing the package builds the web console and python-ldap.
RUN apt-get update && apt-get install -y --no-install-recommends nodejs npm gcc libc6-dev libldap-dev libsasl2-dev
WORKDIR /source
COPY . .
RUN python -m venv /opt/batonflow \
    && /opt/batonflow/bin/pip install --no-cache-dir --constraint constraints.txt '.[ldap,mysql,oracle,mssql]'

FROM python:3.11-slim-bookworm AS base
RUN apt-get update \
    && apt-get install -y --no-install-recommends tini libldap-2.5-0 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/batonflow batonflow
COPY --from=build /opt/batonflow /opt/batonflow
RUN ln -s /opt/batonflow/bin/batonflow /usr/local/bin/batonflow
ENV BATONFLOW_DATA=/var/lib/batonflow
ENV BATONFLOW_LISTEN=0.0.0.0:5210
# No script can outlive the container, so they get the grace period and a clean stop.
ENV BATONFLOW_STOP_SCRIPTS=true
USER 10001:10001
WORKDIR /var/lib/batonflow
VOLUME /var/lib/batonflow
EXPOSE 5210
HEALTHCHECK --interval=10s --timeout=5s --start-period=40s CMD ["python", "-c", "import http.client as h, os, ssl; a = '127.0.0.1:5210'; c = h.HTTPSConnection(a, context=ssl._create_unverified_context()) if os.getenv('BATONFLOW_TLS_CERTIFICATE') else h.HTTPConnection(a); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
# tini reaps the processes that scripts leave behind.
ENTRYPOINT ["tini", "--", "batonflow"]
CMD ["serve"]

FROM base AS scripts
USER root
RUN apt-get update \
    && apt-get install -y --no-install-recommends perl ruby groovy default-jre-headless \
    && rm -rf /var/lib/apt/lists/*
USER 10001:10001

FROM base
