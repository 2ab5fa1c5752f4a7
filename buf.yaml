version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
breaking:
  use:
    # The wire rules alone would let a call or a message be removed.
    - FILE
