# The inference image. build.sh passes these arguments; a plain `docker build .` makes the default image.

# Any amd64 image with Python 3.11 and its venv module will do.
ARG BASE=docker.io/library/python:3.11.13-slim-bookworm
FROM ${BASE} AS code

# cuda or cpu: a folder of container/ with the pins of torch and, for an offline build, the wheels.
ARG VARIANT=cuda
ENV PATH=/opt/venv/bin:$PATH
COPY requirements.txt container/install.sh /opt/setup/
COPY container/${VARIANT}/requirements.txt /opt/setup/torch.txt
# Bytecode cannot be cached at run time, so pip compiles it now. Slim images lack that of the standard library too.
# The mount is of the parent folder, because Docker 20.10 does not expand an argument in --mount.
RUN --mount=type=bind,source=container,target=/mnt \
    python3 -m venv /opt/venv \
    && bash /opt/setup/install.sh "${VARIANT}" "/mnt/${VARIANT}/wheels" \
    && python -m compileall -q -x '/(test|tests|site-packages)/' "$(python -c 'import os; print(os.path.dirname(os.__file__))')" \
    && useradd --uid 1000 --user-group --home-dir /tmp --no-create-home cspca \
    && install -d -o cspca -g cspca -m 1777 /output \
    && install -d /input /opt/ml/model

WORKDIR /opt/app
COPY LICENSE process.py container/entrypoint.py ./
COPY src/cspca cspca

# A model.json of format 1 holds hashes of patient IDs. It is rewritten in a stage of its own, so that no layer has them.
FROM code AS model
ARG MODEL=weights
COPY ${MODEL} /model
RUN python entrypoint.py container manifest /model > /model.json && mv /model.json /model/

FROM code
COPY --from=model /model cspca/weights
RUN python -m compileall -q . && chmod -R a+rX .

LABEL org.opencontainers.image.title="cspca" \
      org.opencontainers.image.description="Detects clinically significant prostate cancer in MRI. Research software, not a medical device." \
      nl.diagnijmegen.rse.algorithm.name="cspca" \
      org.grand-challenge.api-method="exec"
# The NVIDIA variables tell a GPU host's runtime to mount its driver, and where to find it.
ENV HOME=/tmp \
    PYTHONUNBUFFERED=1 \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64
USER cspca
WORKDIR /
ENTRYPOINT ["/opt/venv/bin/python", "/opt/app/entrypoint.py"]
