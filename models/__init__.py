"""The few-shot models: how a clip is described, and how it is compared with examples. Reads no video."""
