"""Containers and encodings that several formats share."""
