FROM python:3.11-slim AS build
RUN python -m venv /opt/compass
COPY requirements.txt /source/
RUN /opt/compass/bin/pip install --no-cache-dir --requirement /source/requirements.txt
COPY . /source
RUN /opt/compass/bin/pip install --no-cache-dir --no-deps /source

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home compass && install -d -o compass -g compass -m 700 /data
COPY --from=build /opt/compass /opt/compass
ENV PATH=/opt/compass/bin:$PATH COMPASS_HOME=/data PYTHONUNBUFFERED=1
USER compass
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["compass"]
CMD ["serve", "--host", "0.0.0.0"]
