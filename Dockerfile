FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY requirements.txt .
RUN python -m venv /opt/milliner && /opt/milliner/bin/pip install --no-cache-dir -r requirements.txt
COPY . .
RUN /opt/milliner/bin/pip wheel --no-deps --wheel-dir /tmp/wheel . \
    && /opt/milliner/bin/pip install --no-deps /tmp/wheel/*.whl
COPY deploy/entrypoint.sh deploy/compile_kernels.py deploy/first_keys.py deploy/job.toml \
    milliner/data/penguins.csv /opt/milliner/
ENV PATH=/opt/milliner/bin:$PATH
RUN sh /opt/milliner/entrypoint.sh compile-kernels

FROM python:3.11-slim-bookworm
COPY --from=build /opt/milliner /opt/milliner
# A new volume takes the owner of the folder that it covers.
RUN install -d -o 65534 -g 65534 /store /journal /keys/app /keys/metrics /data
USER 65534:65534
# Only /tmp and the volumes are written to, so the root file system can be read-only.
ENV PATH=/opt/milliner/bin:$PATH HOME=/tmp MILLINER_STORE=/store MILLINER_HOST=0.0.0.0
WORKDIR /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import os, urllib.request as u; u.urlopen('http://127.0.0.1:%s/v2/health/ready' % os.environ.get('MILLINER_PORT', 8000))"]
ENTRYPOINT ["sh", "/opt/milliner/entrypoint.sh"]
CMD ["serve"]
