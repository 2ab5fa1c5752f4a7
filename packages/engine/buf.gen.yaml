# proto/onnx.proto is that of ONNX 1.24.0 (Apache-2.0), unchanged. It is outside the root's buf.yaml, so our
# lint and breaking rules do not apply to it. Run from the root, by `npm run generate`.
version: v2
clean: true
inputs:
  - directory: packages/engine/proto
plugins:
  - local: protoc-gen-ts_proto
    out: packages/engine/src/generated
    opt:
      # An attribute that holds 0 must be written, and one that is absent must read as absent.
      - noDefaultsForOptionals=true
      - useOptionals=all
      # Exporters write the largest int64 for "to the end".
      - forceLong=bigint
      - oneof=unions-value
      - outputJsonMethods=false
      - outputPartialMethods=false
      - exportCommonSymbols=false
      - unrecognizedEnum=false
      - enumsAsLiterals=true
      - annotateFilesWithVersion=false
      - comments=false
