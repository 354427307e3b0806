"""What object stores in production do, and the tests' own server does not."""

import http.client
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pytest

from shadowgraph.errors import InputError
from shadowgraph.storage import locations, s3
from shadowgraph.storage.locations import find_files, open_file, open_store
from tests.support import World


@pytest.fixture
def behind(s3_server, monkeypatch):
    """Puts a relay before the real server. `rule` sees each request, and may give a status and code to refuse it."""
    real = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")

    @contextmanager
    def relay(rule):
        class Relay(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if refusal := rule(self):
                    status, data = refusal[0], f"<Error><Code>{refusal[1]}</Code></Error>".encode()
                    headers = [("Content-Length", str(len(data)))]
                else:
                    server = http.client.HTTPConnection(real)
                    server.request(self.command, self.path, body, dict(self.headers))
                    reply = server.getresponse()
                    status, data = reply.status, reply.read()
                    headers = [each for each in reply.getheaders() if each[0] != "Transfer-Encoding"]
                    headers += [] if reply.getheader("Content-Length") else [("Content-Length", str(len(data)))]
                self.send_response_only(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else data)

            do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = answer

        with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server, monkeypatch.context() as patch:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
            patch.setenv("AWS_MAX_ATTEMPTS", "1")
            s3._client.cache_clear()
            try:
                yield
            finally:
                s3._client.cache_clear()
                server.shutdown()

    return relay


def refuse_checksums(request):
    if any("x-amz-checksum" in name.lower() or "checksum-algorithm" in name.lower() for name in request.headers):
        return 403, "SignatureDoesNotMatch"
    return None


def test_a_large_file_goes_in_parts_to_a_server_that_refuses_amazons_checksums(bucket, behind):
    data = os.urandom(2**20) * 65
    with behind(refuse_checksums):
        open_file(f"{bucket}/small").write(b"small")
        open_file(f"{bucket}/large").write(data)
        assert open_file(f"{bucket}/large").read() == data
    assert "-" in boto3.client("s3").head_object(Bucket=bucket.removeprefix("s3://"), Key="large")["ETag"]


def test_a_store_that_ignores_conditional_writes_is_refused_but_can_take_results(cli, bucket, behind, tmp_path):
    def write_anyway(request):
        if "If-None-Match" in request.headers:  # The header is signed, so it can't be dropped on the way.
            administrator.delete_object(Bucket=bucket.removeprefix("s3://"), Key=request.path.split("/", 2)[2])

    administrator = boto3.client("s3")
    World(100).write(tmp_path, shadows=0)
    with behind(write_anyway):
        done = cli("ingest", "noisy-digits", "--store", f"{bucket}/store")
        assert (done.code, "conditional writes" in done.err, open_store(bucket).keys()) == (2, True, [])
        assert cli("score", "target.parquet", "--no-what-if", "--out", f"{bucket}/out").code == 0


def test_a_store_that_rejects_conditional_writes_is_refused(cli, bucket, behind):
    with behind(lambda request: "If-None-Match" in request.headers and (501, "NotImplemented")):
        done = cli("ingest", "noisy-digits", "--store", bucket)
    assert (done.code, "conditional writes" in done.err) == (2, True)


def test_one_file_is_read_without_the_right_to_list(bucket, behind):
    open_file(f"{bucket}/data/a.csv").write(b"a")
    with behind(lambda request: not request.path.endswith("/a.csv") and (403, "AccessDenied")):
        assert [file.read() for file in find_files(f"{bucket}/data/a.csv", (".csv",))] == [b"a"]
        with pytest.raises(InputError, match="s3:ListBucket"):
            find_files(f"{bucket}/data/b.csv", (".csv",))


def test_a_folders_files_are_read_side_by_side_with_one_request_each(bucket, behind):
    names = [f"{number}.png" for number in range(4)]
    for name in names:
        open_store(bucket).put(name, name.encode())
    files, together, requests = find_files(bucket, (".png",)), threading.Barrier(len(names)), []

    def hold_until_all_have_come(request):
        requests.append(request.command)
        together.wait(timeout=60)

    with behind(hold_until_all_have_come):
        assert locations.read_files(files) == [name.encode() for name in names]
    assert requests == ["GET"] * len(names)
