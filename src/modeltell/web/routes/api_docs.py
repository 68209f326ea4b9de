"""The API page, which renders the OpenAPI specification without third-party scripts."""

from typing import Any

from fastapi import APIRouter, Request, Response

from modeltell.web.api_examples import list_curl_commands
from modeltell.web.templating import render_page

router = APIRouter()


@router.get("/docs")
def show_api_docs(request: Request) -> Response:
    return render_page(
        request,
        "api_docs",
        spec=request.app.openapi(),
        base_url=str(request.base_url).rstrip("/"),
        list_curl_commands=list_curl_commands,
        format_schema_type=_format_schema_type,
    )


def _format_schema_type(schema: dict[str, Any]) -> str:
    """Describe the type of a JSON Schema in words, such as "list of string"."""
    if "$ref" in schema:
        return str(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        return " or ".join(map(_format_schema_type, schema["anyOf"]))
    if "enum" in schema:
        return " | ".join(schema["enum"])
    if "items" in schema:
        item_type = _format_schema_type(schema["items"])
        return f"list of ({item_type})" if " " in item_type else f"list of {item_type}"
    value_schema = schema.get("additionalProperties")
    if isinstance(value_schema, dict):
        return f"{_format_schema_type(value_schema)} by name"
    is_file = "contentMediaType" in schema or schema.get("format") == "binary"
    return "file" if is_file else str(schema.get("type", "file"))
