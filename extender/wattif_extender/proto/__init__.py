"""The gRPC service: extender.proto, and the code that is generated from it."""
