FROM debian:bookworm-slim
WORKDIR /app
COPY app/ /app/
RUN mkdir data && seq 2 >data/east.txt && seq 3 >'data/far west.txt'
