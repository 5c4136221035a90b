"""A Hugging Face hub on loopback, with a second server as its file storage.

with MockHub() as hub:
    hub.add("owner/repo", {"model-Q4_K_M.gguf": data})
    tenon("pull", "owner/repo", env=hub.env(tmp_path))
"""

import hashlib
import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

UNSET = """HF_HUB_CACHE HUGGINGFACE_HUB_CACHE HF_TOKEN HUGGING_FACE_HUB_TOKEN HF_TOKEN_PATH HF_HUB_OFFLINE
TRANSFORMERS_OFFLINE"""
# So that no client gives up on a mock that a busy machine holds up.
PATIENCE = {"HF_HUB_ETAG_TIMEOUT": 600, "HF_HUB_DOWNLOAD_TIMEOUT": 600}


def git_id(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def is_large(path):
    return path.endswith((".gguf", ".safetensors"))


def blob_name(path, data):
    """The name that a file has under blobs/ in the cache."""
    return hashlib.sha256(data).hexdigest() if is_large(path) else git_id(data)


def tree_entry(path, data):
    entry = {"type": "file", "path": path, "size": len(data), "oid": git_id(data)}
    if is_large(path):
        entry["oid"] = git_id(b"a pointer")
        entry["lfs"] = {"oid": blob_name(path, data), "size": len(data), "pointerSize": 9}
    return entry


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)  # None as a value leaves the header out
    cut: int | None = None  # close the connection after this many bytes of the body
    stall: bool = False  # at the cut, fall silent instead


@dataclass
class Request:
    method: str
    path: str
    headers: dict  # names in lower case
    to_storage: bool


@dataclass
class Repository:
    files: dict
    commit: str
    tree: list
    token: str | None
    gated: bool


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        hub = self.server.hub
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = hub.reply_to(Request(self.command, self.path, headers, self.server is hub.storage))
        with suppress(OSError):
            self.send_response(reply.status)
            for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
                if value is not None:
                    self.send_header(name, str(value))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(reply.body[: reply.cut])
            if reply.stall:
                hub.closing.wait()

    do_GET = do_HEAD = answer

    def log_message(self, *arguments):
        pass


class MockHub:
    """`requests` records what was asked. `tls` is a server's ssl.SSLContext, for the hub but not its storage."""

    def __init__(self, tls=None):
        self.repositories = {}
        self.renamed = {}  # old name: new name, answered with a relative redirect
        self.requests = []
        self.page_size = 1000
        self.honours_range = True
        self.redirects_to_storage = True
        self.closing = threading.Event()
        self._faults = []
        self._lock = threading.Lock()
        self.server, self.storage = self._serve(tls), self._serve(None)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.server_port}"
        self.storage_url = f"http://127.0.0.1:{self.storage.server_port}"

    def _serve(self, tls):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub = self
        server.socket.listen(64)  # past the default of 5, a client's connection is put off by seconds
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        return server

    def close(self):
        """From now on, connections are refused."""
        self.closing.set()
        for server in (self.server, self.storage):
            server.shutdown()
            server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def env(self, home):
        """For support.run(): use this hub and a cache under `home`, whatever the caller's environment says."""
        own = {"HF_ENDPOINT": self.url, "HF_HOME": home, "no_proxy": "127.0.0.1"}
        return dict.fromkeys(UNSET.split()) | PATIENCE | own

    def add(self, name, files, token=None, gated=False):
        """Makes `files` (path: bytes) the repository's main branch. A token makes it private, or else gated."""
        tree = [tree_entry(path, data) for path, data in files.items()]
        folders = sorted({path.rpartition("/")[0] for path in files} - {""})
        tree += [{"type": "directory", "path": path, "size": 0, "oid": git_id(b"")} for path in folders]
        self.repositories[name] = Repository(files, git_id(json.dumps(tree).encode()), tree, token, gated)
        return self.repositories[name]

    def fault(self, pattern, times=None, **changes):
        """Changes fields of the Reply to requests whose path matches, `times` times or for ever.

        The routes are /api/models/NAME/revision/main, /api/models/NAME/tree/COMMIT, /NAME/resolve/COMMIT/PATH and,
        on the storage server, /storage/HASH.
        """
        self._faults.append({"pattern": pattern, "times": times, "changes": changes})

    def asked(self, pattern):
        return [request for request in self.requests if re.search(pattern, request.path)]

    def reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            reply = self._from_storage(request) if request.to_storage else self._from_hub(request)
            for fault in self._faults:
                if fault["times"] != 0 and re.search(fault["pattern"], request.path):
                    fault["times"] = fault["times"] and fault["times"] - 1
                    headers = {**reply.headers, **fault["changes"].get("headers", {})}
                    return Reply(**{**vars(reply), **fault["changes"], "headers": headers})
            return reply

    def _content(self, request, data, headers):
        wanted = re.fullmatch(r"bytes=(\d+)-", request.headers.get("range", ""))
        if not wanted or not self.honours_range:
            return Reply(200, data, headers)
        start = int(wanted[1])
        if start >= len(data):
            return Reply(416)
        return Reply(206, data[start:], {**headers, "Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"})

    def _from_storage(self, request):
        for repository in self.repositories.values():
            for path, data in repository.files.items():
                if request.path == f"/storage/{blob_name(path, data)}":
                    return self._content(request, data, {"ETag": '"storage"'})
        return Reply(404)

    def _from_hub(self, request):
        address = urlsplit(request.path)
        route = re.fullmatch(r"(/api/models)?/([^/]+/[^/]+)(?:/(\w+)/([^/]+)/?(.*))?", address.path)
        if not route:
            return Reply(404)
        is_api, name, action, revision, path = route.groups()
        if name in self.renamed:
            return Reply(307, headers={"Location": request.path.replace(name, self.renamed[name], 1)})
        repository = self.repositories.get(name)
        credentials = request.headers.get("authorization")
        allowed = repository and (not repository.token or credentials == f"Bearer {repository.token}")
        if not repository or not (allowed or repository.gated):
            return Reply(404 if credentials else 401, headers={"X-Error-Code": "RepoNotFound"})
        if revision not in (None, "main", repository.commit):
            return Reply(404, headers={"X-Error-Code": "RevisionNotFound"})
        if is_api and action == "tree":
            return self._tree(address, repository, allowed)
        if is_api:
            siblings = [{"rfilename": path} for path in repository.files]
            return Reply(200, json.dumps({"id": name, "sha": repository.commit, "siblings": siblings}).encode())
        if not allowed:
            return Reply(403 if credentials else 401, headers={"X-Error-Code": "GatedRepo"})
        return self._file(request, repository, unquote(path or ""))

    def _tree(self, address, repository, allowed):
        start = int(parse_qs(address.query).get("cursor", [0])[0])
        end = start + self.page_size
        page = repository.tree[start:end]
        if not allowed:
            page = [
                {**entry, "lfs": {**entry["lfs"], "oid": "*" * 64}} if "lfs" in entry else entry for entry in page
            ]
        link = f'<{self.url}{quote(address.path)}?cursor={end}>; rel="next"' if end < len(repository.tree) else None
        return Reply(200, json.dumps(page).encode(), {"Link": link})

    def _file(self, request, repository, path):
        headers = {"X-Repo-Commit": repository.commit}
        if path not in repository.files:
            return Reply(404, headers={**headers, "X-Error-Code": "EntryNotFound"})
        data = repository.files[path]
        name = blob_name(path, data)
        if is_large(path) and self.redirects_to_storage:
            headers |= {"X-Linked-Etag": f'"{name}"', "X-Linked-Size": len(data)}
            return Reply(302, b"Found.", {**headers, "Location": f"{self.storage_url}/storage/{name}"})
        return self._content(request, data, {**headers, "ETag": f'"{name}"'})
