"""A stand-in for the Hugging Face Hub on loopback, enough for the real client."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import yaml

WRITE_TOKEN, READ_TOKEN = "hf_stand_in_write", "hf_stand_in_read"


class Repo:
    def __init__(self, private=False):
        self.private, self.commits, self.branches, self.parents = private, {}, {}, {}
        self.commit({})

    def commit(self, files, branch="main"):
        sha = hashlib.sha1(repr((len(self.commits), sorted(files.items()))).encode()).hexdigest()
        self.parents[sha] = self.branches.get(branch)
        self.commits[sha], self.branches[branch] = files, sha
        return sha

    def files(self, revision="main"):
        return self.commits[self.branches.get(revision, revision)]


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.blobs, self.forbidden, self.log = {}, {}, set(), []
        self.refuse_uploads = False
        self.refusals = {}  # by a part of the path: the status and the body to answer with
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def route(self):
        hub, path = self.server, urlsplit(self.path).path
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        hub.log.append((self.command, path))
        for part, (status, content) in hub.refusals.items():
            if part in path:
                return self.answer(content, status)
        if path.endswith("/refs"):
            branches = hub.repos[path.removeprefix("/api/models/").removesuffix("/refs")].branches.items()
            refs = [{"name": name, "ref": f"refs/heads/{name}", "targetCommit": sha} for name, sha in branches]
            return self.answer({"branches": refs, "converts": [], "tags": []})
        if path == "/api/validate-yaml":
            yaml.safe_load(json.loads(body)["content"].split("---\n")[1])
            return self.answer({})
        if path.startswith("/blobs/"):
            if hub.refuse_uploads:
                return self.answer({"error": "interrupted"}, 400)
            hub.blobs[path.removeprefix("/blobs/")] = body
            return self.answer(b"")
        if self.command == "POST" and token != WRITE_TOKEN:
            return self.answer({"error": "refused"}, 403 if token == READ_TOKEN else 401)
        if path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked.get('organization') or 'me'}/{asked['name']}"
            status = 409 if name in hub.repos else 200
            hub.repos.setdefault(name, Repo(bool(asked.get("private")) or asked.get("visibility") == "private"))
            return self.answer({"url": f"{hub.url}/{name}"}, status)

        match = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+?)(?:\.git)?(?:/([^/]+)/([^/]+)(?:/(.*))?)?", path)
        name, action, revision, file = match.groups() if match else [None] * 4
        repo = hub.repos.get(name)
        if name in hub.forbidden:
            return self.answer({"error": "forbidden"}, 403)
        if repo is None or (repo.private and token not in (WRITE_TOKEN, READ_TOKEN)):
            return self.answer({"error": "not found"}, 404 if token else 401, X_Error_Code="RepoNotFound")
        if action == "info":  # /info/lfs/objects/batch
            objects = json.loads(body)["objects"]
            uploads = [o | {"actions": {"upload": {"href": f"{hub.url}/blobs/{o['oid']}"}}} for o in objects]
            return self.answer({"transfer": "basic", "objects": uploads})
        revision = unquote(revision or "main")
        if action == "branch":
            repo.branches.setdefault(revision, repo.branches["main"])
            return self.answer({})
        sha = repo.branches.get(revision, revision)
        if sha not in repo.commits:
            return self.answer({"error": "not found"}, 404, X_Error_Code="RevisionNotFound")
        return self.on_revision(name, repo, action, revision, sha, file, body)

    def on_revision(self, name, repo, action, revision, sha, file, body):
        files = repo.commits[sha]
        if action == "preupload":
            paths = [entry["path"] for entry in json.loads(body)["files"]]
            modes = {path: "lfs" if path.endswith((".safetensors", ".png")) else "regular" for path in paths}
            return self.answer(
                {"files": [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in modes.items()]}
            )
        if action == "commit":
            files = dict(files)
            for line in map(json.loads, body.splitlines()):
                kind, value = line["key"], line["value"]
                if kind == "file":
                    files[value["path"]] = base64.b64decode(value["content"])
                elif kind == "lfsFile":
                    files[value["path"]] = self.server.blobs[value["oid"]]
                elif kind == "deletedFile":
                    del files[value["path"]]
            sha = repo.commit(files, revision)
            return self.answer({"commitOid": sha, "commitUrl": f"{self.server.url}/{name}/commit/{sha}"})
        if action == "resolve":
            if file not in files:
                return self.answer({"error": "not found"}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=sha)
            return self.answer(files[file], ETag=f'"{hashlib.sha1(files[file]).hexdigest()}"', X_Repo_Commit=sha)
        if action == "commits":
            history = [sha]
            while parent := repo.parents[history[-1]]:
                history.append(parent)
            about = {"authors": [], "date": "2024-01-01T00:00:00.000Z", "title": "", "message": ""}
            return self.answer([about | {"id": commit} for commit in history])
        if action == "tree":
            return self.answer(
                [
                    {"type": "file", "path": p, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                    for p, c in files.items()
                ]
            )
        siblings = [{"rfilename": path} for path in files]
        return self.answer({"id": name, "sha": sha, "private": repo.private, "siblings": siblings})

    do_GET = do_HEAD = do_POST = do_PUT = route
