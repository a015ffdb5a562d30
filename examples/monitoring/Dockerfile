# Troupe for compose.yaml. The build context is the root of the repository.
FROM debian:12-slim

COPY . /src
RUN /src/run build \
 && install /src/build/troupe /usr/local/bin/troupe \
 && rm -rf /src/build /root/.cache /var/lib/apt/lists/* \
 && useradd troupe \
 && install -d -o troupe /models

USER troupe
ENV HF_HOME=/models
EXPOSE 8000
ENTRYPOINT ["troupe"]
CMD ["serve", "--host=0.0.0.0"]
