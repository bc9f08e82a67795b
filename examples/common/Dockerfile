# The image of an example's worker and producer. Its build context is the examples folder.
ARG PYTHON_IMAGE=python:3.13-slim
FROM ${PYTHON_IMAGE}
ARG EXAMPLE
WORKDIR /app
COPY ${EXAMPLE}/requirements.txt ./
RUN python3 -m pip install --no-cache-dir --disable-pip-version-check --requirement requirements.txt
COPY common/jobs.py ${EXAMPLE}/app.py ./
ENTRYPOINT ["python3", "app.py"]
