"""Runs on each master: mounts volumes, makes keys, runs etcd as told, and reports."""
