"""Servers on 127.0.0.1 that stand for S3, Google Cloud Storage, the Hub and any web server."""
