# From the repository's root: docker build -f deploy/Dockerfile -t entente .
# ONNX Runtime needs glibc, so Alpine will not do.
ARG BASE=node:24-bookworm-slim

FROM ${BASE} AS build
WORKDIR /opt/entente
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY packages packages
COPY scripts scripts
RUN npm run build \
  && npm prune --omit=dev --ignore-scripts \
  && rm -rf node_modules/onnxruntime-node/bin/*/darwin node_modules/onnxruntime-node/bin/*/win32 \
  && chmod +x dist/cli/src/main.js

FROM ${BASE}
COPY --from=build /opt/entente/package.json /opt/entente/
COPY --from=build /opt/entente/node_modules /opt/entente/node_modules
COPY --from=build /opt/entente/dist /opt/entente/dist
COPY proto /opt/entente/proto
COPY examples /opt/entente/examples
COPY deploy/health.js job.schema.json LICENSE /opt/entente/
# Node looks for packages in each folder above a module, so a plugin that is mounted anywhere can import Entente.
RUN mkdir /node_modules && ln -s /opt/entente /node_modules/entente
# A new volume takes its owner and mode from the folder that it is mounted on.
RUN ln -s /opt/entente/dist/cli/src/main.js /usr/local/bin/entente \
  && install -d -o 1000 -g 1000 -m 700 /federation /federation/invites /runs /state
# Entente sets this itself. Here it also covers any other program that is run in the image.
ENV ORT_DISABLE_TELEMETRY=1
USER 1000:1000
EXPOSE 7443
ENTRYPOINT ["entente"]
CMD ["--help"]
