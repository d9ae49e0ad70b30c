FROM node:26-trixie-slim AS build
WORKDIR /app
COPY . .
RUN npm ci --omit=dev --ignore-scripts --no-audit --no-fund && npm run bundle

# A stage of its own, so that a change to the source does not change this layer.
FROM node:26-trixie-slim AS dependencies
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --omit=dev --workspaces=false --ignore-scripts --no-audit --no-fund

FROM nats:2.15.1-alpine AS nats

# `dunlin start` needs a shell, flock and a nats-server. Debian has the first two.
FROM node:26-trixie-slim
LABEL org.opencontainers.image.version=0.2.0
WORKDIR /app
COPY --from=nats /usr/local/bin/nats-server /usr/local/bin/nats-server
COPY --from=dependencies /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY package.json LICENSE ./
RUN ln -s /app/dist/dunlin.js /usr/local/bin/dunlin && mkdir /data && chown 1000:1000 /data

# The base image's "node" user, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
ENV NODE_ENV=production DUNLIN_HOST=0.0.0.0 DUNLIN_DATA_DIR=/data
EXPOSE 1883 8080 8883 8443 9080
# Like the kubelet, it does not check the certificate, which would not name this address.
HEALTHCHECK --start-period=30s CMD ["node", "--eval", "require(process.env.DUNLIN_ADMIN_TLS_CERT ? 'https' : 'http').get({ host: '127.0.0.1', port: process.env.DUNLIN_ADMIN_PORT || 9080, path: '/readyz', rejectUnauthorized: false }, ({ statusCode }) => process.exit(statusCode === 200 ? 0 : 1))"]
ENTRYPOINT ["dunlin"]
CMD ["start"]
