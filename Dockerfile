FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/quiesce && /opt/quiesce/bin/pip install --no-cache-dir /source

FROM python:3.13-slim
COPY --from=build /opt/quiesce /opt/quiesce
ENV PATH=/opt/quiesce/bin:$PATH PYTHONUNBUFFERED=1
RUN useradd --uid 10001 --create-home quiesce
USER 10001
# Workers import your tools module from here: mount it, or copy it in an image built on this one.
WORKDIR /app
EXPOSE 8000
ENTRYPOINT ["quiesce"]
CMD ["serve", "--host", "0.0.0.0"]
