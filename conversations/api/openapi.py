from typing import Any

ERROR_DESCRIPTIONS = {
    "400": "The request cannot be read. `detail` names the place and the cause.",
    "401": "No key, or one that is not known.",
    "403": "The key or the role does not allow this.",
    "404": "There is no such row among the caller's agents.",
    "503": "Compass is overloaded, or its database or model is. Try again after `Retry-After` seconds.",
}
WRITE_ERROR_DESCRIPTIONS = {
    "409": "The request does not fit what is stored.",
    "413": "The request passes a limit of size.",
    "415": "The body is not sent as application/json, or its compression is not known.",
    "429": "The request passes a limit of rate. Try again after `Retry-After` seconds.",
}


def add_error_responses(result: dict[str, Any], **context: Any) -> dict[str, Any]:
    """Add the common error responses to every operation in `result`, so that no view has to declare them."""
    error_schema = {"type": "object", "required": ["detail"], "properties": {"detail": {"type": "string"}}}
    result["components"]["schemas"]["Error"] = error_schema
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    for operations in result["paths"].values():
        for method, operation in operations.items():
            for status, description in (
                ERROR_DESCRIPTIONS if method == "get" else ERROR_DESCRIPTIONS | WRITE_ERROR_DESCRIPTIONS
            ).items():
                # The web server itself rejects a body of several times the limit, with a plain-text response.
                media_types = content | {"text/plain": {"schema": {"type": "string"}}} if status == "413" else content
                operation["responses"].setdefault(status, {"description": description, "content": media_types})
    return result
