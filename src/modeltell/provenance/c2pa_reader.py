"""Offline reading and validation of C2PA Content Credentials."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import IO, Any

from modeltell.provenance.declaration import (
    AI_CLAIMS,
    CONTENT_CREDENTIALS_LABEL,
    Declaration,
    OriginClaim,
    ValidationStatus,
    parse_digital_source_type,
    sanitize_name,
)
from modeltell.provenance.trust_list import TrustList

OFFLINE_SETTINGS = {
    "verify": {"remote_manifest_fetch": False, "ocsp_fetch": False},
    "core": {"allowed_network_hosts": [], "decode_identity_assertions": False},
}
UNTRUSTED_STATUS_CODE = "signingCredential.untrusted"
EXPIRED_STATUS_CODE = "signingCredential.expired"
WILDCARD_ACTION = "*"
# If the actions in an image's history make several claims, the first of these is reported.
CLAIM_PRIORITY: tuple[OriginClaim, ...] = ("ai", "ai-edited", "camera")


def read_content_credentials(file: IO[bytes], trust_list: TrustList | None = None) -> Declaration:
    """Validate and summarize the C2PA manifest store that is embedded in a file.

    A manifest that cannot be parsed is itself worth reporting, so it gives a declaration whose
    `validation` is `unreadable`. It can be `trusted` only with a `trust_list`.
    """
    import c2pa

    settings: dict[str, Any] = dict(OFFLINE_SETTINGS)
    if trust_list:
        settings["trust"] = {"trust_anchors": trust_list.pem}
    file.seek(0)
    try:
        with (
            c2pa.Context.from_dict(settings) as context,
            c2pa.Reader(file, context=context) as reader,
        ):
            return _parse_manifest_store(json.loads(reader.json()))
    except Exception:
        return Declaration(where=CONTENT_CREDENTIALS_LABEL, validation="unreadable")


def _parse_manifest_store(store: dict[str, Any]) -> Declaration:
    """Combine the claims of the full history with the active manifest's tool and signer."""
    first_agent_by_claim: dict[OriginClaim, str | None] = {}
    for action_claim, agent_name in _iter_action_claims(store):
        first_agent_by_claim.setdefault(action_claim, agent_name)
    claim: OriginClaim = next(
        (candidate for candidate in CLAIM_PRIORITY if candidate in first_agent_by_claim), "neither"
    )

    manifest = store["manifests"][store["active_manifest"]]
    signature = manifest.get("signature_info", {})
    tools = manifest.get("claim_generator_info") or [manifest.get("claim_generator")]
    return Declaration(
        where=CONTENT_CREDENTIALS_LABEL,
        says=claim,
        generator=first_agent_by_claim[claim] if claim in AI_CLAIMS else None,
        tool=_get_agent_name(tools[0]),
        signer=sanitize_name(signature.get("issuer") or signature.get("common_name")),
        validation=_get_validation_status(store),
    )


def _iter_action_claims(store: dict[str, Any]) -> Iterator[tuple[OriginClaim, str | None]]:
    """Yield the origin claim and the software agent of each action, newest manifest first.

    AI use accounts for only part of the image, and is reported as `ai-edited`, if it occurs in a
    component or in an action after creation. A camera claim of a component is ignored.
    """
    for manifest, is_component in _iter_manifests(store):
        for action in _iter_actions(manifest):
            claim = parse_digital_source_type(action.get("digitalSourceType"))
            if claim == "camera" and is_component:
                continue
            if claim == "ai" and (is_component or action["action"] != "c2pa.created"):
                claim = "ai-edited"
            yield claim, _get_agent_name(action.get("softwareAgent"))


def _iter_manifests(store: dict[str, Any]) -> Iterator[tuple[dict[str, Any], bool]]:
    """Traverse the ingredient graph breadth-first from the active manifest, visiting each once.

    Yields:
        Each manifest, and whether it describes a component: an ingredient that is linked to the
        image by any relationship other than `parentOf`.
    """
    unvisited_manifests = dict(store["manifests"])
    queue = deque([(store["active_manifest"], False)])
    while queue:
        label, is_component = queue.popleft()
        manifest = unvisited_manifests.pop(label, {})
        yield manifest, is_component
        for ingredient in manifest.get("ingredients", []):
            is_parent = ingredient.get("relationship") == "parentOf"
            queue.append((ingredient.get("active_manifest"), is_component or not is_parent))


def _iter_actions(manifest: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the actions and their related actions, with the defaults of their templates.

    An action's own fields override those of the templates for its name, which override those of
    the wildcard templates.
    """
    assertions = [
        assertion["data"]
        for assertion in manifest.get("assertions", [])
        if assertion["label"].startswith("c2pa.actions")
    ]
    for assertion in assertions:
        agents = dict(enumerate(assertion.get("softwareAgents") or []))
        defaults_by_name: dict[str, dict[str, Any]] = defaultdict(dict)
        for template in assertion.get("templates") or []:
            defaults_by_name[template["action"]] |= _resolve_agent(template, agents)
        pending_actions = deque(assertion.get("actions", []))
        while pending_actions:
            action = pending_actions.popleft()
            pending_actions.extend(action.get("related") or [])
            defaults = defaults_by_name[WILDCARD_ACTION] | defaults_by_name[action["action"]]
            yield defaults | _resolve_agent(action, agents)


def _resolve_agent(action: dict[str, Any], agents: dict[int, object]) -> dict[str, Any]:
    """Return an action or template with the `softwareAgent` that its index refers to, if any."""
    if "softwareAgentIndex" not in action:
        return action
    return {"softwareAgent": agents.get(action["softwareAgentIndex"]), **action}


def _get_agent_name(agent: object) -> str | None:
    """Return the name of a software agent, which is either a string or an object with a `name`."""
    return sanitize_name(agent.get("name") if isinstance(agent, dict) else agent)


def _get_validation_status(store: dict[str, Any]) -> ValidationStatus:
    if store["validation_state"] == "Trusted":
        return "trusted"
    if store["validation_state"] == "Valid":
        return "untrusted"
    failure_codes = {status["code"] for status in store.get("validation_status", [])}
    failure_codes.discard(UNTRUSTED_STATUS_CODE)
    return "expired" if failure_codes == {EXPIRED_STATUS_CODE} else "invalid"
