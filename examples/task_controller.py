"""A host that has its own loop and runs its own tools, with the gate embedded."""

import tempfile
from pathlib import Path

from hookengine import HookEngine, Intent, ToolCall


def definition(name, *arguments):
    properties = {each: {"type": "string"} for each in arguments}
    parameters = {"type": "object", "properties": properties, "required": list(arguments)}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


class Controller:
    def __init__(self, root):
        self.root = root
        # `read_file` is SAFE by name. `save_note` is unknown, so it is DESTRUCTIVE, and its
        # `path` is held to the scope.
        self.engine = HookEngine(
            tools=[definition("read_file", "path"), definition("save_note", "path", "text")],
            intents=[Intent(id="NOTES", owned_scope=["*.md"])],
            workspace=root,
        )

    def execute(self, call):
        file = self.root / call.arguments["path"]
        if call.name == "read_file":
            return file.read_text()
        file.write_text(call.arguments["text"])
        return "saved"

    def handle(self, prompt, ask_model):
        self.engine.begin_request(prompt)
        while calls := ask_model(self.engine.llm_tools()):
            for call, result in zip(
                calls, self.engine.run(calls, execute=self.execute), strict=True
            ):
                print(f"  {call.name}: {result.decision.code}")


script = [
    [ToolCall("save_note", '{"path": "todo.md", "text": "too early"}')],
    [ToolCall("select_active_intent", '{"intent_id": "NOTES"}')],
    [ToolCall("save_note", '{"path": "todo.md", "text": "buy milk"}')],
    [],
]


def scripted_model(tools):
    print("shown:", ", ".join(each["function"]["name"] for each in tools))
    return script.pop(0)


with tempfile.TemporaryDirectory() as folder:
    Controller(Path(folder)).handle("Note that we need milk.", scripted_model)
    print("todo.md:", Path(folder, "todo.md").read_text())
