# From the checkout:  docker build -f infra/deploy/Dockerfile -t securefedyj .
# Then:               docker run --user "$(id -u)" -v "$PWD:/site" --env-file securefedyj.env securefedyj
FROM python:3.11-slim AS build
COPY pyproject.toml constraints.txt README.md /source/
COPY securefedyj /source/securefedyj
COPY flows /source/flows
COPY tasks /source/tasks
COPY infra /source/infra
COPY securefedyj_core /source/securefedyj_core
RUN python -m venv /opt/securefedyj \
    && /opt/securefedyj/bin/pip install -r /source/infra/deploy/center-requirements.txt \
    && /opt/securefedyj/bin/pip install --no-deps /source

FROM python:3.11-slim
COPY --from=build /opt/securefedyj /opt/securefedyj
RUN useradd --system securefedyj && install -d -o securefedyj /site
USER securefedyj
WORKDIR /site
# No port is exposed: a center only makes outbound requests.
ENTRYPOINT ["/opt/securefedyj/bin/securefedyj"]
CMD ["center", "serve"]
