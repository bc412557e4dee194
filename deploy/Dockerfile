FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY deploy/requirements.txt ./
RUN python -m venv /opt/lagrules && /opt/lagrules/bin/pip install --no-cache-dir -r requirements.txt
COPY pyproject.toml README.md ./
COPY models models
COPY mining mining
COPY agents agents
COPY app app
RUN /opt/lagrules/bin/pip install --no-cache-dir --no-deps . && /opt/lagrules/bin/pip check

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home lagrules
COPY --from=build /opt/lagrules /opt/lagrules
# Numba keeps compiled kernels beside their source unless told otherwise, and this user cannot write there.
ENV PATH=/opt/lagrules/bin:$PATH NUMBA_CACHE_DIR=/home/lagrules/numba PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/lagrules
ENTRYPOINT ["lagrules"]
CMD ["--help"]
