FROM debian:bookworm-slim
WORKDIR /app
RUN mkdir vault && echo heron-4417 >vault/code.txt && tar -cf inner.tar vault \
    && tar -czf backup.tar.gz inner.tar && rm -r vault inner.tar
