"""`#cloud-config-archive`: a YAML list of parts."""

from ebc_core.userdata.formats.cloud_config import value
from ebc_core.userdata.pieces import Context, Piece

_FIELDS = ("content", "type", "filename", "merge_type", "x_merge_type", "launch_index")


def read(piece: Piece, context: Context) -> list[Piece]:
    parts = []
    for number, entry in enumerate(value.parse(piece, context).items(), 1):
        context.count_part()
        fields = entry.fields(*_FIELDS) if entry.is_mapping else entry.as_field("content")
        if not fields["content"].is_given:
            raise entry.error("has no content")
        fields["launch_index"].ignore("every part is used")
        part = piece.inner(fields["content"].binary(), f"{piece.name}, archive part {number}")
        parts.append(
            part._replace(
                declared_type=(fields["type"].text() or "text/cloud-config").lower(),
                filename=fields["filename"].text(),
                merge_type=fields["merge_type"].text() or fields["x_merge_type"].text(),
            )
        )
    return parts
