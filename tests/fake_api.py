"""A loopback server that speaks each provider's wire format and answers from a script."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SIGNATURE = "c2lnbmF0dXJl"


def chat(text, calls):
    asked = [
        {
            "id": c.id,
            "type": "function",
            "function": {"name": c.name, "arguments": json.dumps(c.arguments)},
        }
        for c in calls
    ]
    message = {
        "role": "assistant",
        "content": text,
        "tool_calls": asked or None,
        "reasoning": SIGNATURE,
    }
    return {"id": "r", "choices": [{"index": 0, "finish_reason": "stop", "message": message}]}


def responses(text, calls):
    output = [{"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": SIGNATURE}]
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output.append({"type": "message", "id": "m", "role": "assistant", "content": content})
    output += [
        {
            "type": "function_call",
            "call_id": c.id,
            "name": c.name,
            "arguments": json.dumps(c.arguments),
        }
        for c in calls
    ]
    return {"id": "r", "output": output}


def messages(text, calls):
    content = [{"type": "thinking", "thinking": "hm", "signature": SIGNATURE}]
    content += [{"type": "text", "text": text}] if text else []
    content += [
        {"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in calls
    ]
    usage = {"input_tokens": 1, "output_tokens": 1}
    return {"id": "r", "type": "message", "role": "assistant", "content": content, "usage": usage}


def generate(text, calls):
    parts = [{"text": text}] if text else []
    parts += [{"functionCall": {"id": c.id, "name": c.name, "args": c.arguments}} for c in calls]
    parts[0]["thoughtSignature"] = SIGNATURE
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}


ROUTES = {
    "completions": chat,
    "responses": responses,
    "messages": messages,
    "generateContent": generate,
}


class FakeApi(ThreadingHTTPServer):
    """Script items: a text, one or more calls, a raw body, a status, or an Event to wait on."""

    def __init__(self, *script):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.bodies, self.headers = list(script), [], []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.headers.append(self.headers)
        step = self.server.script.pop(0) if self.server.script else 400
        if isinstance(step, threading.Event):
            step.wait(30)
            return
        render = next(render for end, render in ROUTES.items() if self.path.endswith(end))
        if isinstance(step, int):
            body = {"error": {"message": "scripted failure", "code": step}}
        elif isinstance(step, dict):
            body = step
        else:
            body = (
                render(step, [])
                if isinstance(step, str)
                else render(None, step if isinstance(step, list) else [step])
            )
        payload = json.dumps(body).encode()
        self.send_response(step if isinstance(step, int) else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass
