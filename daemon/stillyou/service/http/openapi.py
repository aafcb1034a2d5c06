"""The API's description, made from the routes themselves."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from stillyou.service.http.routing import ANYONE, PASSWORD, Route


class Error(msgspec.Struct):
    """`reason` is a stable code, and `detail` is for people."""

    reason: str
    detail: str


def describe(routes: Sequence[Route]) -> dict[str, Any]:
    types = {Error, dict[str, Any]}
    for route in routes:
        types |= {route.body, route.signature.return_annotation}
        types |= {field.type for field in msgspec.structs.fields(route.parameters)}
    ordered = sorted(types, key=repr)
    listed, components = msgspec.json.schema_components(ordered, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(ordered, listed, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    schemes = {"token": {"type": "http", "scheme": "bearer"}, PASSWORD: {"type": "http", "scheme": "basic"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "stillyou", "version": version("stillyou")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": schemes},
    }


def _operation(route: Route, schemas: dict[Any, dict[str, Any]]) -> dict[str, Any]:
    def content(shape: Any) -> dict[str, Any]:
        return {"application/octet-stream": {}} if shape is bytes else {"application/json": {"schema": schemas[shape]}}

    parameters = [
        {
            "name": field.name,
            "in": "path" if f"{{{field.name}}}" in route.path else "query",
            "required": field.required,
            "schema": schemas[field.type] | ({} if field.required else {"default": field.default}),
        }
        for field in msgspec.structs.fields(route.parameters)
    ]
    operation: dict[str, Any] = {
        "operationId": route.handler.__name__,
        "description": route.handler.__doc__,
        "security": [
            {PASSWORD: []} if scope == PASSWORD else {"token": [scope]} for scope in route.scopes if scope not in ANYONE
        ],
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done", "content": content(route.signature.return_annotation)},
            "default": {"description": "Refused", "content": content(Error)},
        },
    }
    if route.body:
        operation["requestBody"] = {"content": content(dict[str, Any] if route.body is bytes else route.body)}
    return operation
