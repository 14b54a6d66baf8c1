# From the repository's root: docker build --file deploy/Dockerfile --tag infocons-dist:0.2.0 .
FROM python:3.14.8-slim-trixie

COPY deploy/requirements.txt /src/
RUN pip install --no-cache-dir --requirement /src/requirements.txt

COPY deploy/infocons-job /usr/local/bin/
COPY pyproject.toml README.md /src/
COPY infocons_dist /src/infocons_dist
RUN pip install --no-cache-dir --no-deps /src \
    && pip check \
    && useradd --create-home --uid 1000 infocons \
    && echo '{}' > /home/infocons/ray_bootstrap_config.yaml \
    && install --directory --owner infocons /data

# Ray posts one "reports are off" report unless the URL is empty, and it probes cloud metadata addresses unless the
# file above exists. Numba cannot write its cache beside root's files.
ENV RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL="" \
    NUMBA_CACHE_DIR=/tmp/numba

USER 1000
WORKDIR /data
CMD ["infocons", "--help"]
