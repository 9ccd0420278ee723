"""Starts other projects' servers on loopback: SeaweedFS for S3, and Azurite for Azure.

`.ci/servers` installs them. A test that needs one is skipped if it is not on the PATH.
"""

import base64
import contextlib
import json
import os
import shutil
import socket
import subprocess
import time

import pytest

#: SeaweedFS's users, each with the one bucket that it may use. The first may use all.
S3_USERS = {"admin": None, "scoped": "elsewhere"}
AZURE_KEY = base64.b64encode(b"dummy-key").decode()


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [it.getsockname()[1] for it in sockets]


@contextlib.contextmanager
def running(program, arguments, folder, first_request, **variables):
    """Runs a server until the block ends. The block starts once `first_request` succeeds."""
    if not (path := shutil.which(program)):
        pytest.skip(f"{program} is not on the PATH; .ci/servers installs it")
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            [path, *arguments], cwd=folder, env=os.environ | variables, stdout=log, stderr=log
        )
    try:
        deadline = time.monotonic() + 120
        while True:
            try:
                first_request()
                break
            except Exception as error:
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError((folder / "log").read_text()[-3000:]) from error
                time.sleep(0.2)
        yield
    finally:
        server.kill()
        server.wait()


@contextlib.contextmanager
def seaweedfs(folder):
    """Gives a boto3 client and the endpoint. Of the buckets `public` and `private`, anyone may read one."""
    boto3, config = pytest.importorskip("boto3"), pytest.importorskip("botocore.config")
    users = [
        {
            "name": name,
            "credentials": [{"accessKey": name, "secretKey": f"{name}-secret"}],
            "actions": [f"Admin:{bucket}" if bucket else "Admin"],
        }
        for name, bucket in S3_USERS.items()
    ]
    users.append({"name": "anonymous", "actions": ["Read:public", "List:public"]})
    (folder / "users.json").write_text(json.dumps({"identities": users}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    arguments = [
        *("server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.config=users.json"),
        *("-master.telemetry=false", "-s3.port.iceberg=0", "-master.electionTimeout=200ms"),
        *("-master.heartbeatInterval=50ms", "-master.raftHashicorp"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=10MiB"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    client = boto3.client(
        "s3",
        endpoint_url=endpoint,
        aws_access_key_id="admin",
        aws_secret_access_key="admin-secret",
        region_name="us-east-1",
        config=config.Config(retries={"total_max_attempts": 1}, signature_version="s3v4"),
    )

    def prepare():
        existing = {bucket["Name"] for bucket in client.list_buckets().get("Buckets", [])}
        for bucket in {"public", "private"} - existing:
            client.create_bucket(Bucket=bucket)

    with running("weed", arguments, folder, prepare):
        yield client, endpoint


@contextlib.contextmanager
def azurite(folder):
    """Gives Microsoft's client and a connection string. The containers are as SeaweedFS's buckets."""
    blob = pytest.importorskip("azure.storage.blob")
    (port,) = free_ports(1)
    arguments = ["--blobHost", "127.0.0.1", "--blobPort", str(port), "--inMemoryPersistence"]
    arguments += ["--disableTelemetry", "--silent", "--skipApiVersionCheck"]
    connection = f"AccountName=me;AccountKey={AZURE_KEY};BlobEndpoint=http://127.0.0.1:{port}/me"
    client = blob.BlobServiceClient.from_connection_string(connection, retry_total=0)

    def prepare():
        client.create_container("private")
        client.create_container("public", public_access="container")

    with running("azurite-blob", arguments, folder, prepare, AZURITE_ACCOUNTS=f"me:{AZURE_KEY}"):
        yield client, connection
