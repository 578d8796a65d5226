"""An OpenTelemetry span for each tool call. Needs `opentelemetry-api`."""

from opentelemetry import trace

from hookengine import hookimpl


class Tracing:
    def __init__(self, provider=None):
        self.tracer = trace.get_tracer("hookengine", tracer_provider=provider)
        self.open = {}

    @hookimpl
    def on_decision(self, engine, call, decision):
        attributes = {
            "gen_ai.tool.name": call.name,
            "hookengine.code": decision.code,
            "hookengine.rule": decision.rule,
        }
        span = self.tracer.start_span(f"execute_tool {call.name}", attributes=attributes)
        self.open[engine.conversation_id, call.id] = span

    @hookimpl
    def on_tool_result(self, engine, call, result):
        if span := self.open.pop((engine.conversation_id, call.id), None):
            span.set_attribute("hookengine.changed", result.changed)
            span.set_status(trace.StatusCode.ERROR if result.is_error else trace.StatusCode.OK)
            span.end()
