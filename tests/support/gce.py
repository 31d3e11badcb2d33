"""A stand-in for GCE's metadata server."""

HOST = "GCE_METADATA_HOST"


def metadata(user_data, encoding=None, first=()):
    """A handler for an instance with these attributes. `first` are replies to give first."""
    replies = list(first)
    folder = "/computeMetadata/v1/instance/attributes"
    attributes = {f"{folder}/user-data": user_data, f"{folder}/user-data-encoding": encoding}

    def handle(request):
        if replies:
            return replies.pop(0)
        if request.headers.get("Metadata-Flavor") != "Google":
            return 403, ""
        value = attributes.get(request.path)
        return (404, "Not found") if value is None else (200, value, {"Metadata-Flavor": "Google"})

    return handle
