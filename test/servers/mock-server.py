"""A chat server in the shapes of OpenAI's API reference. It says back each word, but for orders."""

import json
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

helper = subprocess.Popen(["sleep", "600"])
lock = threading.Lock()
seen = {"running": 0, "healthy": True}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def begin(self, status, kind):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()

    def reply(self, status, value):
        self.begin(status, "application/json")
        self.wfile.write(json.dumps(value).encode())

    def event(self, value):
        self.wfile.write(f"data: {json.dumps(value)}\r\n\r\n".encode())

    def do_GET(self):
        self.reply((200 if seen["healthy"] else 503) if self.path == "/health" else 404, {})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/reverse":
            self.begin(200, self.headers["content-type"])
            self.wfile.write(body[::-1])
        elif self.path == "/echo":
            self.reply(200, {"got": json.loads(body)})
        else:
            with lock:
                seen["running"] += 1
            try:
                self.complete(json.loads(body))
            finally:
                with lock:
                    seen["running"] -= 1

    def complete(self, request):
        is_chat = self.path == "/v1/chat/completions"
        words = (request["messages"][-1]["content"] if is_chat else request["prompt"]).split()
        if words[0].isdigit():
            return self.reply(int(words[0]), {"error": {"message": "It will not.", "code": int(words[0])}})
        about = {"pid": os.getpid(), "helper": helper.pid, "cores": sorted(os.sched_getaffinity(0)), **seen}
        head = {"id": "c", "created": 1, "model": "/srv/weights", "request": request, "about": about}
        head["about"]["env"] = {k: os.environ.get(k) for k in ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")}
        usage = {"prompt_tokens": 7, "completion_tokens": len(words), "total_tokens": 7 + len(words)}
        streams = request.get("stream")
        kind = "text_completion" if not is_chat else "chat.completion.chunk" if streams else "chat.completion"

        def answer(text, reason):
            said = {"delta" if streams else "message": {"role": "assistant", "content": text}}
            choice = {"index": 0, **(said if is_chat else {"text": text}), "finish_reason": reason}
            return {**head, "object": kind, "choices": [choice]}

        if streams:
            self.begin(200, "text/event-stream")
        for word in words:
            order, _, path = word.partition(":")
            while order == "await" and not os.path.exists(path):
                time.sleep(0.01)
                if streams:
                    self.wfile.write(b":\n\n")
            if order == "die-once" and not os.path.exists(path):
                open(path, "w").close()
                os.abort()
            if order == "sicken":
                seen["healthy"] = False
            if order == "cut":
                return None
            if order == "fail":
                return self.event({"error": {"message": "The cache is full.", "code": 500}})
            if streams:
                self.event(answer(word, None))
        if not streams:
            return self.reply(200, {**answer("".join(words), "stop"), "usage": usage})
        self.event(answer("", "stop"))
        if request.get("stream_options", {}).get("include_usage"):
            self.event({**head, "object": kind, "choices": [], "usage": usage})
        self.wfile.write(b"data: [DONE]\n\n")


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
