"""These models define version 1 of the snapshot's format, and read and write it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from hookengine.core.errors import ConfigError
from hookengine.core.states import ExecutionState
from hookengine.core.text import digest
from hookengine.core.tools.schema.validation import describe_error

VERSION = 1
_Digests = Annotated[str, Field(pattern=r"^(?:[A-Za-z0-9_-]{8})*$")]


def _whole(value: Any) -> Any:
    """Turn a whole float into an int, since some stores give every number back as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


_Count = Annotated[int, BeforeValidator(_whole), Field(ge=0)]


class _Part(BaseModel):
    """Each part of a snapshot is strict, and takes no unknown key."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class ActiveIntent(_Part):
    """This intent was active, and its fingerprint says what it allowed."""

    id: str
    fingerprint: str


class SpentBudget(_Part):
    """An intent has made this many calls since this time."""

    calls: _Count
    since: float


class ClockReading(_Part):
    """The budgets' clock last showed `noted`, and the system's has `lost` this much."""

    noted: float
    lost: float


class Call(_Part):
    """This call waits for approval."""

    name: str
    arguments: dict[str, Any]
    id: str


class Proposal(_Part):
    """The model has proposed this intent, or this widening of one."""

    kind: Literal["proposal", "widening"]
    intent_id: str
    text: str
    owned_scope: list[str]
    commands: list[str] | None
    tools: list[str] | None


class AcceptedProposal(Proposal):
    """This proposal was accepted in this way, by this person or rule."""

    way: Literal["asked", "auto_accept", "observing"]
    by: str


class PendingRequest(_Part):
    """The user has yet to answer this request about a call, an intent or a proposal."""

    id: str
    intent_id: str | None
    call: Call | None
    reason: str = ""
    wish: Proposal | None = None


class Narrowing(_Part):
    """A sub-agent is held to this scope and these tools."""

    intent_id: str
    owned_scope: list[str] | None
    tools: list[str] | None


class Opening(_Part):
    """The present model response began with this intent, mode and phase."""

    intent_id: str | None
    mode: str
    phase: str | None


class Refusals(_Part):
    """The call with this signature has been refused this often in a row."""

    call: str
    count: _Count


class StoredCall(_Part):
    """This validates what `OpenCall.as_data` gives."""

    id: str
    tool: str
    rule: str
    intent_id: str | None
    comparison: dict[str, Any] | None
    approved: list[str] = []


class StartedWork(_Part):
    """This call has no result yet, and may leave work to be verified."""

    intent_id: str
    call_id: str


class KnownOrigins(_Part):
    """This says where values came from. Each text is a row of digests, from the oldest on."""

    key: str = Field(pattern=r"^[0-9a-f]{32}$")
    user: _Digests
    results: _Digests
    # None once it has overflowed.
    written: _Digests | None


class Snapshot(_Part):
    """This is a whole snapshot. A key that has its default is not written, and may be missing."""

    version: Annotated[_Count, Field(ge=1, le=VERSION)]
    revision: _Count
    conversation_id: str = Field(min_length=1)
    state: ExecutionState = Field(strict=False)
    intent: ActiveIntent | None
    mode: str
    workflow: str | list[dict[str, Any]] | None
    phase: str | None
    succeeded: list[str]
    intent_ids: list[str] | None
    spent: dict[str, SpentBudget]
    exhausted: str | None
    pending: dict[str, PendingRequest]
    granted: list[str]
    rejected: list[str]
    baselines: dict[str, str]
    delegations: list[Narrowing]
    opening: Opening | None
    refusals: Refusals
    prepared: bool
    trusted: bool
    clock: ClockReading | None = None
    open_calls: list[StoredCall] = []
    # The user's reasons for some of the `rejected`.
    reasons: dict[str, str] = {}
    granted_by: dict[str, str] = {}
    accepted: list[AcceptedProposal] = []
    host_has_chosen: bool = False
    # The gate was not enforcing, so nobody was asked about the intent.
    observed: bool = False
    unverified: list[str] = []
    under_way: list[StartedWork] = []
    edits: Literal["none", "unchecked", "checked"] = "none"
    origins: KnownOrigins | None = None
    delayed: list[dict[str, Any]] = []

    @model_validator(mode="after")
    def _check_state(self) -> Self:
        in_action = self.state is ExecutionState.ACTION
        has_account = {*self.spent, *(each.intent_id for each in self.accepted)}
        if in_action != bool(self.intent) or (self.intent and self.intent.id not in has_account):
            raise ValueError("its state and its intent disagree")
        return self

    @classmethod
    def read(cls, data: object) -> Self:
        if not isinstance(data, Mapping):
            raise ConfigError("the snapshot is damaged: it is not a JSON object")
        version = data.get("version")
        if type(version) is int and version > VERSION:
            raise ConfigError(
                f"the snapshot has the newer version {version}", remedy="Upgrade hookengine."
            )
        try:
            return cls.model_validate(dict(data))
        except ValidationError as error:
            raise ConfigError(f"the snapshot is damaged: {describe_error(error)}") from None

    def write(self) -> dict[str, Any]:
        # Not in pydantic's JSON mode, which refuses a file name that is not valid Unicode.
        return self.model_dump(exclude_defaults=True) | {"state": self.state.value}


def content_digest(written: Mapping[str, Any]) -> str:
    return digest(
        {key: value for key, value in written.items() if key not in ("version", "revision")}
    )
