"""The bytes under a log: files, compression, text encodings and sliding windows."""
