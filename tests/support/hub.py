"""A loopback stand-in for the Hugging Face Jobs and bucket APIs. It runs each job's real command in a local process."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

os.environ["HF_XET_TELEMETRY_ENABLED"] = "false"

import hf_xet

TOKEN = "hf_made_up_for_this_test"


class Hub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.bucket = folder, folder / "bucket"
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.store = folder / "store"
        self.store.mkdir(parents=True)
        self.requests, self.jobs = [], []
        #: What a job's `nvidia-smi` prints, and whether jobs wait in the queue.
        self.gpu, self.paused = "", False
        #: Of "public", "logs" and "silent"; and a pattern of the files that the bucket loses.
        self.faults, self.lost = set(), "nothing"
        #: The wheels that a job's pip can find.
        self.index = folder / "index"
        self.index.mkdir()
        (folder / "bin").mkdir(parents=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def client_environment(self):
        quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_XET_TELEMETRY_ENABLED": "false"}
        return quiet | {"HF_ENDPOINT": self.url, "HF_TOKEN": TOKEN, "HF_HOME": str(self.folder / "home")}

    def copy_store(self):
        """Xet's on-disk store admits one process, so whoever uses it next gets a copy."""
        self.store = shutil.copytree(self.store, self.folder / uuid.uuid4().hex)
        return {"endpoint": f"local://{self.store}", "token": "cas", "token_expiry_unix_secs": 2**40}

    def start_jobs(self):
        for index, request in list(enumerate(self.requests))[len(self.jobs) :]:
            disk, smi = self.folder / f"job{index}", self.folder / "bin/nvidia-smi"
            disk.mkdir()
            smi.write_text(f"#!/bin/sh\necho {self.gpu}\n")
            smi.chmod(0o755)
            # The wheel is really installed, and hides the checkout. Its dependencies are this machine's.
            site = f"{disk}/site-packages"
            env = {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_TARGET": site, "PYTHONPATH": site}
            env |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "JOB_ID": str(index), "ACCELERATOR": request["flavor"]}
            env |= {"PATH": f"{smi.parent}:{Path(sys.executable).parent}:{os.defpath}", "HOME": str(Path.home())}
            env |= {"PIP_FIND_LINKS": str(self.index), **request["environment"]}
            command = [word.replace(" /replab/", f" {self.bucket}/") for word in request["command"]]
            with (disk / "log").open("w") as log:
                self.jobs.append(subprocess.Popen(command, cwd=disk, env=env, stdout=log, stderr=log))

    def job(self, index):
        if not self.paused:
            self.start_jobs()
        stages = {None: "RUNNING", 0: "COMPLETED"}
        stage = stages.get(self.jobs[index].poll(), "ERROR") if index < len(self.jobs) else "SCHEDULING"
        owner = {"id": "1", "name": "lab", "type": "user"}
        return {"id": str(index), "owner": owner, "status": {"stage": self.requests[index].get("stage", stage)}}

    def listing(self, prefix):
        paths = [path for path in (self.bucket / prefix).rglob("*") if path.is_file() and not path.match(self.lost)]
        with hf_xet.XetSession().new_upload_commit(**self.copy_store()) as commit:
            uploads = [commit.start_upload_file(str(path)) for path in paths]
        infos = [upload.result().xet_info for upload in uploads]
        return [
            {"type": "file", "path": str(path.relative_to(self.bucket)), "size": info.file_size, "xetHash": info.hash}
            for path, info in zip(paths, infos, strict=True)
        ]

    def receive(self, operations):
        with hf_xet.XetSession().new_file_download_group(**self.copy_store()) as group:
            for operation in operations:
                group.start_download_file(
                    hf_xet.XetFileInfo(operation["xetHash"]), str(self.bucket / operation["path"])
                )

    def close(self):
        self.shutdown()
        self.server_close()
        for process in self.jobs:
            process.kill()
            process.wait()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, body, status=200, **headers):
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(content)

    def answer(self):
        hub, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.reply({"error": f"invalid credentials: {self.headers.get('Authorization')}"}, 401)
        if "silent" in hub.faults:
            return self.rfile.read()  # Until the client hangs up.
        match self.command, url.path.strip("/").split("/"):
            case "GET", ["api", "whoami-v2"]:
                return self.reply({"name": "lab"})
            case "POST", ["api", "buckets", owner, name]:
                return self.reply({"url": f"{hub.url}/buckets/{owner}/{name}"})
            case "GET", ["api", "buckets", _, name]:
                about = {"id": name, "createdAt": "2026-01-01T00:00:00.000Z", "size": 0, "totalFiles": 0}
                return self.reply(about | {"private": "public" not in hub.faults})
            case "GET", ["api", "buckets", _, _, "tree", prefix]:
                return self.reply(hub.listing(unquote(prefix)))
            case "GET", ["api", "buckets", _, _, "xet-write-token" | "xet-read-token"]:
                return self.reply({"casUrl": hub.copy_store()["endpoint"], "accessToken": "cas", "exp": 2**40})
            case "POST", ["api", "buckets", _, _, "batch"]:
                hub.receive(map(json.loads, body.splitlines()))
                return self.reply({"success": True, "failed": []})
            case "HEAD", ["buckets", owner, name, "resolve", _]:
                route = f"{hub.url}/api/buckets/{owner}/{name}/xet-read-token"
                return self.reply("", X_Xet_Hash="0", X_Xet_Refresh_Route=route)
            case "POST", ["api", "jobs", _]:
                hub.requests.append(json.loads(body))
                return self.reply(hub.job(len(hub.requests) - 1))
            case "GET", ["api", "jobs", _]:
                for process in hub.jobs[-1:]:  # This spares the client most of a pause between two polls.
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(7)
                key, value = parse_qs(url.query)["label"][0].split("=")
                return self.reply([hub.job(i) for i, job in enumerate(hub.requests) if job["labels"][key] == value])
            case "GET", ["api", "jobs", _, index]:
                return self.reply(hub.job(int(index)))
            case "POST", ["api", "jobs", _, index, "cancel"]:
                hub.requests[int(index)]["stage"] = "CANCELED"
                return self.reply({})
            case "GET", ["api", "jobs", _, _, "logs"] if "logs" in hub.faults:
                return self.reply({"error": "the logs have expired"}, 410)
            case "GET", ["api", "jobs", _, index, "logs"]:
                log = hub.folder / f"job{index}/log"
                lines = [*(log.read_text().splitlines() if log.exists() else []), f"a careless service prints {TOKEN}"]
                return self.reply("".join(f"data: {json.dumps({'data': line})}\n\n" for line in lines))
        return self.reply({"error": f"no route {self.path}"}, 404)

    do_GET = do_POST = do_HEAD = answer
