"""A real MONAI Label server on loopback, and a client for it."""

import io
import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import requests
from running import free_port


class Client:
    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"

    def call(self, method, path, *, headers=None, json=None, files=None, data=None, **query):
        options = {"headers": headers, "json": json, "files": files, "data": data}
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, self.url + path, params=query, timeout=300, **options)

    def ok(self, *arguments, **options):
        response = self.call(*arguments, **options)
        assert response.ok, response.text
        return response

    def infer(self, image):
        return self.ok("POST", "/infer/classification", image=image, output="json").json()

    def next(self):
        return self.ok("POST", "/activelearning/uncertainty", json={}).json()["id"]

    def export(self):
        """The export's cells as text."""
        return pd.read_csv(io.BytesIO(self.ok("GET", "/review/manifest.csv").content), dtype=str).fillna("")

    def save(self, image, grade, **more):
        label = ("grade.json", json.dumps({"grade": grade, **more}))
        return self.call("PUT", "/datastore/label", image=image, files={"label": label})


def serve_command(bundle, studies):
    return [Path(sys.executable).with_name("monai-temporal"), "serve", "--bundle_root", bundle, "--studies", studies]


def comes_to_listen(process, port):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return True
        time.sleep(0.1)
    return False


@contextmanager
def started(command, log, port=None):
    port = port or free_port()
    with log.open("w") as file, subprocess.Popen([*command, "--port", str(port)], stdout=file, stderr=file) as server:
        try:
            assert comes_to_listen(server, port), log.read_text()
            client = Client(port)
            client.pid = server.pid
            yield client
        finally:
            server.kill()
