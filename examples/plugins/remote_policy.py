"""Ask a policy service about each call that writes or runs something. Needs `httpx`.

If the service is down, or slower than the policy's `guard_timeout`, the call is refused.
"""

import httpx

from hookengine import hookimpl


class RemotePolicy:
    def __init__(self, url):
        self.url = url

    @hookimpl
    async def check_tool_call(self, call, effects):
        if not (effects.writes or effects.commands):
            return None
        question = {"tool": call.name, "writes": effects.writes, "commands": effects.commands}
        async with httpx.AsyncClient(trust_env=False) as client:
            response = await client.post(self.url, json=question)
        answer = response.raise_for_status().json()
        return None if answer["allow"] is True else answer["reason"]
