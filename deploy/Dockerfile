# From the repository's root:
#   docker build -f deploy/Dockerfile -t linkstream:0.1.0 .
#   docker build -f deploy/Dockerfile -t linkstream:0.1.0-cuda --build-arg TORCH=cuda .
ARG TORCH=cpu

FROM python:3.14-slim AS torch-cpu
ENV UV_TORCH_BACKEND=cpu

# PyTorch's default Linux wheels bring the CUDA libraries. The host supplies only the driver.
FROM python:3.14-slim AS torch-cuda

FROM torch-${TORCH} AS build
ENV UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 VIRTUAL_ENV=/opt/linkstream
RUN pip install --no-cache-dir uv && uv venv "$VIRTUAL_ENV"
WORKDIR /source
COPY pyproject.toml constraints.txt ./
RUN uv pip install --constraint constraints.txt --requirement pyproject.toml
COPY README.md LICENSE ./
COPY linkstream linkstream
RUN uv pip install --no-deps .

FROM python:3.14-slim
RUN groupadd --gid 10001 linkstream \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp linkstream \
    && install -d -o linkstream -g linkstream /var/lib/linkstream
COPY --from=build /opt/linkstream /opt/linkstream
# Only /tmp and the state folder need to be writable.
ENV PATH=/opt/linkstream/bin:$PATH \
    NUMBA_CACHE_DIR=/tmp/numba \
    LINKSTREAM_STATE_DIR=/var/lib/linkstream \
    LINKSTREAM_METRICS__ADDRESS=0.0.0.0:9464
USER 10001:10001
WORKDIR /var/lib/linkstream
EXPOSE 9464
ENTRYPOINT ["linkstream"]
CMD ["run", "-m", "/model"]
