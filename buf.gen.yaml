version: v2
clean: true
plugins:
  - local: protoc-gen-ts_proto
    out: packages/protocol/src/generated
    strategy: all
    opt:
      - importSuffix=.js
      - oneof=unions-value
      - outputServices=grpc-js
      - outputClientImpl=false
      - outputJsonMethods=false
      - outputPartialMethods=false
      - exportCommonSymbols=false
      - unrecognizedEnum=false
      - enumsAsLiterals=true
      - annotateFilesWithVersion=false
